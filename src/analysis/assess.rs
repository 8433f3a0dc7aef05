//! Gives every row its outcome.

use super::pairing::Pairing;
use super::{compare, hardware};
use crate::model::{
    Assessment, CellId, Comparison, Finding, Measurements, Outcome, Record, Row, SideId, Skip,
};
use std::collections::BTreeMap;

pub fn assess(measurements: Measurements) -> Record {
    let rows = rows(&measurements, compare::compare);
    let mut findings = hardware::warnings(&measurements);
    findings.extend(skipped_readings(&measurements));
    Record {
        measurements,
        assessment: Assessment { rows, findings },
    }
}

/// For a record that was saved: its comparisons keep the verdicts that they had, and the rows
/// that have none get their outcome from the launches.
pub fn with_stored_rows(measurements: Measurements, stored: Vec<Row>) -> Record {
    let all = rows(&measurements, |_| None).into_iter().chain(stored);
    let by_key: BTreeMap<_, Row> = all.map(|row| (row.key(), row)).collect();
    let assessment = Assessment {
        rows: by_key.into_values().collect(),
        findings: Vec::new(),
    };
    Record {
        measurements,
        assessment,
    }
}

fn rows(measurements: &Measurements, compare: impl Fn(&Pairing) -> Option<Comparison>) -> Vec<Row> {
    let mut rows = Vec::new();
    for (cell, launches) in measurements.by_cell().iter_enumerated() {
        if launches.0.is_empty() {
            continue;
        }
        for side in measurements.plan.candidates() {
            for pairing in Pairing::of_each_metric(measurements, cell, launches, side) {
                let outcome = match skip(measurements, cell, side, &pairing) {
                    Some(skip) => Outcome::Skipped(skip),
                    None if !pairing.has_samples(side) => Outcome::Missing,
                    None if !pairing.has_samples(SideId::A) => Outcome::Added,
                    None => match compare(&pairing) {
                        Some(comparison) => Outcome::Compared(Box::new(comparison)),
                        None => Outcome::Skipped(Skip::NotLaunched),
                    },
                };
                rows.push(Row {
                    cell,
                    metric: pairing.metric,
                    side,
                    outcome,
                });
            }
        }
    }
    rows.sort_by_key(Row::key);
    rows
}

fn skip(
    measurements: &Measurements,
    cell: CellId,
    side: SideId,
    pairing: &Pairing,
) -> Option<Skip> {
    let state = &measurements.cells[cell];
    let both = [SideId::A, side];
    if both.iter().any(|side| measurements.has_failed(*side, cell)) {
        Some(Skip::Failed)
    } else if both.iter().any(|side| state.unsupported.contains(side)) {
        Some(Skip::Unsupported)
    } else if !pairing.were_both_launched {
        Some(Skip::NotLaunched)
    } else {
        None
    }
}

fn skipped_readings(measurements: &Measurements) -> Vec<Finding> {
    let mut counts: BTreeMap<SideId, u64> = BTreeMap::new();
    for launch in measurements.measured().filter(|launch| launch.skipped > 0) {
        let count = counts.entry(launch.side).or_default();
        *count = count.saturating_add(launch.skipped);
    }
    counts
        .into_iter()
        .map(|(side, count)| Finding::SkippedReadings { side, count })
        .collect()
}
