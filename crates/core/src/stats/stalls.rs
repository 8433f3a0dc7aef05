//! Tests whether one side stalls more than the other. A launch's value is the median of its
//! readings, which ignores brief stalls, so a side could lose throughput without its value
//! changing.

use super::estimate::{RatioEstimate, log_ratio_to_pct};
use crate::model::Plan;

/// In a steady program, the mean and the median of the readings differ by less than this.
const TOLERANCE_PCT: f64 = 1.0;
/// The significance level at which a difference in stalls counts as established.
const ERROR_RATE: f64 = 0.01;

/// The strength of the evidence that the two sides lose different amounts of work to stalls, which
/// the medians of their readings hide.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnevenStallEvidence {
    Negligible,
    /// The difference is large enough to matter, but not statistically significant.
    Suspected,
    /// The difference is statistically significant.
    Significant,
}

impl UnevenStallEvidence {
    /// Weighs the evidence. `mean_to_median` compares the sides' ratios of mean reading to median
    /// reading, and `medians` compares their medians.
    pub fn judge(
        mean_to_median: &RatioEstimate,
        medians: &RatioEstimate,
        plan: &Plan,
    ) -> UnevenStallEvidence {
        let size_pct = log_ratio_to_pct(mean_to_median.log_ratio).abs();
        let threshold_pct = plan.spec.gate().map_or(f64::INFINITY, |it| it.max_loss_pct);
        let relevant_pct = plan
            .margin_pct
            .min(threshold_pct)
            .max(log_ratio_to_pct(medians.log_ratio).abs() / 10.0);
        if size_pct <= TOLERANCE_PCT {
            UnevenStallEvidence::Negligible
        } else if mean_to_median.excludes(0.0, ERROR_RATE) {
            UnevenStallEvidence::Significant
        } else if size_pct > relevant_pct {
            UnevenStallEvidence::Suspected
        } else {
            UnevenStallEvidence::Negligible
        }
    }
}
