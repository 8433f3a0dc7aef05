//! Represents a launch whose process has started but whose output is not being evaluated yet. A
//! staged launch can stay in this state for a long time, paused by the probe until its turn.
//! Whatever it prints meanwhile is kept for later.

use super::probe::{GpuTurnState, PausePoint, ProbeConfig, ProbeServer};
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
    /// The CPU ticks that the program had used by then.
    pub(super) ticks_before_gpu: u64,
    paused_since: Option<Instant>,
    /// How long the program has waited for turns at the GPU.
    waited: Duration,
    /// How long the program ran without those waits, if it has ended while it took turns.
    pub(super) ran_for: Option<Duration>,
}

/// What a program and the probe inside it sent before the launch's turn came.
#[derive(Default)]
pub(super) struct EarlyOutput {
    /// The lines, each with the time at which it came.
    pub lines: Vec<(Duration, String)>,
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
    /// The program has run to its end, taking turns at the GPU.
    Ended,
    /// The program has exited, or is already printing readings, without having been paused.
    MissedPause,
}

impl OutputHandler for EarlyOutput {
    fn on_line(&mut self, at: Duration, line: &str) {
        self.bytes += line.len() + size_of::<(Duration, String)>();
        self.lines.push((at, line.to_owned()));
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
            ticks_before_gpu: 0,
            paused_since: None,
            waited: Duration::ZERO,
            ran_for: None,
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
        let takes_turns = probe.config.pause_point == PausePoint::AtEachGpuUse;
        let early = &mut self.early_output;
        probe.read(|process, line| early.probe_lines.push((process, line.to_owned())));
        if probe.is_probe_loaded() && self.time_to_gpu_driver.is_none() {
            self.time_to_gpu_driver = Some(self.clock_start.elapsed());
            if takes_turns {
                self.ticks_before_gpu = pinning::cpu_ticks(self.process.group());
            }
        }
        if probe.has_reached_pause() && !takes_turns {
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
                .any(|(_, line)| pattern.is_match(line));
        }
        match self.paused_since {
            Some(_) => StartupState::Paused,
            None if takes_turns && probe.is_probe_loaded() && self.process.status().is_some() => {
                self.ran_for = Some(self.running_time());
                StartupState::Ended
            }
            None if self.process.status().is_some() => StartupState::MissedPause,
            None if takes_turns && early.bytes >= MAX_EARLY_OUTPUT_BYTES => {
                StartupState::MissedPause
            }
            None if probe.is_probe_loaded() => StartupState::ProbeLoaded,
            None if early.has_a_reading => StartupState::MissedPause,
            None => StartupState::Starting,
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.paused_since.is_some()
    }

    /// Returns whether the program takes turns at the GPU, and has a process in this `state`.
    pub fn is(&self, state: GpuTurnState) -> bool {
        let probe = self.probe.as_ref().filter(|_| self.ran_for.is_none());
        probe.is_some_and(|it| {
            it.config.pause_point == PausePoint::AtEachGpuUse && it.has_process(state)
        })
    }

    pub fn give_turn(&mut self) {
        self.probe.iter_mut().for_each(ProbeServer::give_turn);
    }

    pub fn note_wait(&mut self, time: Duration) {
        self.waited += time;
    }

    /// Returns how long the program has been running, without its waits for turns at the GPU.
    pub fn running_time(&self) -> Duration {
        (self.ran_for).unwrap_or(self.clock_start.elapsed().saturating_sub(self.waited))
    }

    /// Returns a number that grows as long as the program uses the CPU or prints.
    pub fn activity_count(&self) -> u64 {
        pinning::cpu_ticks(self.process.group()) + self.early_output.bytes as u64
    }

    /// Lets a staged program continue, pinned to `cpus`, and restarts its clock. Returns how long
    /// it was paused, if it was.
    pub(super) fn release(&mut self, cpus: &[usize]) -> Option<Duration> {
        let probe = self.probe.as_mut().filter(|probe| {
            probe.config.pause_point != PausePoint::Never && self.ran_for.is_none()
        })?;
        probe.release();
        self.process.resume(cpus);
        self.clock_start = Instant::now();
        Some(self.paused_since?.elapsed())
    }
}
