//! Drives bench's real measuring schedule and statistics with simulated launches. The true speeds
//! are known and no real time passes, so error rates can be counted over thousands of runs. The
//! calibration program, the benchmarks and the integration tests all share this module.
#![allow(dead_code, unused_imports)] // Each program uses only part of this module.

pub mod bisection;
pub mod calibration;
pub mod forecasts;
pub mod kernels;
mod launches;
mod noise;
pub mod required_gain;
pub mod statistic;
pub mod suites;
pub mod tuning;

pub use launches::*;
pub use noise::*;
