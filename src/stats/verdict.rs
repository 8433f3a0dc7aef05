//! What an interval allows us to say.

use super::Interval;
use crate::recipe::Better;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Faster,
    Slower,
    Same,
    Inconclusive,
    Unreliable,
}

impl Verdict {
    pub const ALL: [Verdict; 5] = [Self::Faster, Self::Slower, Self::Same, Self::Inconclusive, Self::Unreliable];

    pub fn of(interval: Option<Interval>, better: Better, margin_pct: f64) -> Verdict {
        match interval {
            Some(interval) if !interval.contains(0.0) && interval.low_pct * better.sign() > 0.0 => Verdict::Faster,
            Some(interval) if !interval.contains(0.0) => Verdict::Slower,
            Some(interval) if -margin_pct <= interval.low_pct && interval.high_pct <= margin_pct => Verdict::Same,
            _ => Verdict::Inconclusive,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Verdict::Faster => "faster",
            Verdict::Slower => "slower",
            Verdict::Same => "same",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Unreliable => "unreliable",
        }
    }
}

/// The answer to "is it slower by more than this?".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Passed,
    Failed,
    Undecided,
}

impl Gate {
    pub fn of(interval: Option<Interval>, better: Better, threshold_pct: f64) -> Gate {
        let Some(interval) = interval else { return Gate::Undecided };
        let losses = [interval.low_pct, interval.high_pct].map(|pct| -pct * better.sign());
        match losses.map(|loss| loss > threshold_pct) {
            [true, true] => Gate::Failed,
            [false, false] => Gate::Passed,
            _ => Gate::Undecided,
        }
    }
}
