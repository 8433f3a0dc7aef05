//! The samples of A and one candidate, for one metric in one cell.

use crate::model::{CellId, CellLaunches, Launch, Measurements, Metric, MetricId, Sample, SideId};
use crate::stats::{Estimate, Pairs, Point};

pub struct Pairing<'a> {
    pub measurements: &'a Measurements,
    pub cell: CellId,
    pub metric: MetricId,
    pub candidate: SideId,
    pub samples: Vec<Placed<'a>>,
    pub were_both_launched: bool,
    /// How long one launch of every side takes.
    pub round_s: f64,
}

#[derive(Clone, Copy)]
pub struct Placed<'a> {
    /// Among the cell's measured launches, of all sides.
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
        let mut both: Vec<(usize, &Launch)> = launches.0.iter().copied().enumerate().collect();
        both.retain(|(_, launch)| [SideId::A, candidate].contains(&launch.side));
        let rounds = both
            .iter()
            .filter(|(_, launch)| launch.side == SideId::A)
            .count();
        let were_both_launched = rounds > 0 && both.len() > rounds;
        let seconds: f64 = launches.0.iter().map(|launch| launch.seconds).sum();
        let round_s = seconds / rounds.max(1) as f64;
        let pairings = measurements.metrics.keys().map(move |metric| {
            let placed = both.iter().filter_map(|&(position, launch)| {
                Some(Placed {
                    position,
                    launch,
                    sample: launch.sample(metric)?,
                })
            });
            Pairing {
                measurements,
                cell,
                metric,
                candidate,
                samples: placed.collect(),
                were_both_launched,
                round_s,
            }
        });
        pairings.filter(|pairing| !pairing.samples.is_empty())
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

    /// The candidate against A in whatever `figure` takes from a sample.
    pub fn estimate(&self, figure: impl Fn(&Sample) -> Option<f64>) -> Option<Estimate> {
        let mut pairs = Pairs::default();
        for placed in &self.samples {
            let Some(value) = figure(placed.sample) else {
                continue;
            };
            let point = Point::new(
                placed.position,
                &Sample {
                    value,
                    ..*placed.sample
                },
            );
            if placed.launch.side.is_candidate() {
                pairs.push_candidate(point);
            } else {
                pairs.push_baseline(point);
            }
        }
        pairs.estimate()
    }
}
