//! Estimates a candidate's change when the sides run in random order within each round. Each
//! round's ln(B/A) is regressed on how much later B ran than A, which removes linear drift. A
//! second regressor, the side that ran before each launch, detects carry-over effects such as heat.

use super::estimate::{FEW_ROUNDS, FittedDifference, Observation, RatioEstimate};
use crate::model::SideId;

/// The significance level at which carry-over is suspected. Adjusting the estimate on such weak
/// evidence would cause false positives of its own, so the interval covers both the adjusted and
/// the unadjusted estimate.
const CARRY_OVER_SUSPECTED_LEVEL: f64 = 0.1;
/// The significance level at which carry-over is established, and removed from the estimate.
const CARRY_OVER_ESTABLISHED_LEVEL: f64 = 0.001;
/// Carry-over is only suspected until this many rounds. Launches that take turns at two speeds can
/// follow a few random orders exactly by chance, which no t-test allows for.
const MIN_ROUNDS_TO_ESTABLISH_CARRY_OVER: usize = 16;
/// A sum of squares or an effect below this is only floating-point error.
const EPSILON: f64 = 1e-9;

/// The index of the regressor for how many launches later B ran than A.
const POSITION_GAP: usize = 0;
/// The index of the regressor for which sides ran just before B and A.
const PREDECESSOR: usize = 1;
/// The index of the response variable, ln(B/A).
const DIFFERENCE: usize = 2;

/// Estimates ln(B/A) incrementally from rounds in random order, by a regression that corrects for
/// drift and carry-over.
#[derive(Debug, Clone, Default)]
pub struct ShuffledEstimator {
    rounds: usize,
    means: [f64; 3],
    /// The sums of products of deviations from the means, for each pair of variables.
    products: [[f64; 3]; 3],
    /// The first of a round's two launches, until the second arrives.
    pending: Option<Observation>,
}

impl ShuffledEstimator {
    pub fn push(&mut self, observation: Observation) {
        let Some(first) = self
            .pending
            .take()
            .filter(|pending| pending.round == observation.round)
        else {
            self.pending = Some(observation);
            return;
        };
        let (a, b) = if observation.side.is_candidate() {
            (first, observation)
        } else {
            (observation, first)
        };
        let predecessor_code = |observation: Observation| match observation.previous_side {
            Some(SideId::A) => -0.5,
            Some(side) if side == b.side => 0.5,
            _ => 0.0,
        };
        let row = [
            b.launch_index as f64 - a.launch_index as f64,
            predecessor_code(b) - predecessor_code(a),
            b.log_value - a.log_value,
        ];
        self.rounds += 1;
        let from_old_means = [0, 1, 2].map(|i| row[i] - self.means[i]);
        for (i, from_old_mean) in from_old_means.into_iter().enumerate() {
            self.means[i] += from_old_mean / self.rounds as f64;
        }
        for (products, from_old_mean) in self.products.iter_mut().zip(from_old_means) {
            for (j, product) in products.iter_mut().enumerate() {
                *product += from_old_mean * (row[j] - self.means[j]);
            }
        }
    }

    pub fn estimate(&self) -> Option<RatioEstimate> {
        if self.rounds == 0 {
            return None;
        }
        let unadjusted = LeastSquares::of(self);
        let detrended = unadjusted.adjusted_for(POSITION_GAP).unwrap_or(unadjusted);
        let mut estimate = RatioEstimate {
            rounds: self.rounds,
            log_ratio: detrended.means[DIFFERENCE],
            ..RatioEstimate::default()
        };
        if self.rounds < FEW_ROUNDS {
            estimate.fit = (self.rounds > 1).then(|| FittedDifference {
                launch_variance: unadjusted.intercept().launch_variance,
                degrees_of_freedom: unadjusted.degrees_of_freedom,
                ..detrended.intercept()
            });
            return Some(estimate);
        }
        estimate.fit = Some(detrended.intercept());
        estimate.fit_without_drift = Some(unadjusted.intercept());
        if let Some(adjusted) = detrended.adjusted_for(PREDECESSOR) {
            let squares = detrended.products[PREDECESSOR][PREDECESSOR];
            let carry_over = FittedDifference {
                centre: detrended.products[PREDECESSOR][DIFFERENCE] / squares,
                variance_factor: 2.0 / squares,
                ..adjusted.intercept()
            };
            let is_significant_at = |error_rate| {
                carry_over.centre.abs() > EPSILON && carry_over.excludes(0.0, error_rate)
            };
            let could_matter = carry_over.centre.abs() > estimate.log_ratio.abs() / 2.0;
            let is_clear = is_significant_at(CARRY_OVER_ESTABLISHED_LEVEL);
            if is_clear && self.rounds >= MIN_ROUNDS_TO_ESTABLISH_CARRY_OVER {
                estimate.log_ratio = adjusted.means[DIFFERENCE];
                estimate.fit = Some(adjusted.intercept());
                estimate.carry_over = Some(carry_over.centre);
            } else if is_clear
                || (could_matter
                    && adjusted.degrees_of_freedom >= FEW_ROUNDS
                    && is_significant_at(CARRY_OVER_SUSPECTED_LEVEL))
            {
                estimate.suspected_carry_over_fit = Some(adjusted.intercept());
            }
        }
        Some(estimate)
    }
}

/// A least-squares regression, solved by partialling out one regressor at a time from the other
/// variables.
#[derive(Clone, Copy)]
struct LeastSquares {
    /// The fitted mean of each variable where the regressors partialled out so far are 0.
    means: [f64; 3],
    products: [[f64; 3]; 3],
    /// The variance of those means, as a multiple of one round's variance.
    leverage: f64,
    degrees_of_freedom: usize,
}

impl LeastSquares {
    fn of(sums: &ShuffledEstimator) -> LeastSquares {
        LeastSquares {
            means: sums.means,
            products: sums.products,
            leverage: 1.0 / sums.rounds as f64,
            degrees_of_freedom: sums.rounds - 1,
        }
    }

    /// Returns the regression with `variable` partialled out, or `None` if that variable is
    /// constant.
    fn adjusted_for(&self, variable: usize) -> Option<LeastSquares> {
        let variable_products = self.products[variable];
        let squares = Some(variable_products[variable]).filter(|squares| *squares > EPSILON)?;
        let mean = self.means[variable];
        Some(LeastSquares {
            means: [0, 1, 2].map(|i| self.means[i] - variable_products[i] / squares * mean),
            products: [0, 1, 2].map(|i| {
                [0, 1, 2].map(|j| {
                    self.products[i][j] - variable_products[i] * variable_products[j] / squares
                })
            }),
            leverage: self.leverage + mean * mean / squares,
            degrees_of_freedom: self.degrees_of_freedom.saturating_sub(1),
        })
    }

    fn intercept(&self) -> FittedDifference {
        let squares = self.products[DIFFERENCE][DIFFERENCE].max(0.0);
        // A round's difference has the variance of two launches.
        FittedDifference {
            centre: self.means[DIFFERENCE],
            launch_variance: squares / self.degrees_of_freedom as f64 / 2.0,
            variance_factor: 2.0 * self.leverage,
            degrees_of_freedom: self.degrees_of_freedom,
        }
    }
}
