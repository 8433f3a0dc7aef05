//! Reads the log of a runner on another machine. The log is all that comes back from there, so the
//! host finds in it the run's progress, its record, or the reason why there is none.

use bench_core::model::{Record, RecordStatus};
use bench_core::store::{import, journal_log, packed, result_line};
use bench_core::text::LastLines;
use bench_runner::remote::protocol::{FAILURE_MARK, RunnerFailure, STATUS_PREFIX};

/// The state of a remote run, as far as its log shows.
#[derive(Debug)]
pub enum RemoteRunState {
    Running,
    Ended(Box<Record>),
    Failed(RunnerFailure),
}

/// Works out the state of a run from its log. After a restart the log may hold several runs, and
/// the first one that is not partial is used.
pub fn parse_log(log: &str) -> RemoteRunState {
    let failure = log.lines().rev().find_map(RunnerFailure::parse);
    if failure.is_none()
        && !log
            .lines()
            .any(|line| line.starts_with(result_line::MARKER))
    {
        return RemoteRunState::Running;
    }
    let mut records = import::from_log(log).records.into_iter();
    match (
        records.find(|record| record.status() != RecordStatus::Partial),
        failure,
    ) {
        (Some(record), _) => RemoteRunState::Ended(record.into()),
        (None, Some(failure)) => RemoteRunState::Failed(failure),
        (None, None) => RemoteRunState::Running,
    }
}

/// Whether the log comes from a runner that is too old to accept `--spec`. Such a runner prints
/// nothing but its argument parser's error about that option.
pub fn shows_an_old_runner(log: &str) -> bool {
    let is_complaint = |line: &str| line.starts_with("error: unexpected argument '--spec'");
    log.lines().any(is_complaint) && latest_status(log).is_none()
}

/// Whether the log contains the run's encoded record, and that can be read in full. A result line
/// is not enough to show that the log is complete, because more result lines may follow it.
pub fn has_complete_record(log: &str) -> bool {
    log.contains(packed::MARKER) && import::from_log(log).problems.is_empty()
}

/// Recovers the last record, which may be partial, from the log of a run that will print no more.
pub fn salvage_record(log: &str) -> Option<Record> {
    import::from_log(log).records.pop()
}

/// Returns the runner's latest progress line without its prefix. `None` means that the runner has
/// not started.
pub fn latest_status(log: &str) -> Option<&str> {
    log.lines()
        .rev()
        .find_map(|line| line.strip_prefix(STATUS_PREFIX))
}

/// Whether `line` is machine-readable output, which ends the header. From that line on, the
/// runner's standard output is meant for the host and is not shown to the user.
pub fn ends_the_header(line: &str) -> bool {
    [journal_log::MARKER, packed::MARKER, FAILURE_MARK]
        .iter()
        .any(|mark| line.starts_with(mark))
}

/// Returns the part of the log between the header and the result block. The host shows those two
/// parts itself.
pub fn without_header_and_result(log: &str) -> &str {
    let rest = &log[log.find(journal_log::MARKER).unwrap_or(0)..];
    &rest[..rest.find(packed::MARKER).unwrap_or(rest.len())]
}

/// Returns the log's last human-readable lines, quoted for appending to an error message.
pub fn quoted_tail(log: &str) -> String {
    let mut last = LastLines::keeping(12);
    log.lines()
        .filter(|line| !line.starts_with("BENCH_"))
        .for_each(|line| last.push(line));
    last.quoted()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_line_round_trips() {
        for (exit_code, lacks_a_gpu) in [(1, true), (1, false), (2, false)] {
            let failure = RunnerFailure {
                exit_code,
                lacks_a_gpu,
            };
            let state = parse_log(&format!("x\n{}\n", failure.line()));
            assert!(matches!(state, RemoteRunState::Failed(parsed) if parsed == failure));
        }
        assert!(matches!(
            parse_log("bench: run 1, revision A"),
            RemoteRunState::Running
        ));
    }
}
