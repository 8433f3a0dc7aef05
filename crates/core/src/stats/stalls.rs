//! Tests whether one side stalls more than the other. A launch's value is the median of its
//! readings, which ignores brief stalls, so a side could lose throughput without its value
//! changing.

use super::estimate::{Estimate, percent};
use crate::model::Plan;

/// In a steady program, the mean and the median of the readings differ by less than this.
const TOLERANCE_PCT: f64 = 1.0;
const ERROR_RATE: f64 = 0.01;

/// The strength of the evidence that the two sides lose different amounts of work to stalls, which
/// the medians of their readings hide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HiddenWork {
    Negligible,
    /// The difference is large enough to matter, but not statistically significant.
    Suspected,
    /// The difference is statistically significant.
    Shown,
}

impl HiddenWork {
    /// Weighs the evidence. `mean_to_median` compares the sides' ratios of mean reading to median
    /// reading, and `medians` compares their medians.
    pub fn judge(mean_to_median: &Estimate, medians: &Estimate, plan: &Plan) -> HiddenWork {
        let size_pct = percent(mean_to_median.log_ratio).abs();
        let threshold_pct = plan.spec.fail_if_slower_pct.unwrap_or(f64::INFINITY);
        let matters_pct =
            (plan.margin_pct.min(threshold_pct)).max(percent(medians.log_ratio).abs() / 10.0);
        if size_pct <= TOLERANCE_PCT {
            HiddenWork::Negligible
        } else if mean_to_median.excludes(0.0, ERROR_RATE) {
            HiddenWork::Shown
        } else if size_pct > matters_pct {
            HiddenWork::Suspected
        } else {
            HiddenWork::Negligible
        }
    }
}
