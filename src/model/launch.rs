//! One start of one side's program.

use super::ids::{CellId, MetricId, SideId};
use super::kernel::KernelTime;
use indexmap::IndexMap;
use std::fmt;

/// Counts that a reader keeps besides its figures, under names of its own.
pub type Tallies = IndexMap<String, u64>;

#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub cell: CellId,
    pub side: SideId,
    pub round: Round,
    pub purpose: Purpose,
    pub start_s: f64,
    pub seconds: f64,
    /// Until the first reading.
    pub startup_s: f64,
    /// Empty unless it was measured.
    pub samples: Vec<Sample>,
    /// Readings such as `0` or `inf` that were left out.
    pub skipped: u64,
    /// Boxed, since few readers keep any and a run may have a million launches.
    pub tallies: Option<Box<Tallies>>,
    pub gpu: Option<GpuReadings>,
    pub usage: Usage,
    /// Empty unless it was traced.
    pub kernels: Box<[KernelTime]>,
}

/// Of all of a launch's processes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub cpu_s: Option<f64>,
    /// The peak of the largest.
    pub memory_mb: Option<f64>,
}

/// A turn of every side in one cell. Measured rounds count from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(pub usize);

impl Round {
    pub const BEFORE_THE_FIRST: Round = Round(0);
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// The recipe's `verify` command.
    Verify,
    /// Fills caches, and shows the program's pace.
    Prime,
    #[default]
    Measure,
    /// Gives only the times of its kernels, since tracing slows the program.
    Trace,
}

/// One launch's figure for one metric, in its base unit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub metric: MetricId,
    pub value: f64,
    /// The last printed digit, relative to the value.
    pub step: f64,
    /// The number of random events that the value was counted from.
    pub events: Option<u64>,
    /// A steady relative change from the launch's first readings to its last.
    pub trend: f64,
    /// The mean of the readings over time, relative to the value, less 1: what their median hides.
    pub hidden: f64,
    /// The same figure by our own clock.
    pub by_our_clock: Option<f64>,
}

#[derive(Debug, Clone, Default)]
pub struct GpuReadings {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    /// The most that was seen in use.
    pub memory_mb: Option<f64>,
    /// Any of `power cap`, `thermal`, `hardware slowdown` and `power brake`.
    pub throttled: Vec<String>,
    /// Another process was using the card.
    pub shared: bool,
}

impl Launch {
    pub fn sample(&self, metric: MetricId) -> Option<&Sample> {
        let is_it = |sample: &&Sample| sample.metric == metric;
        // Samples are in the order of the metrics, except in some early records.
        let place = self
            .samples
            .partition_point(|sample| sample.metric < metric);
        self.samples
            .get(place)
            .filter(is_it)
            .or_else(|| self.samples.iter().find(is_it))
    }

    pub fn tally(&self, name: &str) -> u64 {
        self.tallies
            .as_ref()
            .and_then(|tallies| tallies.get(name))
            .copied()
            .unwrap_or(0)
    }
}
