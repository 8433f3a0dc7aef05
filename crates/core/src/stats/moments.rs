//! Computes a mean and a variance incrementally, by Welford's algorithm. The estimators are updated
//! after every launch, and this keeps each update constant in time and numerically stable.

/// The running count, mean and variance of a series of values (Welford's algorithm).
#[derive(Debug, Clone, Copy, Default)]
pub struct RunningMoments {
    pub count: usize,
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub sum_of_squares: f64,
}

impl RunningMoments {
    pub fn push(&mut self, value: f64) {
        self.count += 1;
        let from_old_mean = value - self.mean;
        self.mean += from_old_mean / self.count as f64;
        self.sum_of_squares += from_old_mean * (value - self.mean);
    }

    pub fn variance(&self) -> f64 {
        self.sum_of_squares / (self.count - 1) as f64
    }

    pub fn pooled_variance(&self, other: &RunningMoments) -> f64 {
        (self.sum_of_squares + other.sum_of_squares) / (self.count + other.count - 2) as f64
    }
}

impl FromIterator<f64> for RunningMoments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> RunningMoments {
        let mut moments = RunningMoments::default();
        values.into_iter().for_each(|value| moments.push(value));
        moments
    }
}
