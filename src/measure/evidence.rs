//! When the adaptive schedule has seen enough. Its cost per launch does not grow with the run.

use super::Standing;
use crate::analysis;
use crate::record::{Ending, Record, Sample};
use crate::stats::{self, Estimate, Gate, MIN_ROUNDS, Pairs};
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) struct Evidence {
    sides: usize,
    launches: usize,
    /// For each metric that the schedule waits for, each side against A.
    pairs: BTreeMap<usize, Vec<Pairs>>,
}

impl Evidence {
    pub fn new(sides: usize) -> Evidence {
        Evidence { sides, launches: 0, pairs: BTreeMap::new() }
    }

    pub fn push(&mut self, record: &Record, side: usize, samples: &[Sample]) {
        let gated = record.settings.fail_if_slower_pct.is_some();
        for sample in samples.iter().filter(|sample| gated || record.metrics[sample.metric].primary) {
            let pairs = self.pairs.entry(sample.metric).or_insert_with(|| vec![Pairs::default(); self.sides]);
            let point = analysis::point(self.launches, sample);
            match side {
                0 => pairs[1..].iter_mut().for_each(|pairs| pairs.push_baseline(point)),
                _ => pairs[side].push_candidate(point),
            }
        }
        self.launches += 1;
    }

    fn estimates(&self, side: usize) -> impl Iterator<Item = (usize, Estimate)> {
        self.pairs.iter().filter_map(move |(metric, pairs)| Some((*metric, pairs[side].estimate()?)))
    }

    /// `None` while any candidate needs more launches.
    pub fn ending(&self, record: &Record, candidates: &[usize], precision_given: bool) -> Option<Ending> {
        let (settings, confidence) = (&record.settings, record.confidence());
        let mut ending = Ending::Done;
        for &side in candidates {
            let gate = |metric: usize, estimate: &Estimate| {
                Some(Gate::of(
                    confidence.interval(estimate),
                    record.metrics[metric].better,
                    settings.fail_if_slower_pct?,
                ))
            };
            let has_lost = self.estimates(side).any(|(metric, estimate)| gate(metric, &estimate) == Some(Gate::Failed));
            for (metric, estimate) in self.estimates(side) {
                let gate = gate(metric, &estimate);
                let undecided = gate == Some(Gate::Undecided) && !has_lost;
                let wants_precision = record.metrics[metric].primary && (gate.is_none() || precision_given);
                let is_precise =
                    confidence.interval(&estimate).is_some_and(|it| it.precision_pct() <= settings.precision_pct);
                if estimate.rounds < MIN_ROUNDS {
                    return None;
                } else if undecided || (wants_precision && !is_precise) {
                    ending = confidence.is_limited_by_digits(&estimate).then_some(Ending::OutOfDigits)?;
                }
            }
        }
        Some(ending)
    }

    pub fn standing(
        &self,
        record: &Record,
        candidates: &[usize],
        round_time: Duration,
        time_left: Duration,
    ) -> Option<Standing> {
        let (side, confidence) = (*candidates.first()?, record.confidence());
        let (_, estimate) = self.estimates(side).next()?;
        let interval = confidence.interval(&estimate)?;
        // Width falls with the root of the launches.
        let needed = estimate.rounds as f64 * (interval.precision_pct() / record.settings.precision_pct).powi(2);
        let needed = if estimate.rounds < 4 { MIN_ROUNDS as f64 } else { needed.max(MIN_ROUNDS as f64) };
        let seconds = (needed.ceil() - estimate.rounds as f64).max(0.0) * round_time.as_secs_f64();
        let time_left = Duration::try_from_secs_f64(seconds).unwrap_or(time_left).min(time_left);
        Some(Standing { side, delta_pct: stats::percent(estimate.log_ratio), interval, time_left })
    }
}
