//! Decides the `--fail-if-slower` gate, and from it the exit code. The gate passes only if the
//! record shows that no candidate is slower by more than the threshold, so missing or unreliable
//! results leave it undecided.

use crate::exit;
use crate::model::{GateOutcome, Record, RecordStatus, Row, RunCompletion, Verdict};

/// Returns the gate's outcome for one row, or `None` if the row was not compared.
pub fn of_row(record: &Record, row: &Row, threshold_pct: f64) -> Option<GateOutcome> {
    let comparison = row.comparison()?;
    if record.measurements.completion == RunCompletion::CutShort
        || comparison.verdict == Verdict::Unreliable
    {
        return Some(GateOutcome::Undecided);
    }
    let better = record.measurements.metrics[row.metric].better;
    let by_interval = GateOutcome::of(
        comparison.gate_interval.or(comparison.interval),
        better,
        threshold_pct,
    );
    Some(match by_interval {
        GateOutcome::Passed if record.is_missing_result(row) => GateOutcome::Undecided,
        // A row that `--allow-missing` excuses may have too few launches ever to be decided, so it
        // does not block the gate.
        GateOutcome::Undecided if row.rounds_missing > 0 && !record.is_missing_result(row) => {
            GateOutcome::Passed
        }
        gate => gate,
    })
}

pub fn of_record(record: &Record, threshold_pct: f64) -> GateOutcome {
    let rows = record
        .assessment
        .rows
        .iter()
        .filter_map(|row| of_row(record, row, threshold_pct));
    let worst = rows.max().unwrap_or(GateOutcome::Undecided);
    if record.missing_results() > 0 {
        worst.max(GateOutcome::Undecided)
    } else {
        worst
    }
}

/// Returns the exit code for a record. The gate applies only if there is a threshold.
pub fn exit_code(record: &Record, threshold_pct: Option<f64>) -> u8 {
    if record.status() == RecordStatus::Failed || !record.measurements.failures.is_empty() {
        return exit::NO_RESULT;
    }
    match threshold_pct.map(|threshold| of_record(record, threshold)) {
        None | Some(GateOutcome::Passed) => exit::RESULT,
        Some(GateOutcome::Undecided) => exit::UNDECIDED,
        Some(GateOutcome::Failed) => exit::SLOWER,
    }
}
