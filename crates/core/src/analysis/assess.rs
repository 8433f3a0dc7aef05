//! The entry point of the analysis, which turns a run's measurements into a record. It creates a
//! row for each metric of each candidate in each cell, including those that could not be compared,
//! so that a missing result is never overlooked.

use super::row_samples::RowSamples;
use super::timeline;
use super::{compare, functions, hardware, kernels, means};
use crate::model::{
    Assessment, Comparison, Finding, Measurements, Record, Row, RowOutcome, SideId, SkipReason,
};
use crate::stats::IntervalMethod;
use std::collections::BTreeMap;

pub fn assess(measurements: Measurements) -> Record {
    let rows = rows(&measurements, compare::compare);
    let mut findings = hardware::warnings(&measurements);
    findings.extend(skipped_readings(&measurements));
    let means = means::means(&measurements, &rows);
    let (kernels, functions) = (
        kernels::table(&measurements),
        functions::table(&measurements),
    );
    let timelines = timeline::compare(&measurements, &kernels);
    Record {
        measurements,
        assessment: Assessment {
            timelines,
            rows,
            findings,
            means,
            kernels,
            functions,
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
        row.rounds_missing = by_key
            .get(&row.key())
            .map_or(0, |derived| derived.rounds_missing);
        by_key.insert(row.key(), row);
    }
    let rows: Vec<Row> = by_key.into_values().collect();
    let kernels = kernels::table(&measurements);
    let assessment = Assessment {
        means: means::means(&measurements, &rows),
        rows,
        findings: Vec::new(),
        timelines: timeline::compare(&measurements, &kernels),
        kernels,
        functions: functions::table(&measurements),
    };
    Record {
        measurements,
        assessment,
    }
}

fn rows(
    measurements: &Measurements,
    compare: impl Fn(&RowSamples) -> Option<Comparison>,
) -> Vec<Row> {
    let mut rows = Vec::new();
    for (cell, launches) in measurements.by_cell().iter_enumerated() {
        if launches.0.is_empty() {
            continue;
        }
        for side in measurements.plan.candidates() {
            let has_failed =
                measurements.has_failed(SideId::A, cell) || measurements.has_failed(side, cell);
            let samples_by_metric =
                || RowSamples::of_each_metric(measurements, cell, launches, side);
            let mut interval_method = IntervalMethod::of(measurements);
            if measurements.is_a_suite() {
                interval_method = interval_method.benjamini_hochberg(&Vec::from_iter(
                    samples_by_metric().filter_map(|it| it.main_estimate()),
                ));
            }
            for row_samples in samples_by_metric().map(|row_samples| RowSamples {
                interval_method,
                ..row_samples
            }) {
                let outcome = if has_failed {
                    RowOutcome::Skipped(SkipReason::Failed)
                } else {
                    outcome(&row_samples, &compare)
                };
                let rounds_missing = match outcome {
                    RowOutcome::Compared(_)
                    | RowOutcome::OnlyInBaseline
                    | RowOutcome::Skipped(SkipReason::NotLaunched) => row_samples.rounds_missing(),
                    // A candidate that does not support the settings lacks every result that A has
                    // there.
                    RowOutcome::Skipped(SkipReason::Unsupported) => {
                        row_samples.of_side(SideId::A).count()
                    }
                    RowOutcome::OnlyInCandidate
                    | RowOutcome::Skipped(SkipReason::Failed | SkipReason::BestSettingsDiffer) => 0,
                };
                rows.push(Row {
                    cell,
                    metric: row_samples.metric,
                    side,
                    outcome,
                    rounds_missing,
                });
            }
        }
    }
    rows.sort_by_key(Row::key);
    rows
}

fn outcome(
    row_samples: &RowSamples,
    compare: impl Fn(&RowSamples) -> Option<Comparison>,
) -> RowOutcome {
    let state = &row_samples.measurements.cells[row_samples.cell];
    if row_samples
        .sides()
        .iter()
        .any(|side| state.unsupported.contains(side))
    {
        return RowOutcome::Skipped(SkipReason::Unsupported);
    }
    if row_samples.baseline_launches == 0 || row_samples.candidate_launches == 0 {
        return RowOutcome::Skipped(SkipReason::NotLaunched);
    }
    let settings_differ =
        state.best_cells.get(SideId::A) != state.best_cells.get(row_samples.candidate);
    match row_samples
        .sides()
        .map(|side| row_samples.has_samples(side))
    {
        [true, true] => match compare(row_samples) {
            Some(comparison) => RowOutcome::Compared(Box::new(comparison)),
            None => RowOutcome::Skipped(SkipReason::NotLaunched),
        },
        _ if settings_differ => RowOutcome::Skipped(SkipReason::BestSettingsDiffer),
        [true, false] => RowOutcome::OnlyInBaseline,
        [false, _] => RowOutcome::OnlyInCandidate,
    }
}

fn skipped_readings(measurements: &Measurements) -> Vec<Finding> {
    let mut counts: BTreeMap<SideId, u64> = BTreeMap::new();
    for launch in measurements
        .measured()
        .filter(|launch| launch.unusable_readings > 0)
    {
        let count = counts.entry(launch.side).or_default();
        *count = count.saturating_add(launch.unusable_readings);
    }
    counts
        .into_iter()
        .map(|(side, count)| Finding::SkippedReadings { side, count })
        .collect()
}
