//! A figure of the calibration, and the target that it is held to.

use revbench::stats::median;
use std::fmt;

pub type Calibrate = fn(u64) -> Figure;

#[derive(Debug, Clone, Copy)]
pub enum Target {
    /// Shares of the trials, in percent.
    AtMost(f64),
    AtLeast(f64),
    /// About as often as not.
    Even,
    /// A known limit of the method.
    Unbounded,
    /// Not a share: the median of the trials.
    MedianAtMost(f64),
}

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

    pub fn median(most: f64, values: impl Iterator<Item = f64>) -> Figure {
        Figure {
            value: median(values),
            target: Target::MedianAtMost(most),
            trials: 0,
        }
    }

    /// A share may miss by so many standard `errors`.
    pub fn meets_its_target(&self, errors: f64) -> bool {
        let slack = |pct: f64| errors * (pct * (100.0 - pct) / self.trials as f64).sqrt();
        match self.target {
            Target::AtMost(most) => self.value <= most + slack(most),
            Target::AtLeast(least) => self.value >= least - slack(least),
            Target::Even => (self.value - 50.0).abs() <= 15.0 + slack(50.0),
            Target::Unbounded => true,
            Target::MedianAtMost(most) => self.value <= most,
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
            Target::AtMost(most) => write!(f, "At most {most}%"),
            Target::AtLeast(least) => write!(f, "At least {least}%"),
            Target::Even => write!(f, "35 to 65%"),
            Target::Unbounded => write!(f, "None"),
            Target::MedianAtMost(f64::INFINITY) => write!(f, "None"),
            Target::MedianAtMost(most) => write!(f, "At most {most}"),
        }
    }
}
