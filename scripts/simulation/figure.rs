//! A statistic gathered over many simulated runs, such as a false alarm rate, and the target that
//! it must meet. The calibration program and the tests both use these types, so they check the same
//! targets.

use bench_core::stats::median;
use std::fmt;

/// Runs one calibration scenario for the given number of trials, and returns its statistic.
pub type Calibrate = fn(u64) -> Figure;

/// The bound that a statistic from simulated runs, such as an error rate, must satisfy.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    /// The outcome must occur in at most this percentage of the trials.
    AtMost(f64),
    AtLeast(f64),
    /// The outcome must occur in about half of the trials (35% to 65%).
    Even,
    /// There is no target. The value is only reported, as a known limitation of the method.
    Unbounded,
    /// The statistic is a median over the trials rather than a percentage, and must not exceed
    /// this.
    MedianAtMost(f64),
}

/// A percentage or median computed over many simulated runs, with the target that it must meet.
#[derive(Debug)]
pub struct Figure {
    pub value: f64,
    pub target: Target,
    trials: usize,
}

impl Figure {
    pub fn share(target: Target, outcomes: impl Iterator<Item = bool>) -> Figure {
        let outcomes: Vec<bool> = outcomes.collect();
        let trials = outcomes.len();
        Figure {
            value: 100.0 * outcomes.iter().filter(|it| **it).count() as f64 / trials as f64,
            target,
            trials,
        }
    }

    pub fn median(max: f64, values: impl Iterator<Item = f64>) -> Figure {
        Figure {
            value: median(values),
            target: Target::MedianAtMost(max),
            trials: 0,
        }
    }

    /// Returns whether the value meets its target. A percentage may miss it by up to
    /// `standard_errors` standard errors, to allow for a small number of trials.
    pub fn meets_its_target(&self, standard_errors: f64) -> bool {
        let slack = |pct: f64| standard_errors * (pct * (100.0 - pct) / self.trials as f64).sqrt();
        match self.target {
            Target::AtMost(max) => self.value <= max + slack(max),
            Target::AtLeast(min) => self.value >= min - slack(min),
            Target::Even => (self.value - 50.0).abs() <= 15.0 + slack(50.0),
            Target::Unbounded => true,
            Target::MedianAtMost(max) => self.value <= max,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target {
            Target::MedianAtMost(_) => write!(f, "{:.0}", self.value),
            _ => write!(f, "{:.1}%", self.value),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::AtMost(max) => write!(f, "At most {max}%"),
            Target::AtLeast(min) => write!(f, "At least {min}%"),
            Target::Even => write!(f, "35 to 65%"),
            Target::Unbounded => write!(f, "None"),
            Target::MedianAtMost(f64::INFINITY) => write!(f, "None"),
            Target::MedianAtMost(max) => write!(f, "At most {max}"),
        }
    }
}
