//! Compares what the sides print besides their speed, with no help from the recipe. A
//! `PrintedOutput` keeps what one launch printed. An `OutputProfile` learns from a side's launches
//! which values are steady, and `differences` sets two profiles against each other.

mod compare;
mod meaning;
mod profile;
mod recorder;
#[cfg(test)]
mod tests;
mod trouble;
mod values;

pub use compare::{ComparisonContext, OutputDifferences, differences};
pub use meaning::names_the_problem;
pub use profile::{OutputProfile, QuotedValue};
pub use recorder::PrintedOutput;
