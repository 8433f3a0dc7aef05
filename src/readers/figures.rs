//! What a reader makes of one launch.

use crate::model::{Better, Clock, Sample, Tallies};

#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub readings: Vec<Reading>,
    /// Readings such as `0` or `inf` that were left out.
    pub skipped: u64,
    pub tallies: Option<Box<Tallies>>,
}

/// One launch's figure for one metric, or for one of its rows.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// Exactly as it was printed, since it tells rows apart.
    pub name: String,
    pub unit: String,
    /// What the recipe says, if anything.
    pub better: Option<Better>,
    pub clock: Clock,
    pub primary: bool,
    /// The unit turned into its reciprocal within the launch.
    pub flipped: bool,
    /// It fell silent for this long, while the program went on reporting.
    pub stalled_for: Option<std::time::Duration>,
    /// A line that it was read from.
    pub line: String,
    pub sample: Sample,
}
