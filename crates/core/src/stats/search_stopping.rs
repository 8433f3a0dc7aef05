//! The stopping rules for the comparisons within a bisection or a history. A search makes many
//! comparisons, so each stops as soon as it has answered its question, often before it reaches a
//! normal run's precision.

use super::estimate::RatioEstimate;
use super::interval::IntervalMethod;
use crate::model::Plan;

/// A change is known well enough once the interval's half-width is at most this fraction of it.
const RELATIVE_PRECISION: f64 = 0.25;
/// A pair of commits that seems unchanged is measured until its half-width is at most this fraction
/// of the largest change in the same comparison.
const SHARE_OF_LARGEST: f64 = 0.1;
/// A pair seems unchanged if its estimate is within the margin, or within this fraction of its
/// half-width. Where launches are noisy, few estimates of an unchanged pair are within the margin.
const UNCHANGED_HALF_WIDTHS: f64 = 0.5;
/// The log likelihood ratio at which the sequential test decides: odds of 200 to 1.
const DECISIVE_LOG_ODDS: f64 = 5.3;
/// If both halves of a range hold part of a change, the half with more is chosen once the standard
/// error is at most this fraction of the change.
const SPLIT_STD_ERROR_SHARE: f64 = 0.125;
const MIN_ROUNDS_FOR_SPLIT: usize = 3;

/// Whether the change between two commits has the run's own precision, whatever its size.
pub fn has_full_precision(plan: &Plan, estimate: &RatioEstimate) -> bool {
    let method = IntervalMethod::for_commit_deltas(plan).for_an_early_stop();
    method.interval(estimate).is_some_and(|interval| {
        interval.precision_pct() <= plan.precision_pct || method.is_limited_by_digits(estimate)
    })
}

/// Whether the change between two commits has been measured precisely enough for a search.
/// `largest` is the largest absolute log ratio between any neighbouring sides of the same
/// comparison.
pub fn is_precise_enough(plan: &Plan, estimate: &RatioEstimate, largest: f64) -> bool {
    let method = IntervalMethod::for_commit_deltas(plan).for_an_early_stop();
    let Some(interval) = method.interval(estimate) else {
        return false;
    };
    if has_full_precision(plan, estimate) {
        return true;
    }
    if plan.spec.schedule.precision_pct().is_some() {
        return false;
    }
    let [low, high] = [interval.low_pct, interval.high_pct].map(|pct| (pct / 100.0).ln_1p());
    let half_width = (high - low) / 2.0;
    if seems_changed(plan, estimate, half_width) {
        return half_width <= half_width_for_a_change(estimate);
    }
    interval.high_pct.max(-interval.low_pct) <= plan.margin_pct
        || (half_width <= SHARE_OF_LARGEST * largest
            && estimate.rounds >= super::min_rounds(plan.order()))
}

/// Forecasts the total rounds after which `is_precise_enough` holds, if the estimate and the noise stay
/// as they are.
pub fn rounds_needed(plan: &Plan, estimate: &RatioEstimate, largest: f64) -> Option<usize> {
    let if_unchanged =
        (SHARE_OF_LARGEST * largest).max(plan.margin_pct / 100.0 - estimate.log_ratio.abs());
    let wanted = match plan.spec.schedule.precision_pct() {
        Some(_) => 0.0,
        None if seems_changed(plan, estimate, if_unchanged) => half_width_for_a_change(estimate),
        None => if_unchanged,
    };
    IntervalMethod::for_commit_deltas(plan)
        .rounds_for(estimate, wanted.max(plan.precision_pct / 100.0))
}

fn seems_changed(plan: &Plan, estimate: &RatioEstimate, half_width: f64) -> bool {
    estimate.difference_pct(estimate.log_ratio).abs() > plan.margin_pct
        && estimate.log_ratio.abs() > UNCHANGED_HALF_WIDTHS * half_width
}

/// This is capped for large gains, whose intervals are wide in percentage points, the scale on which
/// they are judged.
fn half_width_for_a_change(estimate: &RatioEstimate) -> f64 {
    RELATIVE_PRECISION * estimate.log_ratio.abs().min(1.0)
}

/// Whether a bisection can tell which half of a range holds `change`. This is Wald's sequential
/// probability ratio test between a log ratio of 0 and one of `change`.
///
/// An estimate that fits neither hypothesis may come from an outlier, so its distance from the
/// nearer one is added to the noise. A wrong answer costs only time, because the suspect commit is
/// measured again afterwards.
pub fn can_choose_half(estimate: &RatioEstimate, change: f64, known_variance: f64) -> bool {
    let (rounds, observed) = (estimate.rounds as f64, estimate.log_ratio);
    let variance = known_variance.max(estimate.round_variance());
    let misfit = observed.abs().min((observed - change).abs());
    let evidence = rounds * (change * (observed - change / 2.0)).abs();
    evidence >= DECISIVE_LOG_ODDS * (variance + misfit * misfit)
        || (estimate.rounds >= MIN_ROUNDS_FOR_SPLIT
            && variance / rounds <= (SPLIT_STD_ERROR_SHARE * change).powi(2))
}
