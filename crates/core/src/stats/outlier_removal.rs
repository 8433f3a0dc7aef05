//! Estimates a change with the outlier launches left out. Rare slow launches can keep an interval
//! wide for a very long time. They are left out only if both sides have them alike, since otherwise
//! they are a real difference.

use super::descriptive::{median, outliers};
use super::estimate::{Observation, RatioEstimate};
use super::estimator::RatioEstimator;
use crate::model::Plan;

/// With fewer rounds than this, one cannot tell whether one side has more outliers than the other.
pub const MIN_ROUNDS_TO_REMOVE_OUTLIERS: usize = 30;
/// The sides' outlier counts may differ by at most this many standard deviations.
const MAX_COUNT_IMBALANCE: f64 = 1.5;
/// One side's outliers may on average lie at most this many times as far from the median as the
/// other side's.
const MAX_DEVIATION_RATIO: f64 = 2.5;

/// Returns the estimate without outliers, if both sides have outliers of similar number and size.
/// `full_estimate` is the estimate from all of the `observations`. Returns `None` under a gate or
/// on the fixed schedule, which always use every launch.
pub fn estimate_without_outliers(
    plan: &Plan,
    observations: &[Observation],
    full_estimate: &RatioEstimate,
) -> Option<RatioEstimate> {
    let may_leave_out = plan.spec.gate().is_none() && !plan.spec.schedule.is_fixed();
    if !may_leave_out || full_estimate.rounds < MIN_ROUNDS_TO_REMOVE_OUTLIERS {
        return None;
    }
    let [(a_outliers, a_deviation), (b_outliers, b_deviation)] =
        [false, true].map(|is_candidate| {
            let side_observations = observations
                .iter()
                .filter(|observation| observation.side.is_candidate() == is_candidate);
            let (positions, values): (Vec<usize>, Vec<f64>) = side_observations
                .map(|it| (it.launch_index, it.log_value.exp()))
                .unzip();
            let (outliers, middle) = (outliers(&values), median(values.iter().copied()));
            let deviations = outliers
                .iter()
                .map(|index| (values[*index] / middle).ln().abs());
            let mean_deviation = deviations.sum::<f64>() / outliers.len() as f64;
            (
                Vec::from_iter(outliers.into_iter().map(|index| positions[index])),
                mean_deviation,
            )
        });
    let outlier_positions = [a_outliers, b_outliers];
    let sizes_differ =
        a_deviation.max(b_deviation) > MAX_DEVIATION_RATIO * a_deviation.min(b_deviation);
    let [a_count, b_count] = outlier_positions.each_ref().map(Vec::len);
    let counts_differ = a_count.abs_diff(b_count) as f64
        > MAX_COUNT_IMBALANCE * ((a_count + b_count) as f64).sqrt();
    if a_count == 0 || b_count == 0 || counts_differ || sizes_differ {
        return None;
    }
    let is_typical = |observation: &Observation| {
        let outliers = &outlier_positions[usize::from(observation.side.is_candidate())];
        outliers.binary_search(&observation.launch_index).is_err()
    };
    let estimate =
        RatioEstimator::estimate_of(plan, observations.iter().copied().filter(is_typical))?;
    // Even with equal counts, outliers may cost one side far more. So the estimate without them
    // must be consistent with the estimate from all launches.
    (!full_estimate.excludes(estimate.log_ratio, 0.1)).then_some(estimate)
}
