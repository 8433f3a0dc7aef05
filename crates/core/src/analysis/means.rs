//! Compares the sides on the geometric mean of their primary metrics, which can reveal a small
//! change that all of them share. The mean is taken within each launch, so that correlation between
//! metrics correctly widens its interval.

use crate::model::{
    CellId, CellLaunches, GeometricMean, Launch, Measurements, MetricId, Row, RunCompletion,
    Sample, SideId, Verdict,
};
use crate::stats::{self, IntervalMethod, Observation, RatioEstimator};
use std::collections::{BTreeMap, BTreeSet};

/// Returns a geometric mean for each candidate and cell that has at least two primary metrics with
/// complete, reliable results.
pub fn means(measurements: &Measurements, rows: &[Row]) -> Vec<GeometricMean> {
    let mut groups: BTreeMap<(CellId, SideId), BTreeSet<MetricId>> = BTreeMap::new();
    for row in rows
        .iter()
        .filter(|row| measurements.metrics[row.metric].primary)
    {
        if row
            .comparison()
            .is_some_and(|it| it.verdict != Verdict::Unreliable)
            && row.rounds_missing == 0
        {
            groups
                .entry((row.cell, row.side))
                .or_default()
                .insert(row.metric);
        }
    }
    groups.retain(|_, metrics| metrics.len() > 1);
    if groups.is_empty() {
        return Vec::new();
    }
    let by_cell = measurements.by_cell();
    let mean = |((cell, side), metrics)| mean(measurements, &by_cell[cell], cell, side, metrics);
    groups.into_iter().filter_map(mean).collect()
}

fn mean(
    measurements: &Measurements,
    launches: &CellLaunches,
    cell: CellId,
    side: SideId,
    mut metrics: BTreeSet<MetricId>,
) -> Option<GeometricMean> {
    let mut compared_launches: Vec<_> = launches
        .0
        .iter()
        .filter(|(_, launch)| [SideId::A, side].contains(&launch.side))
        .collect();
    let has_value = |launch: &Launch, metric: &MetricId| {
        launch.sample(*metric).is_some_and(|it| it.value > 0.0)
    };
    // Later rounds may have run only some of the benchmarks, so the mean uses the initial launches
    // that have them all.
    let initial_launches = 2 * stats::min_rounds(measurements.plan.order());
    metrics.retain(|metric| {
        compared_launches
            .iter()
            .take(initial_launches)
            .all(|(_, launch)| has_value(launch, metric))
    });
    let with_all_metrics = compared_launches
        .iter()
        .take_while(|(_, launch)| metrics.iter().all(|metric| has_value(launch, metric)));
    compared_launches.truncate(with_all_metrics.count());
    if metrics.len() < 2 {
        return None;
    }
    let better = measurements.metrics[*metrics.first()?].better;
    let count = metrics.len() as f64;
    let observations = compared_launches.into_iter().map(|(position, launch)| {
        let samples = || {
            launch
                .samples
                .iter()
                .filter(|sample| metrics.contains(&sample.metric))
        };
        let sign =
            |sample: &Sample| better.sign() * measurements.metrics[sample.metric].better.sign();
        let mean = Sample {
            value: (samples().map(|it| sign(it) * it.value.ln()).sum::<f64>() / count).exp(),
            step: samples().map(|it| it.step.powi(2)).sum::<f64>().sqrt() / count,
            ..Sample::default()
        };
        Observation::new(&measurements.launches, *position, &mean)
    });
    let estimate = RatioEstimator::estimate_of(&measurements.plan, observations)?;
    let interval = IntervalMethod::of(measurements)
        .without_suite_correction()
        .interval(&estimate);
    let verdict = match measurements.completion {
        RunCompletion::Finished => Verdict::of(interval, better, measurements.plan.margin_pct),
        RunCompletion::CutShort => Verdict::Inconclusive,
    };
    Some(GeometricMean {
        cell,
        side,
        metric_count: metrics.len(),
        better,
        delta_pct: stats::log_ratio_to_pct(estimate.log_ratio),
        interval,
        verdict,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::assess;
    use crate::analysis::test_runs::*;
    use crate::model::BetterDirection;

    fn steady(levels: &[f64]) -> Measurements {
        run_of(
            FIXED,
            &Vec::from_iter(levels.iter().map(|it| around(*it, 0.0))),
        )
    }

    fn only_mean(run: Measurements) -> GeometricMean {
        let [mean] = assess(run).assessment.means.try_into().unwrap();
        mean
    }

    #[test]
    fn the_mean_is_geometric_and_inverts_metrics_of_the_other_direction() {
        let mut run = steady(&[800.0, 200.0]);
        assert_near(only_mean(run.clone()).delta_pct, 300.0);
        run.metrics[MetricId(1)].better = BetterDirection::Lower;
        let mean = only_mean(run);
        assert_near(mean.delta_pct, 100.0);
        assert_eq!(mean.verdict, Verdict::Faster);
    }

    #[test]
    fn unreliable_secondary_and_incomplete_rows_are_left_out() {
        let mut run = steady(&[110.0, 50.0, 50.0, 200.0, 200.0]);
        samples_of(&mut run, SideId::B).for_each(|sample| sample.trend = 0.5);
        run.metrics[MetricId(1)].primary = false;
        run.launches.last_mut().unwrap().samples.remove(2);
        let mean = only_mean(run);
        assert_eq!(mean.metric_count, 2);
        assert_near(mean.delta_pct, 100.0);
    }

    #[test]
    fn one_row_has_no_mean() {
        assert!(assess(steady(&[110.0])).assessment.means.is_empty());
    }

    #[test]
    fn noise_that_the_rows_share_does_not_average_out() {
        let verdict = |other_noise_pct| {
            let rows = [around(101.0, 3.0), around(101.0, other_noise_pct)];
            only_mean(run_of(FIXED, &rows)).verdict
        };
        assert_eq!(
            [3.0, -3.0].map(verdict),
            [Verdict::Inconclusive, Verdict::Faster]
        );
    }

    #[test]
    fn rounds_that_ran_only_some_rows_are_left_out() {
        let mut run = steady(&[400.0, 100.0]);
        for launch in &mut run.launches[12..] {
            launch.samples.truncate(1);
        }
        assert_near(only_mean(run).delta_pct, 100.0);
    }

    #[test]
    fn an_interrupted_runs_mean_has_no_verdict() {
        let mut run = steady(&[200.0, 200.0]);
        run.completion = RunCompletion::CutShort;
        assert_eq!(only_mean(run).verdict, Verdict::Inconclusive);
    }
}
