//! How wide an interval must be, given how the run decides to stop.

use super::pairs::Estimate;
use crate::model::{Interval, Measurements, Schedule};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The adaptive schedule does not look at fewer rounds than this.
pub const MIN_ROUNDS: usize = 6;
const ERROR_RATE: f64 = 0.05;

/// Stopping at the first narrow interval favours runs whose scatter is low by luck. A lower rate pays for that, and
/// less is owed once many rounds have pinned the scatter down.
fn error_rate_stopping_on_width(rounds: usize) -> f64 {
    0.025 + 0.015 * ((rounds as f64 - 10.0) / 15.0).clamp(0.0, 1.0)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopping {
    Planned,
    OnWidth,
    OnDecision,
}

#[derive(Debug, Clone, Copy)]
pub struct Confidence {
    pub stopping: Stopping,
    /// The results that share the one error rate.
    pub comparisons: usize,
}

/// A ratio's logarithm as a change in percent.
pub fn percent(log_ratio: f64) -> f64 {
    log_ratio.exp_m1() * 100.0
}

impl Confidence {
    pub fn of(measurements: &Measurements) -> Confidence {
        let plan = &measurements.plan;
        let stopping = match (plan.spec.schedule, plan.spec.fail_if_slower_pct) {
            (Schedule::Fixed { .. }, _) => Stopping::Planned,
            (Schedule::Adaptive { .. }, None) => Stopping::OnWidth,
            (Schedule::Adaptive { .. }, Some(_)) => Stopping::OnDecision,
        };
        let comparisons = measurements.metrics.len() * plan.candidates().count() * plan.cells.len();
        Confidence {
            stopping,
            comparisons,
        }
    }

    pub fn interval(&self, estimate: &Estimate) -> Option<Interval> {
        let half = self.scatter(estimate)?.max(estimate.rounding);
        let interval = Interval {
            low_pct: percent(estimate.centre - half),
            high_pct: percent(estimate.centre + half),
        };
        interval
            .high_pct
            .is_finite()
            .then(|| interval.widened_to(percent(estimate.log_ratio)))
    }

    /// Whether the printed digits, not the number of launches, set the width.
    pub fn is_limited_by_digits(&self, estimate: &Estimate) -> bool {
        self.scatter(estimate)
            .is_some_and(|half| half <= estimate.rounding)
    }

    /// About how many rounds in all would bring half the width down to `half_pct`.
    pub fn rounds_for(&self, estimate: &Estimate, half_pct: f64) -> Option<usize> {
        let per_round = estimate.std_error? * (estimate.rounds as f64).sqrt();
        let wanted = half_pct / 100.0 / estimate.log_ratio.exp().min(2.0);
        if estimate.rounding > wanted {
            return None;
        }
        let mut rounds = estimate.rounds;
        while rounds < 100_000_000 {
            if self.multiplier(rounds, rounds - 1) * per_round / (rounds as f64).sqrt() <= wanted {
                return Some(rounds);
            }
            rounds += 1 + rounds / 8;
        }
        None
    }

    fn scatter(&self, estimate: &Estimate) -> Option<f64> {
        Some(self.multiplier(estimate.rounds, estimate.freedom) * estimate.std_error?)
            .filter(|half| half.is_finite())
    }

    fn multiplier(&self, rounds: usize, freedom: usize) -> f64 {
        let shared = |rate: f64| rate / self.comparisons.max(1) as f64;
        match self.stopping {
            Stopping::Planned => two_sided_t(shared(ERROR_RATE), freedom),
            Stopping::OnDecision if rounds >= MIN_ROUNDS => anytime_t(shared(ERROR_RATE), rounds),
            _ => two_sided_t(shared(error_rate_stopping_on_width(rounds)), freedom),
        }
    }
}

pub(super) fn two_sided_t(error_rate: f64, freedom: usize) -> f64 {
    // Past 1,000 the quantile no longer moves, and finding it gets slow.
    let t = StudentsT::new(0.0, 1.0, freedom.clamp(1, 1000) as f64).expect("positive parameters");
    t.inverse_cdf(1.0 - error_rate / 2.0)
}

/// The t-test's mixture martingale, with a standard normal prior on the effect size, solved for the t at which it
/// reaches 1 / `error_rate`. By Ville's inequality such intervals hold at every look at once.
fn anytime_t(error_rate: f64, rounds: usize) -> f64 {
    let n = rounds as f64;
    let root = (error_rate.powi(2) / (n + 1.0)).powf(1.0 / n);
    ((n - 1.0) * (n + 1.0) * (1.0 - root) / (root * (n + 1.0) - 1.0).max(0.0)).sqrt()
}

#[cfg(test)]
mod tests {
    #[test]
    fn quantiles_match_the_tables() {
        for (freedom, quantile) in [(2, 4.303), (5, 2.571), (30, 2.042), (100_000, 1.962)] {
            assert!(
                (super::two_sided_t(0.05, freedom) - quantile).abs() < 0.001,
                "{freedom}"
            );
        }
    }
}
