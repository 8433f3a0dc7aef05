//! The reasons for verdicts, as typed values that the `words` module turns into English. They are
//! saved under the names that their variants and fields have here, so those names must not change.

use super::check::Check;
use super::ids::SideId;
use super::lossless::LosslessFloats;
use super::verdict::Interval;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reason for a comparison's verdict, with the data needed to explain it in a sentence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Conclusion {
    /// The interval excludes zero.
    Differs {
        #[serde(with = "LosslessFloats::<Interval>")]
        interval: Interval,
        coverage: VerdictCoverage,
    },
    /// The interval includes zero, and lies within the margin inside which sides count as the same.
    WithinMargin {
        #[serde(with = "LosslessFloats::<Interval>")]
        interval: Interval,
        coverage: VerdictCoverage,
    },
    /// The interval includes zero, but extends beyond the margin.
    CannotTell(InconclusiveRemedy),
    /// There are too few launches to compute an interval. `needed` is the total for each side.
    TooFewLaunches {
        needed: usize,
        #[serde(with = "LosslessFloats::<f64>")]
        more_seconds: f64,
    },
    /// The run was interrupted, so its values are provisional.
    CutShort,
    /// The side's readings were still moving within its launches, by the fraction `trend`.
    Unsettled {
        side: SideId,
        #[serde(with = "LosslessFloats::<f64>")]
        trend: f64,
    },
    /// bench's clock measured a change of `clock_pct`, which contradicts the program's timer.
    ClockDisagrees {
        #[serde(with = "LosslessFloats::<f64>")]
        clock_pct: f64,
        is_timer_changed: bool,
    },
    /// The program's timer code differs between the sides, and bench has no timing of its own to
    /// check it against.
    TimerUnconfirmed,
    /// The readings' medians hide stalls: their time-weighted mean gives a different change,
    /// `delta_pct`.
    HiddenStalls {
        #[serde(with = "LosslessFloats::<f64>")]
        delta_pct: f64,
    },
    /// These checks found that the sides may not have done the same work. The run's warnings hold
    /// their evidence.
    Doubted { checks: Vec<Check> },
    /// The difference comes and goes with the picks that an autotuner makes.
    DependsOnTuning,
    /// The comparison was read from a result line, without its launches.
    FromResultLine,
    /// A conclusion that is known only by its sentence. The record was saved either without typed
    /// values, or by a later version with a kind that this one lacks.
    #[serde(skip)]
    Sentence(String),
}

/// How much of the program's behaviour a verdict is based on: how long each launch was observed,
/// and whether outliers were excluded.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VerdictCoverage {
    /// How long each launch was observed, or 0 if that is unknown.
    #[serde(with = "LosslessFloats::<f64>")]
    pub seconds: f64,
    /// Whether bench stopped the launches itself. If so, `seconds` counts from their first reading.
    pub were_stopped: bool,
    /// Whether outlier launches were left out of the estimate.
    pub excludes_outliers: bool,
}

/// What it would take to turn an inconclusive comparison into a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "remedy", rename_all = "snake_case")]
#[schemars(rename = "Remedy")]
pub enum InconclusiveRemedy {
    /// About this many more launches of each side are needed, which would take `seconds`.
    MoreLaunches {
        per_side: usize,
        #[serde(with = "LosslessFloats::<f64>")]
        seconds: f64,
    },
    /// The program must print its values with more digits.
    MoreDigits,
}
