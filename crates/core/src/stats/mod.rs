//! The statistics: estimates of a candidate's change, their confidence intervals, and stopping
//! rules. Everything here is a pure function of its inputs, so the measuring loop and the final
//! analysis get the same answers. The manual's "Method" page explains the choices.

mod alternating;
mod estimate;
mod goal;
mod interval;
pub mod links;
mod moments;
mod pairs;
mod quantile;
mod shape;
mod shuffled;
mod stalls;
mod standings;
mod typical;

pub use estimate::{Estimate, Point, logarithm, percent};
pub use goal::Goal;
pub use interval::{Confidence, Stopping, min_rounds};
pub use pairs::Pairs;
pub use shape::{drift, levels, median, odd_ones, spread_pct, trend};
pub use stalls::HiddenWork;
pub use standings::{ROUNDS_BEFORE_A_DROP, Standings};
pub use typical::{ROUNDS_BEFORE_TYPICAL, typical};
