//! The definition of a metric: its name, its unit, and whether higher or lower is better. The
//! direction is what turns a change in value into a verdict of faster or slower.

use super::units;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A quantity that is measured in each launch, such as a throughput or a duration.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub better: BetterDirection,
    pub timer_source: TimerSource,
    /// Whether the adaptive schedule keeps measuring until this metric reaches the wanted
    /// precision.
    pub primary: bool,
}

/// Whether a metric is timed by the measured program or by bench.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TimerSource {
    #[default]
    Program,
    Bench,
}

/// Whether a higher or a lower value of a metric is better.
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
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(rename = "Better")]
pub enum BetterDirection {
    Higher,
    Lower,
}

impl BetterDirection {
    /// Infers the direction from a base unit: lower for a cost such as time, and higher for work
    /// per cost. Returns `None` if the unit is neither.
    pub fn implied_by(unit: &str) -> Option<BetterDirection> {
        if units::is_duration(unit) || units::is_allocation(unit) || units::is_a_cost(unit) {
            Some(BetterDirection::Lower)
        } else {
            units::is_work_per_cost(unit).then_some(BetterDirection::Higher)
        }
    }

    pub fn default_for(unit: &str) -> BetterDirection {
        BetterDirection::implied_by(unit).unwrap_or(BetterDirection::Higher)
    }

    /// Returns the sign of an improvement: +1 if higher is better, and −1 if lower is.
    pub fn sign(self) -> f64 {
        match self {
            BetterDirection::Higher => 1.0,
            BetterDirection::Lower => -1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_direction_is_inferred_only_from_unambiguous_units() {
        let cases = [
            (
                "ms cycles Mcycles cycles/byte cycles/instruction instructions ticks J/op mJ \
                 allocs/op",
                Some(BetterDirection::Lower),
            ),
            (
                "MB/s cycles/s instructions/cycle bytes/cycle H/J fps MIPS GHz nps",
                Some(BetterDirection::Higher),
            ),
            ("MB points steps ops %", None),
        ];
        for (units, expected) in cases {
            for unit in units.split(' ') {
                let base = units::Unit::parse(unit).unwrap().base;
                assert_eq!(BetterDirection::implied_by(&base), expected, "{unit}");
            }
        }
    }
}
