//! Confidence intervals, and the two decisions that are made from them: the verdict (faster, slower
//! or same) and the outcome of a gate. Both depend on the whole interval and
//! never on the point estimate, so that noise is not reported as a change.

use super::metric::BetterDirection;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A confidence interval for a relative change, in percent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interval {
    pub low_pct: f64,
    pub high_pct: f64,
}

impl Interval {
    pub fn contains(&self, pct: f64) -> bool {
        self.low_pct <= pct && pct <= self.high_pct
    }

    pub fn widened_to(self, pct: f64) -> Interval {
        Interval {
            low_pct: self.low_pct.min(pct),
            high_pct: self.high_pct.max(pct),
        }
    }

    /// Returns the smallest interval that contains both this one and `other`.
    pub fn covering(self, other: Interval) -> Interval {
        self.widened_to(other.low_pct).widened_to(other.high_pct)
    }

    /// Returns half the interval's width, in percentage points. If the value has more than doubled,
    /// the width is scaled down, because it grows in proportion to the ratio.
    pub fn precision_pct(&self) -> f64 {
        let ratio = 1.0 + (self.low_pct + self.high_pct) / 200.0;
        (self.high_pct - self.low_pct) / 2.0 / (ratio / 2.0).max(1.0)
    }
}

/// The answer to how a candidate compares with the baseline. `Same` means that the interval
/// includes zero and lies within the margin. `Unreliable` means that the measurements cannot be
/// trusted.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Faster,
    Slower,
    Same,
    Inconclusive,
    Unreliable,
}

impl Verdict {
    pub const NAMES: &[&str] = <Verdict as strum::VariantNames>::VARIANTS;

    pub fn of(interval: Option<Interval>, better: BetterDirection, margin_pct: f64) -> Verdict {
        let Some(interval) = interval else {
            return Verdict::Inconclusive;
        };
        if !interval.contains(0.0) {
            let is_gain = interval.low_pct * better.sign() > 0.0;
            return if is_gain {
                Verdict::Faster
            } else {
                Verdict::Slower
            };
        }
        if -margin_pct <= interval.low_pct && interval.high_pct <= margin_pct {
            return Verdict::Same;
        }
        Verdict::Inconclusive
    }

    pub fn is_a_change(self) -> bool {
        matches!(self, Verdict::Faster | Verdict::Slower)
    }
}

/// The rounds that a gate should see before it passes. If one launch in ten is slow, 30 launches
/// include a slow one with a probability of 96%.
pub const MIN_ROUNDS_TO_PASS: usize = 30;

/// Under `--require-faster` alone, the rows that do not gain may lose at least this much. No number of
/// launches could show that an unchanged row has lost nothing.
const MIN_ALLOWED_LOSS_PCT: f64 = 1.0;

/// What `--fail-if-slower` and `--require-faster` ask of each candidate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gate {
    /// No row may be slower by more than this.
    pub max_loss_pct: f64,
    /// At least one row must be faster by more than this.
    pub min_gain_pct: Option<f64>,
}

impl Gate {
    pub fn new(fail_if_slower_pct: Option<f64>, require_faster_pct: Option<f64>) -> Option<Gate> {
        let beside_a_gain = require_faster_pct.map(|it| it.max(MIN_ALLOWED_LOSS_PCT));
        Some(Gate {
            max_loss_pct: fail_if_slower_pct.or(beside_a_gain)?,
            min_gain_pct: require_faster_pct,
        })
    }
}

/// The outcome of a gate, or of one of its conditions. The variants are ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GateOutcome {
    Passed,
    Undecided,
    Failed,
}

impl GateOutcome {
    /// Returns whether the interval shows a gain of more than `threshold_pct`.
    pub fn of_gain(
        interval: Option<Interval>,
        better: BetterDirection,
        threshold_pct: f64,
    ) -> GateOutcome {
        GateOutcome::of(interval, better, (-threshold_pct).next_down())
    }

    /// Returns whether the interval excludes a loss of more than `threshold_pct`.
    pub fn of(
        interval: Option<Interval>,
        better: BetterDirection,
        threshold_pct: f64,
    ) -> GateOutcome {
        let Some(interval) = interval else {
            return GateOutcome::Undecided;
        };
        let losses = [interval.low_pct, interval.high_pct].map(|pct| -pct * better.sign());
        match losses.map(|loss| loss > threshold_pct) {
            [true, true] => GateOutcome::Failed,
            [false, false] => GateOutcome::Passed,
            _ => GateOutcome::Undecided,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(low_pct: f64, high_pct: f64) -> Option<Interval> {
        Some(Interval { low_pct, high_pct })
    }

    #[test]
    fn a_rise_is_a_gain_only_where_higher_is_better() {
        assert_eq!(
            Verdict::of(between(1.0, 2.0), BetterDirection::Higher, 5.0),
            Verdict::Faster
        );
        assert_eq!(
            Verdict::of(between(1.0, 2.0), BetterDirection::Lower, 5.0),
            Verdict::Slower
        );
        assert_eq!(
            Verdict::of(between(-1.0, 2.0), BetterDirection::Lower, 2.0),
            Verdict::Same
        );
        assert_eq!(
            Verdict::of(between(-1.0, 2.1), BetterDirection::Lower, 2.0),
            Verdict::Inconclusive
        );
    }

    #[test]
    fn a_gate_decides_only_when_the_whole_interval_is_on_one_side() {
        let gate = |low, high| GateOutcome::of(between(low, high), BetterDirection::Higher, 2.0);
        assert_eq!(gate(-1.9, 5.0), GateOutcome::Passed);
        assert_eq!(gate(-2.1, -1.9), GateOutcome::Undecided);
        assert_eq!(gate(-3.0, -2.1), GateOutcome::Failed);
    }
}
