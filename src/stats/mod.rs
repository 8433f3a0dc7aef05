//! Pure functions from values to estimates and intervals. `docs/method.md` gives the reasons.

mod interval;
mod pairs;
mod shape;

pub use interval::{Confidence, MIN_ROUNDS, Stopping, percent};
pub use pairs::{Estimate, Pairs, Point};
pub use shape::{drift, levels, median, odd_ones, spread_pct, trend};
