//! Gathers the samples behind one row of a result: those of the baseline and one candidate, for one
//! metric in one cell. The comparison and all of its checks work on this one view of the
//! measurements.

use crate::model::{
    CellId, CellLaunches, Launch, Measurements, Metric, MetricId, Round, Sample, SideId,
};
use crate::stats::{self, IntervalMethod, Observation, RatioEstimate, RatioEstimator};
use std::collections::{BTreeMap, BTreeSet};

/// The samples of the baseline and one candidate for one metric in one cell, with the context
/// needed to compare them.
pub struct RowSamples<'a> {
    pub measurements: &'a Measurements,
    pub cell: CellId,
    pub metric: MetricId,
    pub candidate: SideId,
    pub samples: Vec<PositionedSample<'a>>,
    /// The number of the baseline's measured launches in this cell, whether or not they reported
    /// the metric.
    pub baseline_launches: usize,
    pub candidate_launches: usize,
    /// The mean duration of a round (one launch of every side), in seconds.
    pub round_s: f64,
    pub interval_method: IntervalMethod,
}

/// A sample with the launch that it came from, and that launch's position in the run.
#[derive(Clone, Copy)]
pub struct PositionedSample<'a> {
    /// The launch's index among all of the run's launches.
    pub position: usize,
    pub launch: &'a Launch,
    pub sample: &'a Sample,
}

impl<'a> RowSamples<'a> {
    /// Returns the samples of each metric that the baseline or the candidate reported in the cell.
    pub fn of_each_metric(
        measurements: &'a Measurements,
        cell: CellId,
        launches: &CellLaunches<'a>,
        candidate: SideId,
    ) -> impl Iterator<Item = RowSamples<'a>> {
        let mut by_metric: BTreeMap<MetricId, Vec<PositionedSample>> = BTreeMap::new();
        for &(position, launch) in &launches.0 {
            if [SideId::A, candidate].contains(&launch.side) {
                for sample in &launch.samples {
                    by_metric
                        .entry(sample.metric)
                        .or_default()
                        .push(PositionedSample {
                            position,
                            launch,
                            sample,
                        });
                }
            }
        }
        let count = |side| launches.iter().filter(|launch| launch.side == side).count();
        let (baseline_launches, candidate_launches) = (count(SideId::A), count(candidate));
        let seconds: f64 = launches.iter().map(|launch| launch.seconds).sum();
        let round_s = seconds / baseline_launches.max(1) as f64;
        by_metric
            .into_iter()
            .map(move |(metric, samples)| RowSamples {
                measurements,
                cell,
                metric,
                candidate,
                samples,
                baseline_launches,
                candidate_launches,
                round_s,
                interval_method: IntervalMethod::of(measurements),
            })
    }

    /// Counts the rounds in which both sides were launched, but only the baseline reported the
    /// metric.
    pub fn rounds_missing(&self) -> usize {
        if self.samples.len() == self.baseline_launches + self.candidate_launches {
            return 0;
        }
        let candidate_rounds: BTreeSet<Round> = self
            .of_side(self.candidate)
            .map(|positioned| positioned.launch.round)
            .collect();
        let baseline_rounds = self
            .of_side(SideId::A)
            .map(|positioned| positioned.launch.round);
        baseline_rounds
            .filter(|round| round.0 <= self.candidate_launches && !candidate_rounds.contains(round))
            .count()
    }

    pub fn metric(&self) -> &'a Metric {
        &self.measurements.metrics[self.metric]
    }

    pub fn sides(&self) -> [SideId; 2] {
        [SideId::A, self.candidate]
    }

    pub fn of_side(&self, side: SideId) -> impl Iterator<Item = &PositionedSample<'a>> {
        self.samples
            .iter()
            .filter(move |positioned| positioned.launch.side == side)
    }

    pub fn has_samples(&self, side: SideId) -> bool {
        self.of_side(side).next().is_some()
    }

    pub fn values(&self, side: SideId) -> Vec<f64> {
        self.of_side(side)
            .map(|positioned| positioned.sample.value)
            .collect()
    }

    /// Returns an observation for each sample from which `value_of` extracts a value.
    pub fn observations(
        &self,
        value_of: impl Fn(&Sample) -> Option<f64>,
    ) -> impl Iterator<Item = Observation> {
        self.samples.iter().filter_map(move |positioned| {
            let sample = Sample {
                value: value_of(positioned.sample)?,
                ..*positioned.sample
            };
            Some(Observation::new(
                &self.measurements.launches,
                positioned.position,
                &sample,
            ))
        })
    }

    /// Returns the value that a change is relative to: the baseline's median, or 1 if that is a
    /// count of 0.
    pub fn denominator(&self) -> f64 {
        let median = stats::median(self.values(SideId::A));
        if median > 0.0 { median } else { 1.0 }
    }

    /// Estimates the change in the metric's own values. It uses the log scale, or a linear one if
    /// any value is 0.
    pub fn main_estimate(&self) -> Option<RatioEstimate> {
        if self
            .samples
            .iter()
            .all(|positioned| positioned.sample.value > 0.0)
        {
            return self.estimate(|sample| Some(sample.value));
        }
        let denominator = self.denominator();
        let observations = self.observations(|_| Some(1.0)).zip(&self.samples);
        let relative_values = observations.map(|(observation, positioned)| {
            observation.with_exact_value(positioned.sample.value / denominator)
        });
        let mut estimate = RatioEstimator::estimate_of(&self.measurements.plan, relative_values)?;
        estimate.is_on_linear_scale = true;
        Some(estimate)
    }

    /// Estimates the candidate's change from the baseline in the quantity that `value_of` extracts
    /// from each sample.
    pub fn estimate(&self, value_of: impl Fn(&Sample) -> Option<f64>) -> Option<RatioEstimate> {
        RatioEstimator::estimate_of(&self.measurements.plan, self.observations(value_of))
    }
}
