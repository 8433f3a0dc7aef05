//! The entry point of the analysis, which turns a run's measurements into a record. It creates a
//! row for each metric of each candidate in each cell, including those that could not be compared,
//! so that a missing result is never overlooked.

use super::pairing::Pairing;
use super::{compare, hardware, kernels, means};
use crate::model::{
    Assessment, Comparison, Finding, Measurements, Outcome, Record, Row, SideId, Skip,
};
use crate::stats::Confidence;
use std::collections::BTreeMap;

pub fn assess(measurements: Measurements) -> Record {
    let rows = rows(&measurements, compare::compare);
    let mut findings = hardware::warnings(&measurements);
    findings.extend(skipped_readings(&measurements));
    let means = means::means(&measurements, &rows);
    let kernels = kernels::table(&measurements);
    Record {
        measurements,
        assessment: Assessment {
            rows,
            findings,
            means,
            kernels,
        },
    }
}

/// Rebuilds a saved record. The `stored` comparisons keep the verdicts that they were saved with,
/// and the outcomes of all other rows are derived from the launches.
pub fn with_stored_rows(measurements: Measurements, stored: Vec<Row>) -> Record {
    let mut by_key: BTreeMap<_, Row> = rows(&measurements, |_| None)
        .into_iter()
        .map(|row| (row.key(), row))
        .collect();
    for mut row in stored {
        row.rounds_lacking = by_key
            .get(&row.key())
            .map_or(0, |derived| derived.rounds_lacking);
        by_key.insert(row.key(), row);
    }
    let rows: Vec<Row> = by_key.into_values().collect();
    let assessment = Assessment {
        means: means::means(&measurements, &rows),
        rows,
        findings: Vec::new(),
        kernels: kernels::table(&measurements),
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
            let has_failed =
                measurements.has_failed(SideId::A, cell) || measurements.has_failed(side, cell);
            let samples_by_metric = || Pairing::of_each_metric(measurements, cell, launches, side);
            let mut confidence = Confidence::of(measurements);
            if measurements.is_a_suite() {
                confidence = confidence.among(&Vec::from_iter(
                    samples_by_metric().filter_map(|it| it.of_the_figures()),
                ));
            }
            for row_samples in samples_by_metric().map(|row_samples| Pairing {
                confidence,
                ..row_samples
            }) {
                let outcome = if has_failed {
                    Outcome::Skipped(Skip::Failed)
                } else {
                    outcome(&row_samples, &compare)
                };
                let rounds_lacking = match outcome {
                    Outcome::Compared(_)
                    | Outcome::Missing
                    | Outcome::Skipped(Skip::NotLaunched) => row_samples.rounds_lacking(),
                    // A candidate that does not support the settings lacks every result that A has
                    // there.
                    Outcome::Skipped(Skip::Unsupported) => row_samples.of_side(SideId::A).count(),
                    Outcome::Added | Outcome::Skipped(Skip::Failed | Skip::OtherSettings) => 0,
                };
                rows.push(Row {
                    cell,
                    metric: row_samples.metric,
                    side,
                    outcome,
                    rounds_lacking,
                });
            }
        }
    }
    rows.sort_by_key(Row::key);
    rows
}

fn outcome(row_samples: &Pairing, compare: impl Fn(&Pairing) -> Option<Comparison>) -> Outcome {
    let state = &row_samples.measurements.cells[row_samples.cell];
    if row_samples
        .sides()
        .iter()
        .any(|side| state.unsupported.contains(side))
    {
        return Outcome::Skipped(Skip::Unsupported);
    }
    if row_samples.launches_of_a == 0 || row_samples.launches_of_candidate == 0 {
        return Outcome::Skipped(Skip::NotLaunched);
    }
    let have_other_settings =
        state.winners.get(SideId::A) != state.winners.get(row_samples.candidate);
    match row_samples
        .sides()
        .map(|side| row_samples.has_samples(side))
    {
        [true, true] => match compare(row_samples) {
            Some(comparison) => Outcome::Compared(Box::new(comparison)),
            None => Outcome::Skipped(Skip::NotLaunched),
        },
        _ if have_other_settings => Outcome::Skipped(Skip::OtherSettings),
        [true, false] => Outcome::Missing,
        [false, _] => Outcome::Added,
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
