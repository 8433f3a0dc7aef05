//! Defines what the runner and a host on another machine agree on: the environment variables that
//! the host sets, and the marks that the runner writes in its log. Published images and saved logs
//! use these names, so they must not change.

use bench_core::exit;
use bench_core::model::Plan;

/// The environment variable that tells the runner that it is in an image or a remote job. The image
/// or the bootstrap script sets it.
pub const IN_IMAGE_VARIABLE: &str = "BENCH_IN_IMAGE";
/// The environment variable with the Unix time at which a rented instance destroys itself. The time
/// is absolute so that a restart does not reset it.
pub const DEADLINE_VARIABLE: &str = "BENCH_DEADLINE";
/// The environment variable with the Unix time by which an adaptive run must report, to keep a
/// rental within its budget.
pub const FINISH_BY_VARIABLE: &str = "BENCH_FINISH_BY";

/// Starts the last line of a log that has no result line, so that the host can stop waiting.
pub const FAILURE_MARK: &str = "BENCH_FAILED";
const NO_GPU_FIELD: &str = "cause=no-gpu";
/// Starts each of the runner's progress lines.
pub const STATUS_PREFIX: &str = "bench: ";
/// The number of lines that a platform can be expected to keep from the end of a log.
const LOG_LINES_KEPT: usize = 1000;
/// The lines that a result is expected to take for each candidate and metric, besides one per cell.
const LINES_PER_VERDICT: usize = 8;

/// The failure that the runner reports in its last log line when it has no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunnerFailure {
    pub exit_code: u8,
    /// The runner found no usable GPU, so a retry on another machine may succeed.
    pub lacks_a_gpu: bool,
}

impl RunnerFailure {
    pub fn line(self) -> String {
        let cause = if self.lacks_a_gpu { NO_GPU_FIELD } else { "" };
        format!("{FAILURE_MARK} exit={} {cause}", self.exit_code)
            .trim_end()
            .to_owned()
    }

    pub fn parse(line: &str) -> Option<RunnerFailure> {
        let fields = line.strip_prefix(FAILURE_MARK)?;
        let has = |field: &str| fields.split_whitespace().any(|it| it == field);
        let exit_code = if has("exit=2") {
            exit::REFUSED
        } else {
            exit::NO_RESULT
        };
        Some(RunnerFailure {
            exit_code,
            lacks_a_gpu: has(NO_GPU_FIELD),
        })
    }
}

/// Warns if the record and results would not fit in a log of which only the end is kept.
/// `record_lines` is the expected or actual number of lines in the packed record.
pub fn warn_if_too_long(plan: &Plan, metrics: usize, record_lines: usize) {
    let verdicts = plan.candidates().count() * metrics;
    let lines = record_lines + verdicts * (LINES_PER_VERDICT + plan.cells.len()) + plan.cells.len();
    if lines > LOG_LINES_KEPT {
        tracing::warn!(
            "the record and result take about {lines} lines, too large for a log that keeps only \
             its last 1,000; split the run, or keep the record with --json"
        );
    }
}
