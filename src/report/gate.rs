//! The exit code that results earn.

use crate::exit;
use crate::record::{Comparison, Record, Status};
use crate::stats::{Gate, Verdict};

const ALERTS_SHOWN: usize = 12;

fn of(record: &Record, result: &Comparison, threshold_pct: f64) -> Gate {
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

/// The bad news among the results that `is_shown` leaves out, so that no headline can hide it.
pub(super) fn alerts(record: &Record, is_shown: impl Fn(&Comparison) -> bool) -> Vec<String> {
    let gate = |result| record.settings.fail_if_slower_pct.map(|threshold| of(record, result, threshold));
    let is_bad = |result| gate(result).is_some_and(|gate| gate != Gate::Passed) || result.verdict == Verdict::Slower;
    let mut bad: Vec<&Comparison> =
        record.final_results().iter().filter(|result| !is_shown(result) && is_bad(result)).collect();
    bad.sort_by_key(|result| gate(result) != Some(Gate::Failed));
    let alert = |result: &&Comparison| {
        let cell = record.cells[result.cell].name();
        let place = if cell.is_empty() { cell } else { format!(" at {cell}") };
        let gate = sentence(record, result).map(|sentence| format!("; gate {sentence}")).unwrap_or_default();
        format!("{}{place} is {}, {}{gate}", record.caption(result), result.shown_delta(), result.verdict.word())
    };
    let more = (bad.len() > ALERTS_SHOWN)
        .then(|| format!("{} more results are slower or undecided", bad.len() - ALERTS_SHOWN));
    bad.iter().take(ALERTS_SHOWN).map(alert).chain(more).collect()
}

/// Those that the first result, which makes a report's headline, does not tell.
pub(super) fn alerts_beside_the_headline(record: &Record) -> Vec<String> {
    let first = super::headline_results(record).next();
    alerts(record, |result| first.is_some_and(|first| std::ptr::eq(first, result)))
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
