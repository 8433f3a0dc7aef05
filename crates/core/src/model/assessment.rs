//! The results of analysing a run's measurements: a row for each metric of each candidate, with its
//! change, confidence interval and verdict. These types hold data only, so that every report format
//! shows the same conclusions.

use super::conclusion::Conclusion;
use super::finding::Finding;
use super::ids::{CellId, MetricId, SideId};
use super::kernel::KernelRow;
use super::metric::BetterDirection;
use super::profile::FunctionRow;
use super::verdict::{Interval, Verdict};

/// Everything that the analysis concluded from one run's measurements.
#[derive(Debug, Clone, Default)]
pub struct Assessment {
    /// One row for each metric that A or a candidate reported in a cell, sorted by cell, metric and
    /// side.
    pub rows: Vec<Row>,
    /// Warnings about the run as a whole.
    pub findings: Vec<Finding>,
    pub means: Vec<GeometricMean>,
    /// The per-kernel comparison for the run's last cell. Within each candidate, the kernels with
    /// the largest effect on GPU time come first.
    pub kernels: Vec<KernelRow>,
    pub timelines: Vec<super::TimelineComparison>,
    /// The comparison of the host's functions, if the run has profiled them.
    pub functions: Vec<FunctionRow>,
}

/// The change of one candidate against the baseline in the geometric mean of a cell's primary
/// metrics.
#[derive(Debug, Clone)]
pub struct GeometricMean {
    pub cell: CellId,
    pub side: SideId,
    /// The number of metrics in the mean.
    pub metric_count: usize,
    /// The direction of the first metric. Metrics of the opposite direction enter the mean as their
    /// reciprocals.
    pub better: BetterDirection,
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

/// The result of one candidate against the baseline, for one metric in one cell.
#[derive(Debug, Clone)]
pub struct Row {
    pub cell: CellId,
    pub metric: MetricId,
    pub side: SideId,
    pub outcome: RowOutcome,
    /// The number of rounds in which the baseline reported this metric and the candidate did not.
    pub rounds_missing: usize,
}

/// Whether a metric could be compared between the baseline and a candidate, and if not, why.
#[derive(Debug, Clone)]
pub enum RowOutcome {
    Compared(Box<Comparison>),
    /// Only the baseline reported the metric.
    OnlyInBaseline,
    /// Only the candidate reported the metric.
    OnlyInCandidate,
    Skipped(SkipReason),
}

/// Why a metric was not compared between the baseline and a candidate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SkipReason {
    /// One of the two sides failed.
    Failed,
    /// One of the two sides does not support the cell's settings.
    Unsupported,
    /// One of the two sides was never measured, or they have no round in common.
    NotLaunched,
    /// Only one side reported the metric in a sweep's final cell, where each side runs with its own
    /// best settings.
    BestSettingsDiffer,
}

/// The statistical comparison of a candidate (`b`) with the baseline (`a`) on one metric.
#[derive(Debug, Clone)]
pub struct Comparison {
    pub a: SideSummary,
    pub b: SideSummary,
    /// The change from the baseline to the candidate, in percent.
    pub delta_pct: f64,
    /// The confidence interval of the change, or `None` if there were too few launches for one.
    pub interval: Option<Interval>,
    /// The interval that the `--fail-if-slower` gate uses, where that differs from `interval`.
    pub gate_interval: Option<Interval>,
    /// The number of decimal places of the percentages, if this comparison was read from a saved
    /// record or a result line. Reports use it, so that they show the same digits again.
    pub stored_decimals: Option<usize>,
    pub verdict: Verdict,
    pub conclusion: Conclusion,
    pub notes: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

impl Comparison {
    /// Returns the size of the change as an absolute log ratio, so that halving and doubling are equal.
    pub fn abs_log_ratio(&self) -> f64 {
        (self.delta_pct / 100.0).ln_1p().abs()
    }
}

/// Descriptive statistics of one side's samples of one metric.
#[derive(Debug, Clone, Copy, Default)]
pub struct SideSummary {
    pub median: f64,
    /// How far the largest sample exceeds the smallest, in percent.
    pub spread_pct: f64,
    pub launches: usize,
}

impl Row {
    pub fn comparison(&self) -> Option<&Comparison> {
        match &self.outcome {
            RowOutcome::Compared(comparison) => Some(comparison),
            RowOutcome::OnlyInBaseline | RowOutcome::OnlyInCandidate | RowOutcome::Skipped(_) => {
                None
            }
        }
    }

    /// Returns the key by which rows are sorted.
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
