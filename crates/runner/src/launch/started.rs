//! Represents a launch whose process has started but whose output is not being evaluated yet. A
//! staged launch can stay in this state for a long time, paused by the probe until its turn.
//! Whatever it prints meanwhile is kept for later.

use super::probe::{PausePoint, ProbeConfig, ProbeServer};
use super::process::{ProcessCommand, RunningProcess, pinning};
use crate::watch::Watch;
use anyhow::Result;
use bench_read::output::OutputHandler;
use bench_read::recipe::{Recipe, ValueFinder};
use std::time::{Duration, Instant};

/// The most output that is buffered before a program is paused. Beyond this its pipes are not read,
/// so it blocks.
const MAX_EARLY_OUTPUT_BYTES: usize = 64 << 20;

/// A launch whose process has been started, and which may be paused until its turn to be measured.
pub struct StartedLaunch {
    pub(super) process: RunningProcess,
    pub(super) probe: Option<ProbeServer>,
    pub(super) early_output: EarlyOutput,
    /// When the process was started or, if it was staged, released.
    pub(super) clock_start: Instant,
    /// How long the program took to load the GPU driver, once the probe has connected.
    pub(super) time_to_gpu_driver: Option<Duration>,
    paused_since: Option<Instant>,
}

/// What a program and the probe inside it sent before the launch's turn came.
#[derive(Default)]
pub(super) struct EarlyOutput {
    pub lines: Vec<String>,
    /// The probe's messages, each with the number of the process that sent it.
    pub probe_lines: Vec<(usize, String)>,
    bytes: usize,
    /// Whether one of the lines matches the pattern of the recipe's first metric.
    has_a_reading: bool,
}

/// How far a program that was started ahead of its turn has got towards being paused by the probe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartupState {
    /// The program is running, and the probe has not connected yet.
    Starting,
    /// The probe has connected, so it will pause the program.
    ProbeLoaded,
    /// The program is paused, and waits for its turn.
    Paused,
    /// The program has exited, or is already printing readings, without having been paused.
    MissedPause,
}

impl OutputHandler for EarlyOutput {
    fn on_line(&mut self, _at: Duration, line: &str) {
        self.bytes += line.len() + size_of::<String>();
        self.lines.push(line.to_owned());
    }
}

impl StartedLaunch {
    pub fn new(
        command: &ProcessCommand,
        probe_config: Option<ProbeConfig>,
        watch: Option<&Watch>,
    ) -> Result<StartedLaunch> {
        let (probe, mut command) = match probe_config {
            Some(probe_config) => ProbeServer::open(probe_config, command)
                .map(|(probe, command)| (Some(probe), command))?,
            None => (None, command.clone()),
        };
        // A staged program starts up on all our CPUs, and is pinned only when its turn comes.
        if probe_config.is_some_and(|config| config.pause_point != PausePoint::Never)
            && !command.cpus.is_empty()
        {
            command.cpus.extend(pinning::allowed_cpus());
        }
        Ok(StartedLaunch {
            process: RunningProcess::start(&command, watch)?,
            probe,
            early_output: EarlyOutput::default(),
            clock_start: Instant::now(),
            time_to_gpu_driver: None,
            paused_since: None,
        })
    }

    /// Buffers new output and returns the launch's state. When the probe reports that it has
    /// reached its pause point, this stops all the program's processes and threads.
    pub fn poll(&mut self, recipe: &Recipe) -> StartupState {
        let Some(probe) = &mut self.probe else {
            return StartupState::MissedPause;
        };
        if self.paused_since.is_some() {
            return StartupState::Paused;
        }
        let early = &mut self.early_output;
        probe.read(|process, line| early.probe_lines.push((process, line.to_owned())));
        if probe.is_probe_loaded() {
            self.time_to_gpu_driver
                .get_or_insert(self.clock_start.elapsed());
        }
        if probe.has_reached_pause() {
            self.process.pause();
            self.paused_since = Some(Instant::now());
        }
        let checked_lines = early.lines.len();
        if early.bytes < MAX_EARLY_OUTPUT_BYTES {
            self.process.drain(early);
        }
        if let Some(ValueFinder::Pattern(pattern)) =
            recipe.metrics[0].source().map(|source| &source.finder)
        {
            early.has_a_reading |= early.lines[checked_lines..]
                .iter()
                .any(|line| pattern.is_match(line));
        }
        match self.paused_since {
            Some(_) => StartupState::Paused,
            None if self.process.status().is_some() => StartupState::MissedPause,
            None if probe.is_probe_loaded() => StartupState::ProbeLoaded,
            None if early.has_a_reading => StartupState::MissedPause,
            None => StartupState::Starting,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_since.is_some()
    }

    /// Returns a number that grows as long as the program uses the CPU or prints.
    pub fn activity_count(&self) -> u64 {
        pinning::cpu_ticks(self.process.group()) + self.early_output.bytes as u64
    }

    /// Lets a staged program continue, pinned to `cpus`, and restarts its clock. Returns how long
    /// it was paused, if it was.
    pub(super) fn release(&mut self, cpus: &[usize]) -> Option<Duration> {
        let probe = self
            .probe
            .as_mut()
            .filter(|probe| probe.config.pause_point != PausePoint::Never)?;
        probe.release();
        self.process.resume(cpus);
        self.clock_start = Instant::now();
        Some(self.paused_since?.elapsed())
    }
}
