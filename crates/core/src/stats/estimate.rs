//! The input and output types of the estimators that compare a candidate with the baseline. The
//! estimators work on logarithms, so that a ratio becomes a difference and noise is relative to the
//! value.

use super::interval::ERROR_RATE;
use super::quantile::two_sided_t;
use crate::model::{Launch, Round, Sample, SideId};

/// With fewer rounds than this, the variance is too uncertain for the full model, and the
/// estimators use a simpler one.
pub const FEW_ROUNDS: usize = 4;

/// Replaces a count of 0, which has no logarithm, where only the direction of a change matters.
const ZERO_SUBSTITUTE: f64 = 1e-6;

/// Real launches vary by more than this, which is a standard deviation of 0.001%.
const MIN_CREDIBLE_VARIANCE: f64 = 1e-10;

/// The smallest change, on the log scale, that two or three rounds are trusted to show.
const MIN_CHANGE_IN_FEW_ROUNDS: f64 = 0.1;

pub fn log_allowing_zero(value: f64) -> f64 {
    if value == 0.0 { ZERO_SUBSTITUTE } else { value }.ln()
}

/// One launch's value of one metric on the log scale, with the context that the estimators need.
#[derive(Debug, Clone, Copy, Default)]
pub struct Observation {
    pub side: SideId,
    pub round: Round,
    /// The launch's index among all of the run's launches.
    pub launch_index: usize,
    /// The side that ran just before this launch.
    pub previous_side: Option<SideId>,
    /// The natural logarithm of the value. For an estimate on the linear scale, it is instead the
    /// value in multiples of the baseline's.
    pub log_value: f64,
    /// One unit of the last printed digit, as a fraction of the value.
    pub resolution: f64,
    /// The relative Poisson variance of a value that was counted from random events, or else 0.
    pub counting_variance: f64,
}

impl Observation {
    /// Creates the observation for `sample`, which belongs to the launch at index `position`.
    pub fn new(launches: &[Launch], launch_index: usize, sample: &Sample) -> Observation {
        Observation {
            side: launches[launch_index].side,
            round: launches[launch_index].round,
            launch_index,
            previous_side: launches[..launch_index].last().map(|launch| launch.side),
            log_value: log_allowing_zero(sample.value),
            resolution: sample.step,
            counting_variance: sample
                .events
                .map_or(0.0, |events| 1.0 / events.max(1) as f64),
        }
    }

    /// Returns this observation with its sides relabelled, so that `baseline` and A swap ids.
    pub fn with_baseline(self, baseline: SideId) -> Observation {
        Observation {
            side: self.side.with_baseline(baseline),
            previous_side: self.previous_side.map(|side| side.with_baseline(baseline)),
            ..self
        }
    }

    /// Returns this observation with another value, which has no rounding or counting error.
    pub fn with_exact_value(self, log_value: f64) -> Observation {
        Observation {
            log_value,
            resolution: 0.0,
            counting_variance: 0.0,
            ..self
        }
    }
}

/// An estimated difference on the log scale, with the variance and degrees of freedom needed for a
/// t interval.
#[derive(Debug, Clone, Copy)]
pub struct FittedDifference {
    /// The point estimate.
    pub centre: f64,
    /// The residual variance of a single launch.
    pub launch_variance: f64,
    /// The variance of the point estimate, as a multiple of a single launch's variance.
    pub variance_factor: f64,
    pub degrees_of_freedom: usize,
}

impl FittedDifference {
    pub fn std_error(&self) -> f64 {
        (self.launch_variance * self.variance_factor).sqrt()
    }

    /// Whether a two-sided t-test at the significance level `error_rate` rejects `null_value` as
    /// the true difference.
    pub fn excludes(&self, null_value: f64, error_rate: f64) -> bool {
        (self.centre - null_value).abs()
            > two_sided_t(error_rate, self.degrees_of_freedom) * self.std_error()
    }
}

/// The estimated ratio of a candidate to the baseline on one metric, with what is needed to compute
/// its confidence interval.
#[derive(Debug, Clone, Copy, Default)]
pub struct RatioEstimate {
    pub rounds: usize,
    /// The estimate of ln(B/A), corrected for linear drift. If `is_on_linear_scale` is set, it is
    /// the relative difference instead.
    pub log_ratio: f64,
    /// The fit from the observed variance, or `None` if a side has only one launch.
    pub(super) fit: Option<FittedDifference>,
    /// A copy of `fit` with the smallest variance that rounding and counting noise allow. It sets
    /// the interval's minimum width.
    pub(super) min_variance_fit: Option<FittedDifference>,
    /// The fit adjusted for a carry-over effect that is suspected but not established. The interval
    /// must cover it too.
    pub(super) suspected_carry_over_fit: Option<FittedDifference>,
    /// The fit with no correction for drift. It is set from `FEW_ROUNDS` shuffled rounds on.
    pub(super) fit_without_drift: Option<FittedDifference>,
    /// The error that rounding may cause, which more launches cannot reduce.
    pub(super) rounding_bound: f64,
    /// How much higher a launch's log value is after the candidate than after the baseline. It is
    /// set only if that effect was significant, and has been removed from the estimate.
    pub carry_over: Option<f64>,
    /// Whether the estimate is on a linear scale, in multiples of the baseline's value. That scale
    /// is used when a count is 0, which has no logarithm.
    pub is_on_linear_scale: bool,
}

impl RatioEstimate {
    /// Converts a difference on this estimate's scale, logarithmic or linear, to a change in
    /// percent.
    pub fn difference_pct(&self, difference: f64) -> f64 {
        if self.is_on_linear_scale {
            (100.0 * difference).max(-100.0)
        } else {
            log_ratio_to_pct(difference)
        }
    }

    /// Returns the variance of a single round's difference, or 0 if there is only one round.
    pub fn round_variance(&self) -> f64 {
        let fits = [self.fit, self.min_variance_fit].into_iter().flatten();
        fits.map(|fit| 2.0 * fit.launch_variance)
            .fold(0.0, f64::max)
    }

    /// Whether the rounds so far may agree only by luck. If launches land on one of two levels, as with a
    /// coarse clock, two rounds show the same gap one time in eight. In four rounds, the correction
    /// for drift removes all the scatter about half as often.
    pub fn may_be_steady_by_luck(&self) -> bool {
        let Some(fit) = self.fit else { return false };
        if self.rounds < FEW_ROUNDS {
            return fit.launch_variance < MIN_CREDIBLE_VARIANCE
                || self.log_ratio.abs() < MIN_CHANGE_IN_FEW_ROUNDS;
        }
        let shows_a_change = |it: FittedDifference| it.excludes(0.0, ERROR_RATE);
        shows_a_change(fit) && self.fit_without_drift.is_some_and(|it| !shows_a_change(it))
    }

    pub(super) fn excludes(&self, null_value: f64, error_rate: f64) -> bool {
        self.fit
            .is_some_and(|fit| fit.excludes(null_value, error_rate))
    }
}

/// Converts the logarithm of a ratio to a change in percent.
pub fn log_ratio_to_pct(log_ratio: f64) -> f64 {
    log_ratio.exp_m1() * 100.0
}
