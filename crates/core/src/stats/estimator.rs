//! Estimates the ratio of one candidate to the baseline, in constant time per launch. It chooses
//! the estimator that suits the order of launches, and adds the minimum variance that rounding and
//! counting noise imply.

use super::alternating::AlternatingEstimator;
use super::estimate::{FEW_ROUNDS, FittedDifference, Observation, RatioEstimate};
use super::moments::RunningMoments;
use super::shuffled::ShuffledEstimator;
use crate::model::{Plan, SideOrder};

/// The difference between two rounding errors is within this fraction of the last printed digit 95%
/// of the time.
const ROUNDING_BOUND: f64 = 0.776;

/// The estimator that suits the order in which the sides are launched.
#[derive(Debug, Clone)]
enum EstimatorByOrder {
    Alternating(AlternatingEstimator),
    Shuffled(ShuffledEstimator),
}

/// Accumulates the launches of the baseline and one candidate, and estimates the ratio of their
/// values.
#[derive(Debug, Clone)]
pub struct RatioEstimator {
    inner: EstimatorByOrder,
    /// Whether a run of few rounds gets pooled degrees of freedom, which assumes equal variances.
    /// Old records that store no launch order were judged that way, and must keep their verdicts.
    pools_variances_in_short_runs: bool,
    resolution: RunningMoments,
    counting_variance: RunningMoments,
}

impl RatioEstimator {
    pub fn new(plan: &Plan) -> RatioEstimator {
        RatioEstimator {
            inner: match plan.order() {
                SideOrder::Alternate => {
                    EstimatorByOrder::Alternating(AlternatingEstimator::default())
                }
                SideOrder::Shuffled => EstimatorByOrder::Shuffled(ShuffledEstimator::default()),
            },
            pools_variances_in_short_runs: plan.ordering.is_none(),
            resolution: RunningMoments::default(),
            counting_variance: RunningMoments::default(),
        }
    }

    /// Estimates the ratio from the observations of the baseline and one candidate, given in launch
    /// order.
    pub fn estimate_of(
        plan: &Plan,
        observations: impl IntoIterator<Item = Observation>,
    ) -> Option<RatioEstimate> {
        let mut estimator = RatioEstimator::new(plan);
        observations
            .into_iter()
            .for_each(|observation| estimator.push(observation));
        estimator.estimate()
    }

    pub fn push(&mut self, observation: Observation) {
        match &mut self.inner {
            EstimatorByOrder::Alternating(estimator) => estimator.push(observation),
            EstimatorByOrder::Shuffled(estimator) => estimator.push(observation),
        }
        self.resolution.push(observation.resolution);
        self.counting_variance.push(observation.counting_variance);
    }

    pub fn estimate(&self) -> Option<RatioEstimate> {
        let mut estimate = match &self.inner {
            EstimatorByOrder::Alternating(estimator) => estimator.estimate(),
            EstimatorByOrder::Shuffled(estimator) => estimator.estimate(),
        }?;
        let Some(fit) = &mut estimate.fit else {
            return Some(estimate);
        };
        let rounding_variance = self.resolution.mean.powi(2) / 12.0;
        if fit.launch_variance < rounding_variance {
            // Launches that all print the same digits share one rounding error, which does not
            // average out.
            estimate.rounding_bound = ROUNDING_BOUND * self.resolution.mean;
        }
        let mut min_variance_fit = FittedDifference {
            launch_variance: rounding_variance + self.counting_variance.mean,
            ..*fit
        };
        if estimate.rounds < FEW_ROUNDS {
            // Both sides have this minimum variance, so both contribute degrees of freedom.
            min_variance_fit.degrees_of_freedom = self.resolution.count - 2;
            if self.pools_variances_in_short_runs {
                fit.degrees_of_freedom = min_variance_fit.degrees_of_freedom;
            }
        }
        estimate.min_variance_fit = Some(min_variance_fit);
        Some(estimate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{OrderAndSeed, Round, SideId};

    /// Estimates from noise-free log values: B is 0.1 higher than A, every launch adds `slope` of
    /// drift, and a launch after B is higher by `carry_over`.
    fn estimate(order: SideOrder, sides: &str, slope: f64, carry_over: f64) -> RatioEstimate {
        let plan = Plan {
            ordering: Some(OrderAndSeed { order, seed: 0 }),
            ..Plan::default()
        };
        let sides: Vec<usize> = sides.bytes().map(|side| (side - b'A').into()).collect();
        let observations = (1..sides.len()).map(|launch_index| Observation {
            side: SideId(sides[launch_index]),
            round: Round(launch_index.div_ceil(2)),
            launch_index,
            previous_side: Some(SideId(sides[launch_index - 1])),
            log_value: 0.1 * sides[launch_index] as f64
                + slope * launch_index as f64
                + carry_over * sides[launch_index - 1] as f64,
            ..Observation::default()
        });
        RatioEstimator::estimate_of(&plan, observations).unwrap()
    }

    #[test]
    fn steady_drift_cancels_in_either_order() {
        for (order, sides) in [
            (SideOrder::Alternate, "BABABABABABAB"),
            (SideOrder::Shuffled, "BABBA"),
            (SideOrder::Shuffled, "BABBAABABABBAAB"),
        ] {
            let estimate = estimate(order, sides, -0.02, 0.0);
            assert_eq!(estimate.rounds, sides.len() / 2);
            assert!((estimate.log_ratio - 0.1).abs() < 1e-12, "{estimate:?}");
            assert_eq!(estimate.carry_over, None);
        }
    }

    #[test]
    fn carry_over_is_detected_and_removed() {
        let estimate = estimate(
            SideOrder::Shuffled,
            "BABBAABABABBABAABBAABABBAABBAABAB",
            0.003,
            -0.01,
        );
        assert!((estimate.log_ratio - 0.1).abs() < 1e-12, "{estimate:?}");
        assert!((estimate.carry_over.unwrap() + 0.01).abs() < 1e-12);
    }
}
