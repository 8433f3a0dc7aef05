//! The benchmarks that are not of the runner and its reports.

pub mod building;
pub mod hyperfine;
pub mod places;
