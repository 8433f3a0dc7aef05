//! Words the warnings and notes about rows that only one side reported. Such rows have no verdict,
//! so without these sentences a candidate could drop a benchmark unnoticed.

use crate::model::{Cell, Record, Row, RowOutcome};

/// The most rows that a report lists. The saved record has all of them.
const MAX_LISTED: usize = 100;

fn name(record: &Record, row: &Row) -> String {
    let metric = &record.measurements.metrics[row.metric].name;
    match &record.plan().cells[row.cell] {
        Cell::Only => format!("`{metric}`"),
        cell => format!("`{metric}` at {}", cell.name()),
    }
}

/// Returns a warning for each row that lacks a result, unless `--allow-missing` names it.
pub fn warnings(record: &Record) -> Vec<String> {
    let rows = record
        .assessment
        .rows
        .iter()
        .filter(|row| record.is_missing_result(row));
    listed(rows.map(|row| {
        format!(
            "{}; if that is meant, pass --allow-missing with its name",
            describe_missing(record, row)
        )
    }))
}

/// Returns a note for each row that a candidate added, or that it lacks with the permission of
/// `--allow-missing`.
pub fn notes(record: &Record) -> Vec<String> {
    listed(record.assessment.rows.iter().filter_map(|row| {
        if matches!(row.outcome, RowOutcome::OnlyInCandidate) && !record.is_missing_result(row) {
            return Some(format!(
                "{} has added {}, which A lacks",
                row.side,
                name(record, row)
            ));
        }
        let is_allowed = row.rounds_missing > 0 && !record.is_missing_result(row);
        is_allowed.then(|| {
            format!(
                "{}, as --allow-missing allows",
                describe_missing(record, row)
            )
        })
    }))
}

fn describe_missing(record: &Record, row: &Row) -> String {
    let (side, name) = (row.side, name(record, row));
    match row.outcome {
        RowOutcome::Compared(_) => format!(
            "{side} left {name} out of {} of its launches",
            row.rounds_missing
        ),
        RowOutcome::OnlyInCandidate => format!(
            "{side} spends much of its time in {name}, which A lacks, so no verdict covers that"
        ),
        _ => format!("{side} is missing {name}, which A has"),
    }
}

/// Collects up to `MAX_LISTED` lines, and adds one that counts the rest.
fn listed(mut all: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> = all.by_ref().take(MAX_LISTED).collect();
    match all.count() {
        0 => {}
        more => lines.push(format!(
            "and {more} more such rows, which --format json lists"
        )),
    }
    lines
}
