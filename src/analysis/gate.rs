//! Whether a record shows that no candidate is slower by more than a threshold.

use crate::exit;
use crate::model::{Completion, Gate, Record, Row, Status, Verdict};

/// `None` for a row that has no say.
pub fn of_row(record: &Record, row: &Row, threshold_pct: f64) -> Option<Gate> {
    let comparison = row.comparison()?;
    if record.measurements.completion == Completion::CutShort
        || comparison.verdict == Verdict::Unreliable
    {
        return Some(Gate::Undecided);
    }
    let better = record.measurements.metrics[row.metric].better;
    let by_the_figures = Gate::of(
        comparison.gate_interval.or(comparison.interval),
        better,
        threshold_pct,
    );
    Some(match by_the_figures {
        Gate::Passed if record.is_a_gap(row) => Gate::Undecided,
        // An excused row that was soon dropped has too few launches to be held to anything.
        Gate::Undecided if row.rounds_lacking > 0 && !record.is_a_gap(row) => Gate::Passed,
        gate => gate,
    })
}

pub fn of_record(record: &Record, threshold_pct: f64) -> Gate {
    let rows = record
        .assessment
        .rows
        .iter()
        .filter_map(|row| of_row(record, row, threshold_pct));
    let worst = rows.max().unwrap_or(Gate::Undecided);
    if record.gaps() > 0 {
        worst.max(Gate::Undecided)
    } else {
        worst
    }
}

/// The exit code that a record earns, under a gate if there is a threshold.
pub fn exit_code(record: &Record, threshold_pct: Option<f64>) -> u8 {
    if record.status() == Status::Failed || !record.measurements.failures.is_empty() {
        return exit::NO_RESULT;
    }
    match threshold_pct.map(|threshold| of_record(record, threshold)) {
        None | Some(Gate::Passed) => exit::RESULT,
        Some(Gate::Undecided) => exit::UNDECIDED,
        Some(Gate::Failed) => exit::SLOWER,
    }
}
