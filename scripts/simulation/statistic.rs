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
    /// The outcome must occur in at least this percentage of the trials.
    AtLeast(f64),
    /// The outcome must occur in about half of the trials (35% to 65%).
    AboutHalf,
    /// The statistic is a median over the trials rather than a percentage, and must not exceed
    /// this.
    MedianAtMost(f64),
}

/// A percentage or median computed over many simulated runs, with the target that it must meet if
/// it has one.
#[derive(Debug)]
pub struct CalibrationStatistic {
    pub value: f64,
    /// This is `None` for a value that is only reported.
    pub target: Option<CalibrationTarget>,
    /// The number of trials behind a percentage. It is `None` for a median.
    trials: Option<usize>,
}

impl CalibrationStatistic {
    pub fn percentage(
        target: impl Into<Option<CalibrationTarget>>,
        outcomes: impl Iterator<Item = bool>,
    ) -> CalibrationStatistic {
        let outcomes: Vec<bool> = outcomes.collect();
        let trials = outcomes.len();
        CalibrationStatistic {
            value: 100.0 * outcomes.iter().filter(|it| **it).count() as f64 / trials as f64,
            target: target.into(),
            trials: Some(trials),
        }
    }

    pub fn median(
        max: impl Into<Option<f64>>,
        values: impl Iterator<Item = f64>,
    ) -> CalibrationStatistic {
        CalibrationStatistic {
            value: median(values),
            target: max.into().map(CalibrationTarget::MedianAtMost),
            trials: None,
        }
    }

    /// Returns whether the value meets its target, or `None` if it has none. A percentage may miss
    /// it by up to `standard_errors` standard errors, to allow for a small number of trials.
    pub fn meets_its_target(&self, standard_errors: f64) -> Option<bool> {
        let slack = |pct: f64| {
            let variance = |trials| pct * (100.0 - pct) / trials as f64;
            standard_errors * self.trials.map_or(0.0, variance).sqrt()
        };
        Some(match self.target? {
            CalibrationTarget::AtMost(max) => self.value <= max + slack(max),
            CalibrationTarget::AtLeast(min) => self.value >= min - slack(min),
            CalibrationTarget::AboutHalf => (self.value - 50.0).abs() <= 15.0 + slack(50.0),
            CalibrationTarget::MedianAtMost(max) => self.value <= max,
        })
    }
}

impl fmt::Display for CalibrationStatistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.trials {
            None => write!(f, "{:.0}", self.value),
            Some(_) => write!(f, "{:.1}%", self.value),
        }
    }
}

impl fmt::Display for CalibrationTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            CalibrationTarget::AtMost(max) => write!(f, "At most {max}%"),
            CalibrationTarget::AtLeast(min) => write!(f, "At least {min}%"),
            CalibrationTarget::AboutHalf => write!(f, "35 to 65%"),
            CalibrationTarget::MedianAtMost(max) => write!(f, "At most {max}"),
        }
    }
}
