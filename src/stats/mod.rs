//! Pure functions from launches to an interval and a verdict. `docs/method.md` gives the reasons.

mod interval;
mod pairs;
mod shape;
mod verdict;

pub use interval::{Confidence, Interval, MIN_ROUNDS, Stopping};
pub use pairs::{Estimate, Pairs, Point};
pub use shape::{drift, median, odd_ones, spread_pct, trend};
pub use verdict::{Gate, Verdict};

/// A ratio's logarithm as a change in percent.
pub fn percent(log_ratio: f64) -> f64 {
    log_ratio.exp_m1() * 100.0
}
