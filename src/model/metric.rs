//! What a figure stands for.

use super::units;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub better: Better,
    pub clock: Clock,
    /// The adaptive schedule waits for these to reach the precision.
    pub primary: bool,
}

/// Whose timer a figure rests on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Clock {
    #[default]
    Program,
    Ours,
}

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
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    /// Less of what work costs, and more work for a cost. `None` where the unit is neither.
    pub fn implied_by(unit: &str) -> Option<Better> {
        if units::is_duration(unit) || units::is_allocation(unit) || units::is_a_cost(unit) {
            Some(Better::Lower)
        } else {
            units::is_a_yield(unit).then_some(Better::Higher)
        }
    }

    pub fn usual_for(unit: &str) -> Better {
        Better::implied_by(unit).unwrap_or(Better::Higher)
    }

    /// The sign of a change for the better.
    pub fn sign(self) -> f64 {
        match self {
            Better::Higher => 1.0,
            Better::Lower => -1.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_says_which_way_is_better_only_where_it_can() {
        let cases = [
            (
                "ms cycles Mcycles cycles/byte cycles/instruction instructions ticks J/op mJ allocs/op",
                Some(Better::Lower),
            ),
            (
                "MB/s cycles/s instructions/cycle bytes/cycle H/J fps MIPS GHz nps",
                Some(Better::Higher),
            ),
            ("MB points steps ops %", None),
        ];
        for (units, expected) in cases {
            for unit in units.split(' ') {
                let base = units::Unit::parse(unit).unwrap().base;
                assert_eq!(Better::implied_by(&base), expected, "{unit}");
            }
        }
    }
}
