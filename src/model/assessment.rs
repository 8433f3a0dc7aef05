//! What the measurements show, row by row.

use super::finding::{Conclusion, Finding};
use super::ids::{CellId, MetricId, SideId};
use super::kernel::KernelRow;
use super::metric::Better;
use super::verdict::{Interval, Verdict};

#[derive(Debug, Clone, Default)]
pub struct Assessment {
    /// One for each metric that A or the candidate gave in a cell, by cell, metric and side.
    pub rows: Vec<Row>,
    /// About the whole run.
    pub findings: Vec<Finding>,
    pub means: Vec<Mean>,
    /// Of the last cell. For each candidate, what matters most comes first.
    pub kernels: Vec<KernelRow>,
}

/// One candidate against A, on the geometric mean of a cell's primary rows.
#[derive(Debug, Clone)]
pub struct Mean {
    pub cell: CellId,
    pub side: SideId,
    pub rows: usize,
    /// The first row's. Those of the other direction count as their reciprocals.
    pub better: Better,
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

/// One candidate against A, on one metric in one cell.
#[derive(Debug, Clone)]
pub struct Row {
    pub cell: CellId,
    pub metric: MetricId,
    pub side: SideId,
    pub outcome: Outcome,
    /// The rounds in which A gave it, and the candidate did not.
    pub rounds_lacking: usize,
}

#[derive(Debug, Clone)]
pub enum Outcome {
    Compared(Box<Comparison>),
    /// A gave it, and the candidate did not.
    Missing,
    /// The candidate gave it, and A did not.
    Added,
    Skipped(Skip),
}

/// Why two sides had no chance to be compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skip {
    Failed,
    Unsupported,
    NotLaunched,
    /// In a sweep's best cell, where each side has settings of its own.
    OtherSettings,
}

#[derive(Debug, Clone)]
pub struct Comparison {
    pub a: Summary,
    pub b: Summary,
    pub delta_pct: f64,

    pub interval: Option<Interval>,
    /// What a gate goes by, where that is not `interval`.
    pub gate_interval: Option<Interval>,
    pub verdict: Verdict,
    pub conclusion: Conclusion,
    pub notes: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Summary {
    pub median: f64,
    pub spread_pct: f64,
    pub launches: usize,
}

impl Row {
    pub fn comparison(&self) -> Option<&Comparison> {
        match &self.outcome {
            Outcome::Compared(comparison) => Some(comparison),
            Outcome::Missing | Outcome::Added | Outcome::Skipped(_) => None,
        }
    }

    /// What rows are ordered by.
    pub fn key(&self) -> (CellId, MetricId, SideId) {
        (self.cell, self.metric, self.side)
    }
}

impl Assessment {
    pub fn compared(&self) -> impl DoubleEndedIterator<Item = (&Row, &Comparison)> {
        self.rows
            .iter()
            .filter_map(|row| Some((row, row.comparison()?)))
    }
}
