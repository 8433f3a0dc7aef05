//! Runs on other machines, of which only a log comes back. Docker engines and rented GPUs share this path.

pub mod engines;

use crate::console::{self, LiveLine};
use crate::record::{Record, Status, journal};
use crate::report::{line, log};
use crate::runner::container::{FAILED, NO_GPU};
use crate::{exit, text};
use std::path::PathBuf;

const LAST_LINES: usize = 12;

#[derive(Debug, Clone)]
pub struct Failed {
    pub message: String,
    pub exit_code: u8,
    /// Another machine might do better.
    pub is_the_machines_fault: bool,
}

impl Failed {
    pub fn new(message: impl Into<String>) -> Failed {
        Failed { message: message.into(), exit_code: exit::NO_RESULT, is_the_machines_fault: false }
    }

    pub fn by_the_machine(message: impl Into<String>) -> Failed {
        Failed { is_the_machines_fault: true, ..Failed::new(message) }
    }
}

/// What one machine gave.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub machine: String,
    pub result: Result<Record, Failed>,
}

/// What a log says, or `None` while its run goes on. A restart may have put several runs in it.
pub fn collect(log: &str) -> Option<Result<Record, Failed>> {
    let ending = log.lines().rev().find(|line| line.starts_with(FAILED));
    if ending.is_none() && !log.lines().any(|it| it.starts_with(line::MARK)) {
        return None;
    }
    if let Some(record) = log::from_log(log).records.into_iter().find(|record| record.status != Status::Partial) {
        return Some(Ok(record));
    }
    let exit_code = if ending?.contains("exit=2") { exit::REFUSED } else { exit::NO_RESULT };
    Some(Err(Failed {
        message: format!("its run failed:{}", last_lines(log)),
        exit_code,
        is_the_machines_fault: ending?.contains(NO_GPU),
    }))
}

pub fn last_lines(log: &str) -> String {
    let mut lines: Vec<&str> = log.lines().rev().filter(|line| !line.starts_with("BENCH_")).take(LAST_LINES).collect();
    lines.reverse();
    lines.iter().map(|line| format!("\n  | {}", text::shorten(line, 400))).collect()
}

/// Names a record after its machine, and saves it at once: nothing that happens later can lose it.
pub fn keep(record: &mut Record, machine: &str, folder: Option<&std::path::Path>) -> Option<PathBuf> {
    record.machine.name = machine.to_owned();
    let usual = journal::default_path(record);
    let path = folder.zip(usual.file_name()).map_or(usual.clone(), |(folder, name)| folder.join(name));
    journal::save(record, &path).inspect_err(|error| tracing::warn!("{error:#}")).ok().map(|()| path)
}

/// One machine's progress: a live line on a terminal, and each change in a log.
pub struct Progress {
    machine: String,
    live: LiveLine,
    latest: String,
}

impl Progress {
    pub fn new(machine: &str) -> Progress {
        Progress { machine: machine.to_owned(), live: LiveLine::default(), latest: String::new() }
    }

    pub fn set(&mut self, status: &str) {
        if status != self.latest {
            let line = format!("{}: {}", self.machine, text::shorten(status, 200));
            if console::is_live() {
                self.live.set(&line)
            } else {
                tracing::info!("{line}")
            }
            status.clone_into(&mut self.latest);
        }
    }

    /// Shows the runner's latest progress line, and says whether there is one.
    pub fn follow(&mut self, log: &str) -> bool {
        log.lines().rev().find_map(|line| line.strip_prefix("bench: ")).map(|status| self.set(status)).is_some()
    }
}
