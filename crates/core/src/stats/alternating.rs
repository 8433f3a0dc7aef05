//! Estimates a candidate's change when the sides run in the fixed order A B A B. Each launch of the
//! candidate is compared with the baseline's launches before and after it, which cancels linear
//! drift.

use super::estimate::{FEW_ROUNDS, FittedDifference, Observation, RatioEstimate};
use super::moments::RunningMoments;

/// Running statistics of the candidate's launches against their neighbouring baseline launches,
/// either all the preceding ones or all the following ones.
#[derive(Debug, Clone, Copy, Default)]
struct NeighbourDifferences {
    /// The candidate's log value minus the baseline's.
    log_difference: RunningMoments,
    /// How many launches apart the two ran.
    launches_apart: RunningMoments,
}

impl NeighbourDifferences {
    fn push(&mut self, baseline: Observation, candidate: Observation) {
        self.log_difference
            .push(candidate.log_value - baseline.log_value);
        self.launches_apart
            .push(candidate.launch_index.abs_diff(baseline.launch_index) as f64);
    }
}

/// Estimates ln(B/A) incrementally from launches in the order A B A B. It compares each launch of B
/// with the launches of A before and after it.
#[derive(Debug, Clone, Default)]
pub struct AlternatingEstimator {
    against_previous_baseline: NeighbourDifferences,
    against_next_baseline: NeighbourDifferences,
    baselines: RunningMoments,
    candidates: RunningMoments,
    /// The latest launch that is still waiting for the other side's next launch.
    pending: Option<Observation>,
}

impl AlternatingEstimator {
    pub fn push(&mut self, observation: Observation) {
        let neighbour = self
            .pending
            .filter(|pending| pending.side != observation.side);
        if observation.side.is_candidate() {
            self.candidates.push(observation.log_value);
            if let Some(baseline) = neighbour {
                self.against_previous_baseline.push(baseline, observation);
                self.pending = Some(observation);
            }
        } else {
            self.baselines.push(observation.log_value);
            if let Some(candidate) = neighbour {
                self.against_next_baseline.push(observation, candidate);
            }
            self.pending = Some(observation);
        }
    }

    pub fn estimate(&self) -> Option<RatioEstimate> {
        let (before, after) = (
            &self.against_previous_baseline.log_difference,
            &self.against_next_baseline.log_difference,
        );
        let rounds = before.count;
        // Weighting the two neighbours by nearness interpolates A's value at the candidate's time.
        let share_after = match after.count {
            0 => 0.0,
            _ => {
                self.against_previous_baseline.launches_apart.mean
                    / (self.against_previous_baseline.launches_apart.mean
                        + self.against_next_baseline.launches_apart.mean)
            }
        };
        let log_ratio = (1.0 - share_after) * before.mean + share_after * after.mean;
        let (a, b) = (&self.baselines, &self.candidates);
        let fit = match rounds {
            0 => return None,
            1 => None,
            2..FEW_ROUNDS => Some(FittedDifference {
                centre: b.mean - a.mean,
                launch_variance: a.pooled_variance(b),
                variance_factor: 1.0 / a.count as f64 + 1.0 / b.count as f64,
                // These degrees of freedom are conservative, because one side may have all of the
                // variance.
                degrees_of_freedom: rounds - 1,
            }),
            _ => Some(FittedDifference {
                centre: log_ratio,
                launch_variance: before.pooled_variance(after) / 2.0,
                variance_factor: squared_weights(rounds, after.count, share_after),
                degrees_of_freedom: rounds - 1,
            }),
        };
        Some(RatioEstimate {
            rounds,
            log_ratio,
            fit,
            ..RatioEstimate::default()
        })
    }
}

/// Returns the sum of the squares of the launches' weights in the estimate, which is the estimate's
/// variance relative to one launch's. An inner launch appears in two differences, and the first and
/// the last in only one.
fn squared_weights(before: usize, after: usize, share_after: f64) -> f64 {
    let (weight_before, weight_after) = (
        (1.0 - share_after) / before as f64,
        share_after / after as f64,
    );
    let weight_of_last = if after == before {
        weight_after
    } else {
        weight_before
    };
    (before + after - 1) as f64 * (weight_before + weight_after).powi(2)
        + weight_before.powi(2)
        + weight_of_last.powi(2)
}
