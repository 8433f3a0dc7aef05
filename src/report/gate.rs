//! The exit code that results earn.

use crate::exit;
use crate::record::{Comparison, Record, Status};
use crate::stats::{Gate, Verdict};

pub(super) fn of(record: &Record, result: &Comparison, threshold_pct: f64) -> Gate {
    match (record.status, result.verdict) {
        (Status::Complete, verdict) if verdict != Verdict::Unreliable => {
            Gate::of(result.interval, record.metrics[result.metric].better, threshold_pct)
        }
        _ => Gate::Undecided,
    }
}

/// What a record's own gate says of a result, if it has one.
pub(super) fn sentence(record: &Record, result: &Comparison) -> Option<String> {
    let threshold = record.settings.fail_if_slower_pct?;
    Some(match of(record, result, threshold) {
        Gate::Passed => format!("passed: not slower by more than {threshold}%"),
        Gate::Failed => format!("FAILED: slower by more than {threshold}%"),
        Gate::Undecided => format!("undecided: it may or may not be slower by more than {threshold}%"),
    })
}

pub fn exit_code(records: &[Record], fail_if_slower_pct: Option<f64>) -> u8 {
    exit::worst(records.iter().map(|record| {
        if record.status == Status::Failed || !record.failures.is_empty() {
            return exit::NO_RESULT;
        }
        let Some(threshold) = fail_if_slower_pct else { return exit::RESULT };
        let codes = record.results.iter().map(|result| match of(record, result, threshold) {
            Gate::Passed => exit::RESULT,
            Gate::Failed => exit::SLOWER,
            Gate::Undecided => exit::UNDECIDED,
        });
        let has_gaps = record.results.is_empty()
            || record.cells.iter().any(|cell| cell.ending == crate::record::Ending::NotReached);
        exit::worst(codes.chain(has_gaps.then_some(exit::UNDECIDED)))
    }))
}
