//! Whether the medians of the sides' readings hide unequal shares of lost work.

use super::estimate::{Estimate, percent};
use crate::model::Plan;

/// Steady programs' means and medians differ by less.
const TOLERANCE_PCT: f64 = 1.0;
const ERROR_RATE: f64 = 0.01;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HiddenWork {
    Negligible,
    /// Enough to matter, and it may be chance.
    Suspected,
    Shown,
}

impl HiddenWork {
    /// `hidden` compares the sides' ratios of mean to median, and `figure` their medians.
    pub fn judge(hidden: &Estimate, figure: &Estimate, plan: &Plan) -> HiddenWork {
        let size_pct = percent(hidden.log_ratio).abs();
        let threshold_pct = plan.spec.fail_if_slower_pct.unwrap_or(f64::INFINITY);
        let matters_pct =
            (plan.margin_pct.min(threshold_pct)).max(percent(figure.log_ratio).abs() / 10.0);
        if size_pct <= TOLERANCE_PCT {
            HiddenWork::Negligible
        } else if hidden.excludes(0.0, ERROR_RATE) {
            HiddenWork::Shown
        } else if size_pct > matters_pct {
            HiddenWork::Suspected
        } else {
            HiddenWork::Negligible
        }
    }
}
