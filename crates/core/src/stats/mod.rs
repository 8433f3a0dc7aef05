//! The statistics: estimates of a candidate's change, their confidence intervals, and stopping
//! rules. Everything here is a pure function of its inputs, so the measuring loop and the final
//! analysis get the same answers. The manual's "Method" page explains the choices.

mod alternating;
mod descriptive;
mod estimate;
mod estimator;
mod goal;
mod interval;
mod moments;
mod outlier_removal;
mod quantile;
pub mod search_stopping;
mod shuffled;
mod stalls;
mod standings;
mod tuning;

pub use descriptive::{drift, median, outliers, segment_medians, spread_pct, trend};
pub use estimate::{Observation, RatioEstimate, log_allowing_zero, log_ratio_to_pct};
pub use estimator::RatioEstimator;
pub use goal::PrecisionGoal;
pub use interval::{IntervalMethod, StoppingCorrection, min_rounds};
pub use moments::RunningMoments;
pub use outlier_removal::{MIN_ROUNDS_TO_REMOVE_OUTLIERS, estimate_without_outliers};
pub use stalls::UnevenStallEvidence;
pub use standings::{MIN_ROUNDS_TO_DROP, SideSweepLogScores};
pub use tuning::ChangeOverTunings;
