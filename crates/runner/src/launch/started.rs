//! Represents a launch whose process has started but whose output is not being evaluated yet. A
//! staged launch can stay in this state for a long time, paused by the probe until its turn.
//! Whatever it prints meanwhile is kept for later.

use super::probe::{Errand, Hold, Link};
use super::process::{Command, Running, pinning};
use anyhow::Result;
use bench_read::output::Watcher;
use bench_read::recipe::{Finder, Recipe};
use std::time::{Duration, Instant};

/// The most output that is buffered before a program is paused. Beyond this its pipes are not read,
/// so it blocks.
const MOST_EARLY_BYTES: usize = 64 << 20;

/// A launch whose process has been started, and which may be paused until its turn to be measured.
pub struct Started {
    pub(super) running: Running,
    pub(super) link: Option<Link>,
    pub(super) early: Early,
    /// When the process was started or, if it was staged, released.
    pub(super) at: Instant,
    /// How long the program took to load the GPU driver, once the probe has connected.
    pub(super) start_up: Option<Duration>,
    held_since: Option<Instant>,
}

/// What a program and the probe inside it sent before the launch's turn came.
#[derive(Default)]
pub(super) struct Early {
    pub lines: Vec<String>,
    /// The probe's messages, each with the number of the process that sent it.
    pub of_the_probe: Vec<(usize, String)>,
    bytes: usize,
    /// Whether one of the lines matches the pattern of the recipe's first metric.
    has_a_reading: bool,
}

/// How far a program that was started ahead of its turn has got towards being paused by the probe.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// The program is running, and the probe has not connected yet.
    Starting,
    /// The probe has connected, so it will pause the program.
    Entered,
    /// The program is paused, and waits for its turn.
    Held,
    /// The program has exited, or is already printing readings, without having been paused.
    Astray,
}

impl Watcher for Early {
    fn line(&mut self, _at: Duration, line: &str) {
        self.bytes += line.len() + size_of::<String>();
        self.lines.push(line.to_owned());
    }
}

impl Started {
    pub fn new(command: &Command, probe_config: Option<Errand>) -> Result<Started> {
        let (link, mut command) = match probe_config {
            Some(probe_config) => {
                Link::open(probe_config, command).map(|(link, command)| (Some(link), command))?
            }
            None => (None, command.clone()),
        };
        // A staged program starts up on all our CPUs, and is pinned only when its turn comes.
        if probe_config.is_some_and(|config| config.hold != Hold::Never) && !command.cpus.is_empty()
        {
            command.cpus.extend(pinning::ours());
        }
        Ok(Started {
            running: Running::start(&command)?,
            link,
            early: Early::default(),
            at: Instant::now(),
            start_up: None,
            held_since: None,
        })
    }

    /// Buffers new output and returns the launch's state. When the probe reports that it has
    /// reached its pause point, this stops all the program's processes and threads.
    pub fn progress(&mut self, recipe: &Recipe) -> Progress {
        let Some(link) = &mut self.link else {
            return Progress::Astray;
        };
        if self.held_since.is_some() {
            return Progress::Held;
        }
        let early = &mut self.early;
        link.read(|process, line| early.of_the_probe.push((process, line.to_owned())));
        if link.has_entered() {
            self.start_up.get_or_insert(self.at.elapsed());
        }
        if link.is_waiting() {
            self.running.freeze();
            self.held_since = Some(Instant::now());
        }
        let checked_lines = early.lines.len();
        if early.bytes < MOST_EARLY_BYTES {
            self.running.drain(early);
        }
        if let Some(Finder::Pattern(pattern)) =
            recipe.metrics[0].source().map(|source| &source.finder)
        {
            early.has_a_reading |= early.lines[checked_lines..]
                .iter()
                .any(|line| pattern.is_match(line));
        }
        match self.held_since {
            Some(_) => Progress::Held,
            None if self.running.status().is_some() => Progress::Astray,
            None if link.has_entered() => Progress::Entered,
            None if early.has_a_reading => Progress::Astray,
            None => Progress::Starting,
        }
    }

    pub(super) fn is_held(&self) -> bool {
        self.held_since.is_some()
    }

    /// Returns a number that grows as long as the program uses the CPU or prints.
    pub fn effort(&self) -> u64 {
        self.running.ticks() + self.early.bytes as u64
    }

    /// Lets a staged program continue, pinned to `cpus`, and restarts its clock. Returns how long
    /// it was paused, if it was.
    pub(super) fn release(&mut self, cpus: &[usize]) -> Option<Duration> {
        let link = self
            .link
            .as_mut()
            .filter(|link| link.errand.hold != Hold::Never)?;
        link.release();
        self.running.thaw(cpus);
        self.at = Instant::now();
        Some(self.held_since?.elapsed())
    }
}
