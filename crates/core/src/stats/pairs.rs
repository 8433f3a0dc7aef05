//! Estimates the ratio of one candidate to the baseline, in constant time per launch. It chooses
//! the estimator that suits the order of launches, and adds the minimum variance that rounding and
//! counting noise imply.

use super::alternating::Alternating;
use super::estimate::{Estimate, FEW_ROUNDS, Fit, Point};
use super::moments::Moments;
use super::shuffled::Shuffled;
use crate::model::{Order, Plan};

/// The difference between two rounding errors is within this fraction of the last printed digit 95%
/// of the time.
const ROUNDING_BOUND: f64 = 0.776;

/// The estimator that suits the order in which the sides are launched.
#[derive(Debug, Clone)]
enum Design {
    Alternating(Alternating),
    Shuffled(Shuffled),
}

/// Accumulates the launches of the baseline and one candidate, and estimates the ratio of their
/// values.
#[derive(Debug, Clone)]
pub struct Pairs {
    design: Design,
    /// Whether a run of few rounds gets pooled degrees of freedom, which assumes equal variances.
    /// Old records that store no launch order were judged that way, and must keep their verdicts.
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

    /// Estimates the ratio from the observations of the baseline and one candidate, given in launch
    /// order.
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
            // Launches that all print the same digits share one rounding error, which does not
            // average out.
            estimate.rounding = ROUNDING_BOUND * self.step.mean;
        }
        let mut floor = Fit {
            variance: rounding_variance + self.counting_variance.mean,
            ..*fit
        };
        if estimate.rounds < FEW_ROUNDS {
            // Both sides have this minimum variance, so both contribute degrees of freedom.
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

    /// Estimates from noise-free log values: B is 0.1 higher than A, every launch adds `slope` of
    /// drift, and a launch after B is higher by `carry_over`.
    fn estimate(order: Order, sides: &str, slope: f64, carry_over: f64) -> Estimate {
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
                + carry_over * sides[position - 1] as f64,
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
    fn carry_over_is_detected_and_removed() {
        let estimate = estimate(Order::Shuffled, "BABBAABABABBABAAB", 0.003, -0.01);
        assert!((estimate.log_ratio - 0.1).abs() < 1e-12, "{estimate:?}");
        assert!((estimate.carry_over.unwrap() + 0.01).abs() < 1e-12);
    }
}
