//! When a comparison within a search has answered its question.

use super::estimate::Estimate;
use super::interval::Confidence;
use crate::model::Plan;

/// A change is known once half its interval is this share of it.
const KNOWN: f64 = 0.25;
/// Beside a large change, a link that seems level is watched down to this share of that.
const BESIDE_THE_LARGEST: f64 = 0.1;
/// The logarithm of odds of 200 to 1.
const DECISIVE: f64 = 5.3;
/// Where both halves hold some of a change, the larger is taken once its error is this share of it.
const SPLIT: f64 = 0.125;
const ROUNDS_BEFORE_A_SPLIT: usize = 3;

/// `largest` is the size of the largest link in the same rounds.
pub fn is_settled(plan: &Plan, link: &Estimate, largest: f64) -> bool {
    let confidence = Confidence::of_links(plan);
    let Some(interval) = confidence.interval(link) else {
        return false;
    };
    if interval.precision_pct() <= plan.precision_pct || confidence.is_limited_by_digits(link) {
        return true;
    }
    if plan.spec.schedule.precision_pct().is_some() {
        return false;
    }
    let [low, high] = [interval.low_pct, interval.high_pct].map(|pct| (pct / 100.0).ln_1p());
    let leeway = (high - low) / 2.0;
    if link.percent(link.log_ratio).abs() > plan.margin_pct {
        // A large gain is wide in points, which is how it will be judged.
        return leeway <= KNOWN * link.log_ratio.abs().min(1.0);
    }
    interval.high_pct.max(-interval.low_pct) <= plan.margin_pct
        || leeway <= BESIDE_THE_LARGEST * largest
}

/// Wald's test between none of `change` and all of it. A figure that fits neither may be an odd
/// launch, so its misfit counts as scatter. A wrong answer costs only time: a survey follows.
pub fn is_a_half_chosen(link: &Estimate, change: f64, known_variance: f64) -> bool {
    let (rounds, seen) = (link.rounds as f64, link.log_ratio);
    let variance = known_variance.max(link.round_variance());
    let misfit = seen.abs().min((seen - change).abs());
    let evidence = rounds * (change * (seen - change / 2.0)).abs();
    evidence >= DECISIVE * (variance + misfit * misfit)
        || (link.rounds >= ROUNDS_BEFORE_A_SPLIT && variance / rounds <= (SPLIT * change).powi(2))
}
