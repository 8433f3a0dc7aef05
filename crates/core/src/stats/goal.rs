//! The precision at which the adaptive schedule stops measuring. It stops on the interval's width
//! and not on significance, because stopping as soon as an interval excludes zero would inflate the
//! false positive rate.

use super::estimate::Estimate;
use crate::model::{Interval, Plan};

/// A change is known well enough once the interval's half-width is at most this fraction of it.
const DECIDED: f64 = 0.1;

/// How narrow a confidence interval must be before the adaptive schedule stops measuring.
#[derive(Debug, Clone, Copy)]
pub struct Goal {
    precision_pct: f64,
    /// Whether an interval that is narrow relative to the change is also enough. It is, unless the
    /// user asked for a precision.
    settles_for_a_decision: bool,
}

impl Goal {
    pub fn of(plan: &Plan) -> Goal {
        Goal {
            precision_pct: plan.precision_pct,
            settles_for_a_decision: plan.spec.schedule.precision_pct().is_none(),
        }
    }

    pub fn is_met(&self, estimate: &Estimate, interval: Option<Interval>) -> bool {
        interval.is_some_and(|interval| {
            let [low, high] = [interval.low_pct, interval.high_pct].map(|pct| pct / 100.0);
            // Both scales must agree. In percentage points a loss near 100% would always look
            // precise, and on the log scale a large gain would.
            let is_relatively_precise = (high - low) / 2.0
                <= DECIDED * estimate.log_ratio.exp_m1().abs()
                && (high.ln_1p() - low.ln_1p()) / 2.0 <= DECIDED * estimate.log_ratio.abs();
            interval.precision_pct() <= self.precision_pct
                || (self.settles_for_a_decision && is_relatively_precise)
        })
    }

    /// Returns the approximate half-width, on the log scale, that would meet this goal.
    pub fn half_width(&self, estimate: &Estimate) -> f64 {
        let change = estimate.log_ratio;
        let precise = self.precision_pct / 100.0 / change.exp().min(2.0);
        if !self.settles_for_a_decision {
            return precise;
        }
        precise.max(DECIDED * change.abs().min((-change).exp_m1().abs()))
    }
}
