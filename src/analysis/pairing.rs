//! The samples of A and one candidate, for one metric in one cell.

use crate::model::{
    CellId, CellLaunches, Launch, Measurements, Metric, MetricId, Round, Sample, SideId,
};
use crate::stats::{self, Confidence, Estimate, Pairs, Point};
use std::collections::{BTreeMap, BTreeSet};

pub struct Pairing<'a> {
    pub measurements: &'a Measurements,
    pub cell: CellId,
    pub metric: MetricId,
    pub candidate: SideId,
    pub samples: Vec<Placed<'a>>,
    /// In this cell, with or without the metric.
    pub launches_of_a: usize,
    pub launches_of_candidate: usize,
    /// How long one launch of every side takes.
    pub round_s: f64,
    pub confidence: Confidence,
}

#[derive(Clone, Copy)]
pub struct Placed<'a> {
    /// Among all of the run's launches.
    pub position: usize,
    pub launch: &'a Launch,
    pub sample: &'a Sample,
}

impl<'a> Pairing<'a> {
    /// One for each metric that either of the two gave.
    pub fn of_each_metric(
        measurements: &'a Measurements,
        cell: CellId,
        launches: &CellLaunches<'a>,
        candidate: SideId,
    ) -> impl Iterator<Item = Pairing<'a>> {
        let mut by_metric: BTreeMap<MetricId, Vec<Placed>> = BTreeMap::new();
        for &(position, launch) in &launches.0 {
            if [SideId::A, candidate].contains(&launch.side) {
                for sample in &launch.samples {
                    by_metric.entry(sample.metric).or_default().push(Placed {
                        position,
                        launch,
                        sample,
                    });
                }
            }
        }
        let count = |side| launches.iter().filter(|launch| launch.side == side).count();
        let (launches_of_a, launches_of_candidate) = (count(SideId::A), count(candidate));
        let seconds: f64 = launches.iter().map(|launch| launch.seconds).sum();
        let round_s = seconds / launches_of_a.max(1) as f64;
        by_metric.into_iter().map(move |(metric, samples)| Pairing {
            measurements,
            cell,
            metric,
            candidate,
            samples,
            launches_of_a,
            launches_of_candidate,
            round_s,
            confidence: Confidence::of(measurements),
        })
    }

    /// The rounds in which both were launched, and only A gave the metric.
    pub fn rounds_lacking(&self) -> usize {
        if self.samples.len() == self.launches_of_a + self.launches_of_candidate {
            return 0;
        }
        let given: BTreeSet<Round> = self
            .of_side(self.candidate)
            .map(|placed| placed.launch.round)
            .collect();
        let of_a = self.of_side(SideId::A).map(|placed| placed.launch.round);
        of_a.filter(|round| round.0 <= self.launches_of_candidate && !given.contains(round))
            .count()
    }

    pub fn metric(&self) -> &'a Metric {
        &self.measurements.metrics[self.metric]
    }

    pub fn sides(&self) -> [SideId; 2] {
        [SideId::A, self.candidate]
    }

    pub fn of_side(&self, side: SideId) -> impl Iterator<Item = &Placed<'a>> {
        self.samples
            .iter()
            .filter(move |placed| placed.launch.side == side)
    }

    pub fn has_samples(&self, side: SideId) -> bool {
        self.of_side(side).next().is_some()
    }

    pub fn values(&self, side: SideId) -> Vec<f64> {
        self.of_side(side)
            .map(|placed| placed.sample.value)
            .collect()
    }

    /// Whatever `figure` takes from each sample.
    pub fn points(&self, figure: impl Fn(&Sample) -> Option<f64>) -> impl Iterator<Item = Point> {
        self.samples.iter().filter_map(move |placed| {
            let sample = Sample {
                value: figure(placed.sample)?,
                ..*placed.sample
            };
            Some(Point::new(
                &self.measurements.launches,
                placed.position,
                &sample,
            ))
        })
    }

    /// What a change is a share of: A's median, or 1 where that is a count of 0.
    pub fn base(&self) -> f64 {
        Some(stats::median(self.values(SideId::A)))
            .filter(|median| *median > 0.0)
            .unwrap_or(1.0)
    }

    pub fn of_the_figures(&self) -> Option<Estimate> {
        if self.samples.iter().all(|placed| placed.sample.value > 0.0) {
            return self.estimate(|sample| Some(sample.value));
        }
        let base = self.base();
        let points = self.points(|_| Some(1.0)).zip(&self.samples);
        let shares = points.map(|(point, placed)| point.holding(placed.sample.value / base));
        let mut estimate = Pairs::estimate_of(&self.measurements.plan, shares)?;
        estimate.is_linear = true;
        Some(estimate)
    }

    /// The candidate against A in that figure.
    pub fn estimate(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Option<Estimate> {
        Pairs::estimate_of(&self.measurements.plan, self.points(figure))
    }
}
