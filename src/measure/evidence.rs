//! When the adaptive schedule has seen enough. Its cost per launch does not grow with the run.

use crate::model::{Ending, Gate, Launch, Measurements, MetricId, PerSide, SideId, Standing};
use crate::stats::{self, Confidence, Estimate, MIN_ROUNDS, Pairs, Point};
use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    KeepMeasuring,
    Stop(Ending),
}

pub struct Evidence {
    sides: usize,
    launches: usize,
    /// For each metric that the schedule waits for, each side against A.
    pairs: BTreeMap<MetricId, PerSide<Pairs>>,
}

impl Evidence {
    pub fn new(sides: usize) -> Evidence {
        Evidence {
            sides,
            launches: 0,
            pairs: BTreeMap::new(),
        }
    }

    pub fn push(&mut self, measurements: &Measurements, launch: &Launch) {
        let is_gated = measurements.plan.spec.fail_if_slower_pct.is_some();
        for sample in &launch.samples {
            if !is_gated && !measurements.metrics[sample.metric].primary {
                continue;
            }
            let pairs = self
                .pairs
                .entry(sample.metric)
                .or_insert_with(|| vec![Pairs::default(); self.sides].into());
            let point = Point::new(self.launches, sample);
            if launch.side.is_candidate() {
                pairs[launch.side].push_candidate(point);
            } else {
                pairs[SideId::B..]
                    .iter_mut()
                    .for_each(|pairs| pairs.push_baseline(point));
            }
        }
        self.launches += 1;
    }

    fn estimates(&self, side: SideId) -> impl Iterator<Item = (MetricId, Estimate)> {
        self.pairs
            .iter()
            .filter_map(move |(metric, pairs)| Some((*metric, pairs[side].estimate()?)))
    }

    pub fn decide(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        rounds: usize,
    ) -> Decision {
        let mut ending = Ending::Done;
        for &side in candidates {
            match self.decide_for(measurements, side, rounds) {
                Decision::KeepMeasuring => return Decision::KeepMeasuring,
                Decision::Stop(Ending::Done) => {}
                Decision::Stop(other) => ending = other,
            }
        }
        Decision::Stop(ending)
    }

    fn decide_for(&self, measurements: &Measurements, side: SideId, rounds: usize) -> Decision {
        let plan = &measurements.plan;
        let confidence = Confidence::of(measurements);
        let gate = |metric: MetricId, estimate: &Estimate| {
            let threshold_pct = plan.spec.fail_if_slower_pct?;
            Some(Gate::of(
                confidence.interval(estimate),
                measurements.metrics[metric].better,
                threshold_pct,
            ))
        };
        let has_lost = self
            .estimates(side)
            .any(|(metric, estimate)| gate(metric, &estimate) == Some(Gate::Failed));
        let aims_at_precision =
            plan.spec.fail_if_slower_pct.is_none() || plan.spec.schedule.precision_pct().is_some();
        let mut ending = Ending::Done;
        for (metric, estimate) in self.estimates(side) {
            // A row that is no longer printed would be waited for in vain.
            if 2 * estimate.rounds < rounds {
                continue;
            }
            if estimate.rounds < MIN_ROUNDS {
                return Decision::KeepMeasuring;
            }
            let is_undecided = gate(metric, &estimate) == Some(Gate::Undecided) && !has_lost;
            let is_precise = confidence
                .interval(&estimate)
                .is_some_and(|it| it.precision_pct() <= plan.precision_pct);
            let lacks_precision =
                aims_at_precision && measurements.metrics[metric].primary && !is_precise;
            if is_undecided || lacks_precision {
                if !confidence.is_limited_by_digits(&estimate) {
                    return Decision::KeepMeasuring;
                }
                ending = Ending::OutOfDigits;
            }
        }
        Decision::Stop(ending)
    }

    pub fn standing(
        &self,
        measurements: &Measurements,
        side: SideId,
        round_time: Duration,
        time_left: Duration,
    ) -> Option<Standing> {
        let (_, estimate) = self.estimates(side).next()?;
        let interval = Confidence::of(measurements).interval(&estimate)?;
        let rounds = estimate.rounds as f64;
        let mut needed = MIN_ROUNDS as f64;
        if estimate.rounds >= 4 {
            // Width falls with the root of the launches.
            needed = needed
                .max(rounds * (interval.precision_pct() / measurements.plan.precision_pct).powi(2));
        }
        let seconds = (needed.ceil() - rounds).max(0.0) * round_time.as_secs_f64();
        let time_left = Duration::try_from_secs_f64(seconds)
            .unwrap_or(time_left)
            .min(time_left);
        Some(Standing {
            side,
            delta_pct: stats::percent(estimate.log_ratio),
            interval,
            time_left,
        })
    }
}
