//! How narrow an interval the adaptive schedule aims at.

use super::estimate::Estimate;
use crate::model::{Interval, Plan};

/// A difference is decided when half the interval is this share of it.
const DECIDED: f64 = 0.1;

#[derive(Debug, Clone, Copy)]
pub struct Goal {
    precision_pct: f64,
    /// The user did not ask for that precision.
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
            // In points a loss near 100% would always look decided, and in logarithms a large gain.
            let is_decided = (high - low) / 2.0 <= DECIDED * estimate.log_ratio.exp_m1().abs()
                && (high.ln_1p() - low.ln_1p()) / 2.0 <= DECIDED * estimate.log_ratio.abs();
            interval.precision_pct() <= self.precision_pct
                || (self.settles_for_a_decision && is_decided)
        })
    }

    /// About the half width, in logarithms, that would meet it.
    pub fn half_width(&self, estimate: &Estimate) -> f64 {
        let change = estimate.log_ratio;
        let precise = self.precision_pct / 100.0 / change.exp().min(2.0);
        if !self.settles_for_a_decision {
            return precise;
        }
        precise.max(DECIDED * change.abs().min((-change).exp_m1().abs()))
    }
}
