//! The precision at which the adaptive schedule stops measuring. It stops on the interval's width
//! and not on significance, because stopping as soon as an interval excludes zero would inflate the
//! false positive rate.

use super::estimate::RatioEstimate;
use crate::model::{Interval, Plan};

/// A change is known well enough once the interval's half-width is at most this fraction of it.
const RELATIVE_PRECISION: f64 = 0.1;

/// How narrow a confidence interval must be before the adaptive schedule stops measuring.
#[derive(Debug, Clone, Copy)]
pub struct PrecisionGoal {
    precision_pct: f64,
    /// Whether an interval that is narrow relative to the change is also enough. It is, unless the
    /// user asked for a precision.
    accepts_relative_precision: bool,
}

impl PrecisionGoal {
    pub fn of(plan: &Plan) -> PrecisionGoal {
        PrecisionGoal {
            precision_pct: plan.precision_pct,
            accepts_relative_precision: plan.spec.schedule.precision_pct().is_none(),
        }
    }

    pub fn is_met(&self, estimate: &RatioEstimate, interval: Option<Interval>) -> bool {
        interval.is_some_and(|it| it.precision_pct() <= self.precision_pct)
            || (self.accepts_relative_precision
                && PrecisionGoal::is_relatively_precise(estimate, interval))
    }

    /// Whether the interval is narrow beside the change.
    pub fn is_relatively_precise(estimate: &RatioEstimate, interval: Option<Interval>) -> bool {
        interval.is_some_and(|interval| {
            let [low, high] = [interval.low_pct, interval.high_pct].map(|pct| pct / 100.0);
            // Both scales must agree. In percentage points a loss near 100% would always look
            // precise, and on the log scale a large gain would.
            (high - low) / 2.0 <= RELATIVE_PRECISION * estimate.log_ratio.exp_m1().abs()
                && (high.ln_1p() - low.ln_1p()) / 2.0
                    <= RELATIVE_PRECISION * estimate.log_ratio.abs()
        })
    }

    /// Returns the precision that would meet this goal, as a report gives it.
    pub fn in_percent(&self, estimate: &RatioEstimate) -> f64 {
        let pct = 100.0 * self.half_width(estimate) * estimate.log_ratio.exp().min(2.0);
        self.precision_pct.max((100.0 * pct).floor() / 100.0)
    }

    /// Returns the approximate half-width, on the log scale, that would meet this goal.
    pub fn half_width(&self, estimate: &RatioEstimate) -> f64 {
        let change = estimate.log_ratio;
        let absolute_goal = self.precision_pct / 100.0 / change.exp().min(2.0);
        if !self.accepts_relative_precision {
            return absolute_goal;
        }
        absolute_goal.max(RELATIVE_PRECISION * change.abs().min((-change).exp_m1().abs()))
    }
}
