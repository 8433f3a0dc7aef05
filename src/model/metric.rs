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
    /// Times and allocations are better low, and all else high.
    pub fn usual_for(unit: &str) -> Better {
        if units::is_duration(unit) || units::is_allocation(unit) {
            Better::Lower
        } else {
            Better::Higher
        }
    }

    /// The sign of a change for the better.
    pub fn sign(self) -> f64 {
        match self {
            Better::Higher => 1.0,
            Better::Lower => -1.0,
        }
    }
}
