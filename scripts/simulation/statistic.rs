//! A statistic gathered over many simulated runs, such as a false alarm rate, and the target that
//! it must meet. The calibration program and the tests both use these types, so they check the same
//! targets.

use bench_core::stats::median;
use std::fmt;

/// Runs one calibration scenario for the given number of trials, and returns its statistic.
pub type CalibrationFn = fn(u64) -> CalibrationStatistic;

/// The bound that a statistic from simulated runs, such as an error rate, must satisfy.
#[derive(Debug, Clone, Copy)]
pub enum CalibrationTarget {
    /// The outcome must occur in at most this percentage of the trials.
    AtMost(f64),
    AtLeast(f64),
    /// The outcome must occur in about half of the trials (35% to 65%).
    AboutHalf,
    /// There is no target. The value is only reported, as a known limitation of the method.
    Unbounded,
    /// The statistic is a median over the trials rather than a percentage, and must not exceed
    /// this.
    MedianAtMost(f64),
}

/// A percentage or median computed over many simulated runs, with the target that it must meet.
#[derive(Debug)]
pub struct CalibrationStatistic {
    pub value: f64,
    pub target: CalibrationTarget,
    trials: usize,
}

impl CalibrationStatistic {
    pub fn percentage(
        target: CalibrationTarget,
        outcomes: impl Iterator<Item = bool>,
    ) -> CalibrationStatistic {
        let outcomes: Vec<bool> = outcomes.collect();
        let trials = outcomes.len();
        CalibrationStatistic {
            value: 100.0 * outcomes.iter().filter(|it| **it).count() as f64 / trials as f64,
            target,
            trials,
        }
    }

    pub fn median(max: f64, values: impl Iterator<Item = f64>) -> CalibrationStatistic {
        CalibrationStatistic {
            value: median(values),
            target: CalibrationTarget::MedianAtMost(max),
            trials: 0,
        }
    }

    /// Returns whether the value meets its target. A percentage may miss it by up to
    /// `standard_errors` standard errors, to allow for a small number of trials.
    pub fn meets_its_target(&self, standard_errors: f64) -> bool {
        let slack = |pct: f64| standard_errors * (pct * (100.0 - pct) / self.trials as f64).sqrt();
        match self.target {
            CalibrationTarget::AtMost(max) => self.value <= max + slack(max),
            CalibrationTarget::AtLeast(min) => self.value >= min - slack(min),
            CalibrationTarget::AboutHalf => (self.value - 50.0).abs() <= 15.0 + slack(50.0),
            CalibrationTarget::Unbounded => true,
            CalibrationTarget::MedianAtMost(max) => self.value <= max,
        }
    }
}

impl fmt::Display for CalibrationStatistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.target {
            CalibrationTarget::MedianAtMost(_) => write!(f, "{:.0}", self.value),
            _ => write!(f, "{:.1}%", self.value),
        }
    }
}

impl fmt::Display for CalibrationTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CalibrationTarget::AtMost(max) => write!(f, "At most {max}%"),
            CalibrationTarget::AtLeast(min) => write!(f, "At least {min}%"),
            CalibrationTarget::AboutHalf => write!(f, "35 to 65%"),
            CalibrationTarget::Unbounded => write!(f, "None"),
            CalibrationTarget::MedianAtMost(f64::INFINITY) => write!(f, "None"),
            CalibrationTarget::MedianAtMost(max) => write!(f, "At most {max}"),
        }
    }
}
