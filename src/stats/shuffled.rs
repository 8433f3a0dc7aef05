//! Rounds in random order: each round's ln(B/A), regressed on how much later B ran than A, and on
//! which side each of them followed.

use super::estimate::{Estimate, FEW_ROUNDS, Fit, Point};
use crate::model::SideId;

/// Error rates of the test for carry-over. Going by the adjusted figure on weak evidence would
/// raise false alarms of its own, so between the two the interval covers both figures.
const CARRY_OVER_SUSPECTED: f64 = 0.1;
const CARRY_OVER_SHOWN: f64 = 0.001;
/// Below this, a sum of squares is only the error of arithmetic.
const NOTHING: f64 = 1e-9;

const GAP: usize = 0;
const FOLLOWED: usize = 1;
const DIFFERENCE: usize = 2;

#[derive(Debug, Clone, Default)]
pub struct Shuffled {
    rounds: usize,
    means: [f64; 3],
    /// Sums of products about the means.
    products: [[f64; 3]; 3],
    /// The first of a round's two launches.
    open: Option<Point>,
}

impl Shuffled {
    pub fn push(&mut self, point: Point) {
        let Some(first) = self.open.take().filter(|open| open.round == point.round) else {
            self.open = Some(point);
            return;
        };
        let (a, b) = if point.side.is_candidate() {
            (first, point)
        } else {
            (point, first)
        };
        let heat = |point: Point| match point.follows {
            Some(SideId::A) => -0.5,
            Some(side) if side == b.side => 0.5,
            _ => 0.0,
        };
        let row = [
            b.position as f64 - a.position as f64,
            heat(b) - heat(a),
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

    pub fn estimate(&self) -> Option<Estimate> {
        if self.rounds == 0 {
            return None;
        }
        let plain = Regression::of(self);
        let level = plain.allowing_for(GAP).unwrap_or(plain);
        let mut estimate = Estimate {
            rounds: self.rounds,
            log_ratio: level.means[DIFFERENCE],
            ..Estimate::default()
        };
        if self.rounds < FEW_ROUNDS {
            estimate.fit = (self.rounds > 1).then(|| Fit {
                variance: plain.intercept().variance,
                freedom: plain.freedom,
                ..level.intercept()
            });
            return Some(estimate);
        }
        estimate.fit = Some(level.intercept());
        if let Some(adjusted) = level.allowing_for(FOLLOWED) {
            let squares = level.products[FOLLOWED][FOLLOWED];
            let carry_over = Fit {
                centre: level.products[FOLLOWED][DIFFERENCE] / squares,
                weight: 2.0 / squares,
                ..adjusted.intercept()
            };
            let is_at = |error_rate| {
                carry_over.centre.abs() > NOTHING && carry_over.excludes(0.0, error_rate)
            };
            let could_matter = carry_over.centre.abs() > estimate.log_ratio.abs() / 2.0;
            if is_at(CARRY_OVER_SHOWN) {
                estimate.log_ratio = adjusted.means[DIFFERENCE];
                estimate.fit = Some(adjusted.intercept());
                estimate.carry_over = Some(carry_over.centre);
            } else if could_matter && adjusted.freedom >= FEW_ROUNDS && is_at(CARRY_OVER_SUSPECTED)
            {
                estimate.rival = Some(adjusted.intercept());
            }
        }
        Some(estimate)
    }
}

/// Least squares, by taking one variable at a time out of the others.
#[derive(Clone, Copy)]
struct Regression {
    /// Where the variables that were taken out are 0.
    means: [f64; 3],
    products: [[f64; 3]; 3],
    /// The variance of those means, against that of one round.
    leverage: f64,
    freedom: usize,
}

impl Regression {
    fn of(sums: &Shuffled) -> Regression {
        Regression {
            means: sums.means,
            products: sums.products,
            leverage: 1.0 / sums.rounds as f64,
            freedom: sums.rounds - 1,
        }
    }

    /// `None` if the variable has not varied.
    fn allowing_for(&self, variable: usize) -> Option<Regression> {
        let along = self.products[variable];
        let squares = Some(along[variable]).filter(|squares| *squares > NOTHING)?;
        let mean = self.means[variable];
        Some(Regression {
            means: [0, 1, 2].map(|i| self.means[i] - along[i] / squares * mean),
            products: [0, 1, 2]
                .map(|i| [0, 1, 2].map(|j| self.products[i][j] - along[i] * along[j] / squares)),
            leverage: self.leverage + mean * mean / squares,
            freedom: self.freedom.saturating_sub(1),
        })
    }

    fn intercept(&self) -> Fit {
        let squares = self.products[DIFFERENCE][DIFFERENCE].max(0.0);
        // A round's difference holds two launches.
        Fit {
            centre: self.means[DIFFERENCE],
            variance: squares / self.freedom as f64 / 2.0,
            weight: 2.0 * self.leverage,
            freedom: self.freedom,
        }
    }
}
