//! A B A B: each launch of the candidate against the launches of A on both sides of it.

use super::estimate::{Estimate, FEW_ROUNDS, Fit, Point};
use super::moments::Moments;

/// Differences between the candidate and the A on one side of it.
#[derive(Debug, Clone, Copy, Default)]
struct Neighbours {
    difference: Moments,
    distance: Moments,
}

impl Neighbours {
    fn push(&mut self, baseline: Point, candidate: Point) {
        self.difference
            .push(candidate.log_value - baseline.log_value);
        self.distance
            .push(candidate.position.abs_diff(baseline.position) as f64);
    }
}

#[derive(Debug, Clone, Default)]
pub struct Alternating {
    before: Neighbours,
    after: Neighbours,
    baselines: Moments,
    candidates: Moments,
    /// The last launch, if it has yet to meet its later neighbour.
    open: Option<Point>,
}

impl Alternating {
    pub fn push(&mut self, point: Point) {
        let neighbour = self.open.filter(|open| open.side != point.side);
        if point.side.is_candidate() {
            self.candidates.push(point.log_value);
            if let Some(baseline) = neighbour {
                self.before.push(baseline, point);
                self.open = Some(point);
            }
        } else {
            self.baselines.push(point.log_value);
            if let Some(candidate) = neighbour {
                self.after.push(point, candidate);
            }
            self.open = Some(point);
        }
    }

    pub fn estimate(&self) -> Option<Estimate> {
        let (before, after) = (&self.before.difference, &self.after.difference);
        let rounds = before.count;
        // Weighing the two neighbours by nearness reads A's level at the candidate's own time.
        let share_after = match after.count {
            0 => 0.0,
            _ => self.before.distance.mean / (self.before.distance.mean + self.after.distance.mean),
        };
        let log_ratio = (1.0 - share_after) * before.mean + share_after * after.mean;
        let (a, b) = (&self.baselines, &self.candidates);
        let fit = match rounds {
            0 => return None,
            1 => None,
            2..FEW_ROUNDS => Some(Fit {
                centre: b.mean - a.mean,
                variance: a.pooled_variance(b),
                weight: 1.0 / a.count as f64 + 1.0 / b.count as f64,
                // All of the scatter may be one side's.
                freedom: rounds - 1,
            }),
            _ => Some(Fit {
                centre: log_ratio,
                variance: before.pooled_variance(after) / 2.0,
                weight: squared_weights(rounds, after.count, share_after),
                freedom: rounds - 1,
            }),
        };
        Some(Estimate {
            rounds,
            log_ratio,
            fit,
            ..Estimate::default()
        })
    }
}

/// Inner launches stand in two differences, and the launches at the ends in one.
fn squared_weights(before: usize, after: usize, share_after: f64) -> f64 {
    let (early, late) = (
        (1.0 - share_after) / before as f64,
        share_after / after as f64,
    );
    let last = if after == before { late } else { early };
    (before + after - 1) as f64 * (early + late).powi(2) + early.powi(2) + last.powi(2)
}
