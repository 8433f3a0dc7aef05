//! Simulated launches for the real schedule, shared by the calibration, the benchmarks and the tests.
#![allow(dead_code, unused_imports)] // Each of those uses a part.

pub mod bisection;
pub mod calibration;
pub mod figure;
pub mod kernels;
mod launches;
mod noise;
pub mod suites;

pub use launches::*;
pub use noise::*;
