//! One candidate against A, accumulated launch by launch in constant time.

use crate::model::Sample;

/// Below this many pairs their scatter is too poorly known, and the sides are pooled instead.
const PAIRED_FROM: usize = 4;
/// 95% of differences between two rounding errors are within this share of a printed digit.
const ROUNDING_BOUND: f64 = 0.776;

/// One launch's figure.
#[derive(Debug, Clone, Copy, Default)]
pub struct Point {
    /// Its place in the order of launches.
    pub position: usize,
    pub log_value: f64,
    /// The last printed digit, relative to the value.
    pub step: f64,
    /// Relative variance from counting random events.
    pub counting_variance: f64,
}

impl Point {
    pub fn new(position: usize, sample: &Sample) -> Point {
        Point {
            position,
            log_value: sample.value.ln(),
            step: sample.step,
            counting_variance: sample
                .events
                .map_or(0.0, |events| 1.0 / events.max(1) as f64),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Estimate {
    pub rounds: usize,
    /// ln(B/A), free of steady drift.
    pub log_ratio: f64,
    /// What the standard error belongs to; differs from `log_ratio` only when the sides are pooled.
    pub centre: f64,
    /// `None` with a single launch on a side.
    pub std_error: Option<f64>,
    pub freedom: usize,
    /// What rounding may hide, however many launches are made.
    pub rounding: f64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Moments {
    count: usize,
    mean: f64,
    squares: f64,
}

impl Moments {
    fn push(&mut self, value: f64) {
        self.count += 1;
        let from_old_mean = value - self.mean;
        self.mean += from_old_mean / self.count as f64;
        self.squares += from_old_mean * (value - self.mean);
    }

    fn pooled_variance(&self, other: &Moments) -> f64 {
        (self.squares + other.squares) / (self.count + other.count - 2) as f64
    }
}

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
pub struct Pairs {
    before: Neighbours,
    after: Neighbours,
    baselines: Moments,
    candidates: Moments,
    step: Moments,
    counting_variance: Moments,
    open_baseline: Option<Point>,
    open_candidate: Option<Point>,
}

impl Pairs {
    pub fn push_baseline(&mut self, point: Point) {
        if let Some(candidate) = self.open_candidate.take() {
            self.after.push(point, candidate);
        }
        self.open_baseline = Some(point);
        self.baselines.push(point.log_value);
        self.push_limits(point);
    }

    pub fn push_candidate(&mut self, point: Point) {
        if let Some(baseline) = self.open_baseline.take() {
            self.before.push(baseline, point);
            self.open_candidate = Some(point);
        }
        self.candidates.push(point.log_value);
        self.push_limits(point);
    }

    fn push_limits(&mut self, point: Point) {
        self.step.push(point.step);
        self.counting_variance.push(point.counting_variance);
    }

    pub fn estimate(&self) -> Option<Estimate> {
        let (before, after) = (&self.before.difference, &self.after.difference);
        let rounds = before.count;
        if rounds == 0 {
            return None;
        }
        // Weighing the two neighbours by nearness reads A's level at the candidate's own time.
        let share_after = match after.count {
            0 => 0.0,
            _ => self.before.distance.mean / (self.before.distance.mean + self.after.distance.mean),
        };
        let log_ratio = (1.0 - share_after) * before.mean + share_after * after.mean;
        let mut estimate = Estimate {
            rounds,
            log_ratio,
            centre: log_ratio,
            std_error: None,
            freedom: 0,
            rounding: 0.0,
        };
        if rounds == 1 {
            return Some(estimate);
        }
        let (launch_variance, squared_weights);
        if rounds < PAIRED_FROM {
            let (a, b) = (&self.baselines, &self.candidates);
            estimate.centre = b.mean - a.mean;
            estimate.freedom = a.count + b.count - 2;
            launch_variance = a.pooled_variance(b);
            squared_weights = 1.0 / a.count as f64 + 1.0 / b.count as f64;
        } else {
            estimate.freedom = rounds - 1;
            launch_variance = before.pooled_variance(after) / 2.0;
            squared_weights = squared_weights_of(rounds, after.count, share_after);
        }
        let rounding_variance = self.step.mean.powi(2) / 12.0;
        if launch_variance < rounding_variance {
            // Launches that all print the same digits are all rounded the same way.
            estimate.rounding = ROUNDING_BOUND * self.step.mean;
        }
        let least_variance = rounding_variance + self.counting_variance.mean;
        estimate.std_error = Some((launch_variance.max(least_variance) * squared_weights).sqrt());
        Some(estimate)
    }
}

/// Inner launches stand in two differences, and the launches at the ends in one.
fn squared_weights_of(before: usize, after: usize, share_after: f64) -> f64 {
    let (early, late) = (
        (1.0 - share_after) / before as f64,
        share_after / after as f64,
    );
    let last = if after == before { late } else { early };
    (before + after - 1) as f64 * (early + late).powi(2) + early.powi(2) + last.powi(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_drift_cancels() {
        let mut pairs = Pairs::default();
        for position in 0..12 {
            let drifted = Point {
                position,
                log_value: -0.02 * position as f64,
                ..Point::default()
            };
            if position % 2 == 0 {
                pairs.push_baseline(drifted);
            } else {
                pairs.push_candidate(Point {
                    log_value: drifted.log_value + 0.1,
                    ..drifted
                });
            }
        }
        let estimate = pairs.estimate().unwrap();
        assert_eq!(estimate.rounds, 6);
        assert!((estimate.log_ratio - 0.1).abs() < 1e-12, "{estimate:?}");
    }
}
