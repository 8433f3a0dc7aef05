//! The checks that ask whether two sides did the same work, and the evidence that they find. All are
//! saved under the names that their variants and fields have here, so those names must not change.

use super::ids::{CellId, MetricId, SideId};
use super::lossless::LosslessFloats;
use super::verdict::Interval;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One of the checks that every comparison makes, by the name that `--accept` takes.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Check {
    Errors,
    Answers,
    Size,
    Timer,
    Work,
    KernelTime,
    Tuning,
    Dependencies,
    Benchmark,
    UnevenLine,
    SharedGpu,
}

impl Check {
    pub const NAMES: &[&str] = <Check as strum::VariantNames>::VARIANTS;
}

/// What one check found against comparing two sides in one cell. Unless the user accepted it, it
/// makes their verdicts `unreliable`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Doubt {
    pub check: Check,
    pub cell: CellId,
    /// The baseline and the candidate. In a search, they are the earlier and the later commit.
    pub sides: [SideId; 2],
    pub evidence: Evidence,
    pub is_accepted: bool,
}

/// A sign that two sides did not do the same work. Each pair of values holds the baseline's first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "found", rename_all = "snake_case")]
pub enum Evidence {
    /// Only one side prints this traceback, failed check, error count or `nan`.
    Trouble { is_in_candidate: bool, line: String },
    /// Each side steadily prints its own checksum or answer.
    OtherAnswer { lines: [String; 2] },
    /// Each side steadily prints its own problem size or amount of work.
    OtherSize { lines: [String; 2] },
    /// The sides make as many large copies to the GPU, but of these many bytes in all.
    OtherUploads { bytes: [u64; 2] },
    /// All kernels that the sides share take longer on one of them, and this one runs that many
    /// threads.
    OtherGrids { kernel: String, threads: [u64; 2] },
    /// The time that the program reports has changed, and the length of its launch has not.
    LaunchUnchanged {
        metric: String,
        #[serde(with = "LosslessFloats::<[f64; 2]>")]
        timed_s: [f64; 2],
        #[serde(with = "LosslessFloats::<[f64; 2]>")]
        launch_s: [f64; 2],
    },
    /// One side's time matches the GPU work behind it, and the other's is shorter than that work.
    ShorterThanGpuWork {
        metric: String,
        #[serde(with = "LosslessFloats::<[f64; 2]>")]
        timed_s: [f64; 2],
        #[serde(with = "LosslessFloats::<[f64; 2]>")]
        gpu_s: [f64; 2],
        kernel: String,
        calls: [u64; 2],
    },
    /// A rate differs by this factor, although the GPU does the same work and the launch takes as
    /// long.
    GpuWorkUnchanged {
        metric: String,
        #[serde(with = "LosslessFloats::<f64>")]
        factor: f64,
        kernel: String,
        calls: [u64; 2],
    },
    /// The faster side calls the main kernel far less often, and nothing takes its place.
    FewerCalls { kernel: String, calls: [u64; 2] },
    /// The time of one call is compared, and the sides split the work into other numbers of calls.
    OtherCallCount {
        kernel: String,
        calls: [u64; 2],
        #[serde(with = "LosslessFloats::<[f64; 2]>")]
        total_s: [f64; 2],
    },
    /// The time of one call is compared, and a call's time changed in step with its threads.
    OtherCallSize { kernel: String, threads: [u64; 2] },
    /// The candidate spends more time in kernels and copies that no row covers, mostly in this one.
    UnmeasuredKernels {
        kernel: String,
        #[serde(with = "LosslessFloats::<[f64; 2]>")]
        total_s: [f64; 2],
    },
    /// This file holds an autotuner's picks, and the difference was not seen again on fresh ones.
    UnconfirmedTuning { file: String },
    /// The sides ask for these versions of a package in `file`, and run on one installed copy.
    OtherPins {
        package: String,
        file: String,
        versions: [String; 2],
    },
    /// One side was given the first of these versions of a package, and loaded the second.
    OtherVersion {
        is_in_candidate: bool,
        package: String,
        versions: [String; 2],
    },
    /// The sides were asked to differ in their packages, and loaded none that differs.
    SamePackages,
    /// The sides differ in the benchmark's own files, which were replaced with the baseline's, and
    /// in nothing else that they read.
    OnlyBenchmarkChanged { files: Vec<String> },
    /// Only one side prints this line, which matches one of the recipe's `warn_if_uneven` patterns.
    UnevenLine { is_in_candidate: bool, line: String },
    /// Another process used the GPU during this many launches, out of `of` a side.
    UnevenSharing { launches: [usize; 2], of: usize },
}

impl Evidence {
    /// Returns the check that this evidence belongs to.
    pub fn check(&self) -> Check {
        match self {
            Evidence::Trouble { .. } => Check::Errors,
            Evidence::OtherAnswer { .. } => Check::Answers,
            Evidence::OtherSize { .. }
            | Evidence::OtherUploads { .. }
            | Evidence::OtherGrids { .. } => Check::Size,
            Evidence::LaunchUnchanged { .. }
            | Evidence::ShorterThanGpuWork { .. }
            | Evidence::GpuWorkUnchanged { .. } => Check::Timer,
            Evidence::FewerCalls { .. } => Check::Work,
            Evidence::OtherCallCount { .. }
            | Evidence::OtherCallSize { .. }
            | Evidence::UnmeasuredKernels { .. } => Check::KernelTime,
            Evidence::UnconfirmedTuning { .. } => Check::Tuning,
            Evidence::OtherPins { .. } | Evidence::OtherVersion { .. } | Evidence::SamePackages => {
                Check::Dependencies
            }
            Evidence::OnlyBenchmarkChanged { .. } => Check::Benchmark,
            Evidence::UnevenLine { .. } => Check::UnevenLine,
            Evidence::UnevenSharing { .. } => Check::SharedGpu,
        }
    }
}

/// The outcome of measuring a difference again on freshly made caches, in which an autotuner may
/// have picked otherwise.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retuning {
    pub cell: CellId,
    pub sides: [SideId; 2],
    /// One of the files that were made afresh.
    pub file: String,
    /// How often the caches were made afresh.
    pub times: usize,
    /// The metrics whose change depended on the caches. Their intervals must cover these ranges.
    pub ranges: Vec<MetricRange>,
}

/// The confidence interval of one metric's change over several sets of caches.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricRange {
    pub metric: MetricId,
    #[serde(with = "LosslessFloats::<Interval>")]
    pub interval: Interval,
}
