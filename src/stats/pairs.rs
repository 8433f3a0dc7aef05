//! One candidate against A, accumulated launch by launch in constant time.

use super::alternating::Alternating;
use super::estimate::{Estimate, FEW_ROUNDS, Fit, Point};
use super::moments::Moments;
use super::shuffled::Shuffled;
use crate::model::{Order, Plan};

/// 95% of differences between two rounding errors are within this share of a printed digit.
const ROUNDING_BOUND: f64 = 0.776;

#[derive(Debug, Clone)]
enum Design {
    Alternating(Alternating),
    Shuffled(Shuffled),
}

#[derive(Debug, Clone)]
pub struct Pairs {
    design: Design,
    /// Runs that did not store their order took the sides to scatter alike, and keep their verdicts.
    pools_few_rounds: bool,
    step: Moments,
    counting_variance: Moments,
}

impl Pairs {
    pub fn new(plan: &Plan) -> Pairs {
        Pairs {
            design: match plan.order() {
                Order::Alternate => Design::Alternating(Alternating::default()),
                Order::Shuffled => Design::Shuffled(Shuffled::default()),
            },
            pools_few_rounds: plan.turns.is_none(),
            step: Moments::default(),
            counting_variance: Moments::default(),
        }
    }

    /// `points` are those of A and one candidate, in order.
    pub fn estimate_of(plan: &Plan, points: impl IntoIterator<Item = Point>) -> Option<Estimate> {
        let mut pairs = Pairs::new(plan);
        points.into_iter().for_each(|point| pairs.push(point));
        pairs.estimate()
    }

    pub fn push(&mut self, point: Point) {
        match &mut self.design {
            Design::Alternating(design) => design.push(point),
            Design::Shuffled(design) => design.push(point),
        }
        self.step.push(point.step);
        self.counting_variance.push(point.counting_variance);
    }

    pub fn estimate(&self) -> Option<Estimate> {
        let mut estimate = match &self.design {
            Design::Alternating(design) => design.estimate(),
            Design::Shuffled(design) => design.estimate(),
        }?;
        let Some(fit) = &mut estimate.fit else {
            return Some(estimate);
        };
        let rounding_variance = self.step.mean.powi(2) / 12.0;
        if fit.variance < rounding_variance {
            // Launches that all print the same digits are all rounded the same way.
            estimate.rounding = ROUNDING_BOUND * self.step.mean;
        }
        let mut floor = Fit {
            variance: rounding_variance + self.counting_variance.mean,
            ..*fit
        };
        if estimate.rounds < FEW_ROUNDS {
            // Both sides have this much, so both count.
            floor.freedom = self.step.count - 2;
            if self.pools_few_rounds {
                fit.freedom = floor.freedom;
            }
        }
        estimate.floor = Some(floor);
        Some(estimate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Round, SideId, Turns};

    /// B is 0.1 higher, all drifts by `slope` a launch, and a launch after B is `heat` higher.
    fn estimate(order: Order, sides: &str, slope: f64, heat: f64) -> Estimate {
        let plan = Plan {
            turns: Some(Turns { order, seed: 0 }),
            ..Plan::default()
        };
        let sides: Vec<usize> = sides.bytes().map(|side| (side - b'A').into()).collect();
        let points = (1..sides.len()).map(|position| Point {
            side: SideId(sides[position]),
            round: Round(position.div_ceil(2)),
            position,
            follows: Some(SideId(sides[position - 1])),
            log_value: 0.1 * sides[position] as f64
                + slope * position as f64
                + heat * sides[position - 1] as f64,
            ..Point::default()
        });
        Pairs::estimate_of(&plan, points).unwrap()
    }

    #[test]
    fn steady_drift_cancels_in_either_order() {
        for (order, sides) in [
            (Order::Alternate, "BABABABABABAB"),
            (Order::Shuffled, "BABBA"),
            (Order::Shuffled, "BABBAABABABBAAB"),
        ] {
            let estimate = estimate(order, sides, -0.02, 0.0);
            assert_eq!(estimate.rounds, sides.len() / 2);
            assert!((estimate.log_ratio - 0.1).abs() < 1e-12, "{estimate:?}");
            assert_eq!(estimate.carry_over, None);
        }
    }

    #[test]
    fn what_a_side_leaves_behind_is_found_and_removed() {
        let estimate = estimate(Order::Shuffled, "BABBAABABABBABAAB", 0.003, -0.01);
        assert!((estimate.log_ratio - 0.1).abs() < 1e-12, "{estimate:?}");
        assert!((estimate.carry_over.unwrap() + 0.01).abs() < 1e-12);
    }
}
