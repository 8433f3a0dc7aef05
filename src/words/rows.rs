//! Rows that only one side gave.

use crate::model::{Cell, Outcome, Record, Row};

/// The record names all of them.
const LISTED: usize = 100;

fn name(record: &Record, row: &Row) -> String {
    let metric = &record.measurements.metrics[row.metric].name;
    match &record.plan().cells[row.cell] {
        Cell::Only => format!("`{metric}`"),
        cell => format!("`{metric}` at {}", cell.name()),
    }
}

/// For rows that a candidate lacks, and is not allowed to.
pub fn warnings(record: &Record) -> Vec<String> {
    let rows = record
        .assessment
        .rows
        .iter()
        .filter(|row| record.is_a_gap(row));
    listed(rows.map(|row| {
        format!(
            "{}; if that is meant, pass --allow-missing with its name",
            lack(record, row)
        )
    }))
}

/// For rows that are new, or excused.
pub fn notes(record: &Record) -> Vec<String> {
    listed(record.assessment.rows.iter().filter_map(|row| {
        if matches!(row.outcome, Outcome::Added) && !record.is_a_gap(row) {
            return Some(format!(
                "{} has added {}, which A lacks",
                row.side,
                name(record, row)
            ));
        }
        let is_excused = row.rounds_lacking > 0 && !record.is_a_gap(row);
        is_excused.then(|| format!("{}, as --allow-missing allows", lack(record, row)))
    }))
}

fn lack(record: &Record, row: &Row) -> String {
    let (side, name) = (row.side, name(record, row));
    match row.outcome {
        Outcome::Compared(_) => format!(
            "{side} left {name} out of {} of its launches",
            row.rounds_lacking
        ),
        Outcome::Added => format!(
            "{side} spends much of its time in {name}, which A lacks, so no verdict covers that"
        ),
        _ => format!("{side} is missing {name}, which A has"),
    }
}

fn listed(mut all: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> = all.by_ref().take(LISTED).collect();
    match all.count() {
        0 => {}
        more => lines.push(format!(
            "and {more} more such rows, which --format json lists"
        )),
    }
    lines
}
