//! A launch from its start until it is followed. One that the probe holds may wait here for long.

use super::probe::{Errand, Hold, Link};
use super::process::{Command, Running, Watcher, pinning};
use crate::recipe::{Finder, Recipe};
use anyhow::Result;
use std::time::{Duration, Instant};

/// Of what a program prints before it is held. Past this it is not read, and so stands still.
const MOST_EARLY_BYTES: usize = 64 << 20;

pub struct Started {
    pub(super) running: Running,
    pub(super) link: Option<Link>,
    pub(super) early: Early,
    pub(super) at: Instant,
    /// How long it took to reach the GPU's driver.
    pub(super) start_up: Option<Duration>,
    held_since: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Early {
    pub lines: Vec<String>,
    pub of_the_probe: Vec<(usize, String)>,
    bytes: usize,
    /// One of the lines holds a figure.
    has_a_reading: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Starting,
    /// The probe is in, so it will be held.
    Entered,
    Held,
    /// It has ended, or is at work, without having been held.
    Astray,
}

impl Watcher for Early {
    fn line(&mut self, _at: Duration, line: &str) {
        self.bytes += line.len() + size_of::<String>();
        self.lines.push(line.to_owned());
    }
}

impl Started {
    pub fn new(command: &Command, errand: Option<Errand>) -> Result<Started> {
        let (link, mut command) = match errand {
            Some(errand) => {
                Link::open(errand, command).map(|(link, command)| (Some(link), command))?
            }
            None => (None, command.clone()),
        };
        // It is pinned only in its turn.
        if errand.is_some_and(|errand| errand.hold != Hold::Never) && !command.cpus.is_empty() {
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

    /// Once it is held, all its processes and threads are stopped.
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
        let seen = early.lines.len();
        if early.bytes < MOST_EARLY_BYTES {
            self.running.drain(early);
        }
        if let Some(Finder::Pattern(pattern)) =
            recipe.metrics[0].source().map(|source| &source.finder)
        {
            early.has_a_reading |= early.lines[seen..]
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

    /// A count that grows while it computes.
    pub fn effort(&self) -> u64 {
        self.running.ticks() + self.early.bytes as u64
    }

    /// Returns how long it was held, if it was.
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
