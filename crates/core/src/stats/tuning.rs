//! Judges a change that was measured on several sets of caches. An autotuner picks once and keeps
//! its pick, so all launches on one set share its luck, and the set is the sample.

use super::estimate::{RatioEstimate, log_ratio_to_pct};
use super::moments::RunningMoments;
use super::quantile::two_sided_t;
use crate::model::Interval;

/// This is below 5%, because the sets so far decide how many there are.
const ERROR_RATE: f64 = 0.035;
/// A fresh set gets enough rounds for the change to be this many standard errors.
const WANTED_STANDARD_ERRORS: f64 = 4.0;
/// The sets differ if one is this many standard errors from the first.
const MAX_STANDARD_ERRORS_APART: f64 = 3.0;
/// A change holds on a fresh set if it is within this factor of the first set's.
const MAX_CHANGE_FACTOR: f64 = 2.0;

/// One metric's change on the caches that were measured first, and on each fresh set.
pub struct ChangeOverTunings {
    first: RatioEstimate,
    /// The log ratio on each fresh set, with the number of rounds behind it.
    fresh: Vec<(f64, usize)>,
}

impl ChangeOverTunings {
    pub fn new(first: RatioEstimate) -> ChangeOverTunings {
        ChangeOverTunings {
            first,
            fresh: Vec::new(),
        }
    }

    pub fn first_log_ratio(&self) -> f64 {
        self.first.log_ratio
    }

    /// Returns how many rounds it takes to see the change again on one fresh set.
    pub fn rounds_needed(&self) -> usize {
        let relative_variance = self.first.round_variance() / self.first.log_ratio.powi(2);
        ((WANTED_STANDARD_ERRORS.powi(2) * relative_variance).ceil() as usize).max(1)
    }

    pub fn push(&mut self, log_ratio: f64, rounds: usize) {
        self.fresh.push((log_ratio, rounds));
    }

    /// Whether every fresh set has shown about the same change as the first.
    pub fn holds(&self) -> bool {
        let allowed = 1.0 / MAX_CHANGE_FACTOR..=MAX_CHANGE_FACTOR;
        let mut factors = self.fresh.iter().map(|it| it.0 / self.first.log_ratio);
        factors.all(|factor| allowed.contains(&factor))
    }

    /// Returns the t interval over all sets, unless they agree as well as launches do.
    pub fn range(&self) -> Option<Interval> {
        let agrees = |(log_ratio, rounds): &(f64, usize)| {
            let factor = 1.0 / *rounds as f64 + 1.0 / self.first.rounds as f64;
            (log_ratio - self.first.log_ratio).abs()
                <= MAX_STANDARD_ERRORS_APART * (self.first.round_variance() * factor).sqrt()
        };
        if self.holds() && self.fresh.iter().all(agrees) {
            return None;
        }
        let mut sets = RunningMoments::default();
        sets.push(self.first.log_ratio);
        self.fresh.iter().for_each(|it| sets.push(it.0));
        let standard_error = (sets.variance() / sets.count as f64).sqrt();
        let half_width = two_sided_t(ERROR_RATE, self.fresh.len()) * standard_error;
        Some(Interval {
            low_pct: log_ratio_to_pct(sets.mean - half_width),
            high_pct: log_ratio_to_pct(sets.mean + half_width),
        })
    }
}
