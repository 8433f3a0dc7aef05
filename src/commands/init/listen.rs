//! Collects guesses from a running program, and ranks them.

use super::draft;
use super::guess::{Guess, Guesser};
use crate::console::LiveLine;
use crate::launch::process::Watcher;
use crate::text::{self, LastLines};
use indexmap::IndexMap;
use std::time::Duration;

/// A program that keeps reporting for this long is taken to run until stopped.
const KEEPS_REPORTING: Duration = Duration::from_secs(20);
const REPORTS: usize = 4;
const MAX_GUESSES: usize = 200;
const LONGEST_LINE: usize = 500;

#[derive(Clone)]
pub struct Heard {
    pub guess: Guess,
    /// How many lines it fitted.
    pub count: usize,
}

pub struct Listener {
    guesser: Guesser,
    by_pattern: IndexMap<String, Heard>,
    pub last_lines: LastLines,
    live: LiveLine,
    timeout: Duration,
}

impl Listener {
    pub fn new(timeout: Duration) -> Listener {
        Listener {
            guesser: Guesser::default(),
            by_pattern: IndexMap::new(),
            last_lines: LastLines::keeping(8),
            live: LiveLine::default(),
            timeout,
        }
    }

    /// The guesses that work, the best first.
    pub fn ranked(&self, was_stopped: bool) -> Vec<Heard> {
        let working: Vec<&Heard> = self
            .by_pattern
            .values()
            .filter(|heard| draft::reads(&heard.guess))
            .collect();
        // Later lines first, as a conclusion comes last; then speeds over times, and summaries over details.
        let by_line = working.chunk_by(|one, next| one.guess.line == next.guess.line);
        let mut ranked: Vec<Heard> = by_line.rev().flatten().copied().cloned().collect();
        ranked.sort_by_key(|Heard { guess, count }| {
            (
                was_stopped && *count == 1,
                !guess.is_speed,
                !guess.is_summary,
            )
        });
        ranked
    }
}

impl Watcher for Listener {
    fn line(&mut self, _at: Duration, line: &str) {
        self.live.set(&text::foreign(line));
        self.last_lines.push(line);
        if line.len() > LONGEST_LINE {
            return;
        }
        for guess in self.guesser.line(line) {
            if self.by_pattern.len() < MAX_GUESSES || self.by_pattern.contains_key(&guess.pattern) {
                self.by_pattern
                    .entry(guess.pattern.clone())
                    .or_insert(Heard { guess, count: 0 })
                    .count += 1;
            }
        }
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        let keeps_reporting = |heard: &Heard| heard.guess.is_speed && heard.count >= REPORTS;
        now > self.timeout
            || (now > KEEPS_REPORTING && self.by_pattern.values().any(keeps_reporting))
    }
}
