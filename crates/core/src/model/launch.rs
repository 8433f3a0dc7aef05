//! The data recorded for a launch, which is one start of one side's program. Launches are the
//! statistical sample: each contributes one value per metric, however many readings it printed.

use super::ids::{CellId, MetricId, SideId};
use super::kernel::KernelTime;
use indexmap::IndexMap;
use std::fmt;

/// Named counts that a reader keeps besides its metrics, such as the number of results that it
/// checked.
pub type ReaderCounts = IndexMap<String, u64>;

/// One start of one side's program, and everything that was measured during it.
#[derive(Debug, Clone, Default)]
pub struct Launch {
    pub cell: CellId,
    pub side: SideId,
    pub round: Round,
    pub purpose: LaunchPurpose,
    /// When the launch started, in seconds since the run began.
    pub start_s: f64,
    pub seconds: f64,
    /// The time from the launch's start to its first reading, in seconds. A staged launch is
    /// paused until its turn, and its clock starts at its release.
    pub startup_s: f64,
    /// One value per metric. It is empty unless the launch's purpose was to measure.
    pub samples: Vec<Sample>,
    /// The number of unusable readings, such as `0` or `inf`, that were ignored.
    pub unusable_readings: u64,
    /// The named counts that the reader kept, if any. They are boxed to save memory: few readers
    /// keep counts, and a run may have a million launches.
    pub reader_counts: Option<Box<ReaderCounts>>,
    pub gpu: Option<GpuReadings>,
    pub usage: ResourceUsage,
    /// The GPU kernel timings. They are empty unless the launch was traced, or the run's metrics
    /// are kernel times.
    pub kernels: Box<[KernelTime]>,
}

/// The CPU time and memory used by a launch, including all of its child processes.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResourceUsage {
    pub cpu_s: Option<f64>,
    /// The peak memory of the largest single process.
    pub peak_memory_mb: Option<f64>,
}

/// The number of a round, in which every side is launched once in one cell. Measured rounds count
/// from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(pub usize);

impl Round {
    /// The round number of unmeasured launches, such as those that verify or prime a side.
    pub const BEFORE_THE_FIRST: Round = Round(0);
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Why a side's program was launched.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LaunchPurpose {
    /// The launch runs the recipe's `verify` command.
    Verify,
    /// The launch is not measured. It fills caches, and shows how long the warm-up must be.
    Prime,
    #[default]
    Measure,
    /// The launch records only kernel timings, because tracing slows the program down.
    Trace,
    /// The launch runs under a sampling profiler, and is not measured.
    Profile,
}

/// One launch's value for one metric, in the metric's base unit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub metric: MetricId,
    pub value: f64,
    /// The resolution of the printed number: one unit of its last digit, as a fraction of the
    /// value.
    pub step: f64,
    /// The number of random events that the value was counted from, which sets its Poisson noise.
    pub events: Option<u64>,
    /// The relative change from the launch's first readings to its last, or 0 if they showed no
    /// steady trend.
    pub trend: f64,
    /// The readings' time-weighted mean divided by `value`, minus 1. It reveals stalls that the
    /// median hides.
    pub hidden: f64,
    /// The value as timed by bench's clock, for cross-checking the program's own timer.
    pub by_our_clock: Option<f64>,
}

/// The state of the GPU during one launch, as its driver reported it.
#[derive(Debug, Clone, Default)]
pub struct GpuReadings {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    /// The most GPU memory that was seen in use.
    pub peak_memory_mb: Option<f64>,
    /// The reasons for throttling: any of `power cap`, `thermal`, `hardware slowdown` and
    /// `power brake`.
    pub throttle_reasons: Vec<String>,
    /// Whether another process was using the GPU.
    pub used_by_another_process: bool,
}

impl Launch {
    pub fn sample(&self, metric: MetricId) -> Option<&Sample> {
        let is_for_metric = |sample: &&Sample| sample.metric == metric;
        // Samples are sorted by metric, except in some old records, which need the linear search.
        let index = self
            .samples
            .partition_point(|sample| sample.metric < metric);
        self.samples
            .get(index)
            .filter(is_for_metric)
            .or_else(|| self.samples.iter().find(is_for_metric))
    }

    pub fn reader_count(&self, name: &str) -> u64 {
        self.reader_counts
            .as_ref()
            .and_then(|counts| counts.get(name))
            .copied()
            .unwrap_or(0)
    }
}
