//! Defines version 1 of the JSON format in which a run's record is saved. Saved records must keep
//! opening, so a key may be added with a default value, but is never changed or removed.
//!
//! The published `docs/record.schema.json` is generated from these types and their doc comments.

use super::typed::StoredTypedValue;
use crate::model::{
    BetterDirection, CellEnding, CellId, CodeFindings, Conclusion, FailedLaunch, Finding,
    HostProfile, Interval, Kernel, KernelRow, KernelTime, MetricId, RecordStatus, SideId,
    SideOrder, Software, Verdict,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

/// The values of recipe variables, by name.
pub type StoredVars = IndexMap<String, String>;

/// Returns the JSON Schema of a saved record.
pub fn schema() -> schemars::Schema {
    schemars::schema_for!(StoredRecord)
}

/// The saved result of one benchmark comparison on one machine. Values are in base units, and times
/// are in seconds.
// The two longest lists are type parameters, so that the writer can stream them instead of building
// a second copy in memory.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Record")]
pub struct StoredRecord<Launches = Vec<StoredLaunch>, Results = Vec<StoredComparison>> {
    /// The version of this format.
    pub format: u32,
    pub bench_version: String,
    pub id: String,
    /// When the run started, as an RFC 3339 timestamp.
    pub started: String,
    pub status: RecordStatus,
    /// How long the run took.
    pub seconds: f64,
    /// The command that repeats the run.
    pub command: String,
    /// The program that was measured.
    pub subject: StoredProgram,
    /// The revisions or variants that were compared. The first is the baseline, A.
    pub sides: Vec<StoredSide>,
    pub settings: StoredSettings,
    pub machine: StoredMachine,
    /// The quantities that were measured. The first is the primary metric.
    pub metrics: Vec<StoredMetric>,
    /// The combinations of settings that were measured. Only a sweep has more than one.
    pub cells: Vec<StoredCell>,
    /// The measured launches, in order. A side's nth launch in a cell belongs to round n.
    pub launches: Launches,
    /// The launches that only verified the program or filled its caches, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmeasured: Vec<StoredUnmeasuredLaunch>,
    /// The launches that were traced to time their GPU kernels, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traced: Vec<StoredLaunch>,
    /// The GPU kernels that were seen. Launches refer to them by their index in this list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<Kernel>,
    /// The comparison of each GPU kernel in the run's last cell. It is derived from the launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_table: Vec<KernelRow>,
    /// What was found out about the kernels' code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel_code: Option<CodeFindings>,
    /// The samples of the host's functions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<HostProfile>,
    /// The software that each side used besides the project's code, in the order of `sides`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub software: Vec<Software>,
    pub failures: Vec<StoredFailure>,
    pub warnings: Vec<String>,
    /// The typed value of each sentence in `warnings`, at the same index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub typed_warnings: Vec<StoredTypedValue<Finding>>,
    /// The comparison of each candidate with the baseline, for each metric and cell.
    pub results: Results,
    /// Each candidate's overall change across several metrics. It is derived from the launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub geometric_means: Vec<StoredGeometricMean>,
    /// Whether the run was sent to several machines. If so, its `BENCH_RESULT` lines name the
    /// machine, even if the other machines returned no record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_of_several: bool,
    /// How many other machines the run was sent to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_machines: usize,
    /// The metrics that only one of the baseline and a candidate reported, in some launches or in
    /// all. The list is derived from the launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uneven_rows: Vec<StoredOneSidedRow>,
    /// Whether the run's `BENCH_RESULT` lines carry the `part`, `machines` and `gaps` fields where
    /// those apply. These fields let a reader detect that lines are missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_its_lines: bool,
    /// Whether the record was recovered from a log that had lost some of the run's results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_results: bool,
    /// The candidates whose built files and commands are identical to the baseline's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identical_to_baseline: Vec<SideId>,
    /// The compiler flag that aligns functions, if the program was compiled for the CPU. Reports
    /// suggest it as a test for the effects of code layout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment_flag: Option<String>,
}

/// The program that a run measured, and the recipe that said how to run it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Subject")]
pub struct StoredProgram {
    pub name: String,
    pub repository: String,
    /// Where the recipe came from, as reports show it.
    pub recipe_origin: String,
    /// The recipe (`bench.toml`) as JSON, with secrets hidden.
    pub recipe: serde_json::Value,
    /// Whether `BENCH_RESULT` lines give the medians as `a_hs` and `b_hs` (hashes per second)
    /// instead of `a_value` and `b_value`.
    pub hash_rate_fields: bool,
    /// What to suggest when the sides' timers cannot be compared.
    pub timer_advice: Option<String>,
}

/// One of the revisions or variants that a run compared.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Side")]
pub struct StoredSide {
    /// The git revision as the user named it, such as `main`. It is empty for a folder outside git.
    pub revision: String,
    pub commit: String,
    /// The variable values that set this side apart from other variants of the same commit.
    pub variant: StoredVars,
    /// All that sets this side apart, if the sides differ in their packages or commands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The build command, with secrets hidden.
    pub build: Option<String>,
    /// The files with the program's timing code (the recipe's `timer_files`) whose content differs
    /// from the baseline's.
    pub changed_timers: Vec<String>,
    /// The key of the recipe's `[side.KEY]` table that names this side's commit in other words than
    /// `revision`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe_table: Option<String>,
}

/// The options that a run was made with.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Settings")]
pub struct StoredSettings {
    /// The number of launches per side on the fixed schedule. It is absent on the adaptive
    /// schedule.
    pub repeats: Option<usize>,
    /// The half-width of the confidence interval that the adaptive schedule aims for, in percent.
    pub precision_pct: f64,
    /// The largest change that still counts as no change, in percent.
    pub margin_pct: f64,
    /// The time limit of the adaptive schedule.
    pub max_time_s: Option<f64>,
    /// The slowdown beyond which the run fails (`--fail-if-slower`), in percent.
    pub fail_if_slower_pct: Option<f64>,
    /// The gain without which the run fails (`--require-faster`), in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub require_faster_pct: Option<f64>,
    /// The user's name for the run (`--label`).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The names of the metrics and cells that a candidate may lack without blocking the
    /// `--fail-if-slower` check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_missing: Vec<String>,
    /// The order in which the sides were launched in each round. If it is absent, they alternated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<SideOrder>,
    /// The random seed for shuffling the order of the sides, and of a sweep's cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    /// Whether launches were started together, each paused at its first GPU call until its turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged: bool,
    /// The values of the recipe's variables, with secrets hidden.
    pub vars: StoredVars,
}

/// The machine that a run was measured on.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Machine")]
pub struct StoredMachine {
    pub name: String,
    pub system: String,
    pub cpu: String,
    pub gpus: Vec<String>,
    pub driver: Option<String>,
    pub pinned_cpus: Vec<usize>,
    pub rental: Option<StoredRental>,
}

/// The identity and cost of a GPU machine that was rented for a run.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rental")]
pub struct StoredRental {
    pub machine_id: u64,
    /// The rented share of the machine's GPUs, from 0 to 1.
    pub share: Option<f64>,
    pub dollars_per_hour: f64,
    /// The total cost, as bench estimates it from the offer's prices.
    pub dollars: f64,
}

/// A quantity that a run measured, such as a throughput or a duration.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Metric")]
pub struct StoredMetric {
    pub name: String,
    pub unit: String,
    pub better: BetterDirection,
    /// Whether bench timed the value itself. It is false if the program's own timer did.
    pub our_clock: bool,
    /// Whether the adaptive schedule keeps measuring until this metric reaches the precision.
    pub primary: bool,
}

/// One combination of swept settings, and how measuring it went. A run that is not a sweep has a
/// single cell.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Cell")]
pub struct StoredCell {
    /// The values of the swept variables in this cell.
    pub vars: StoredVars,
    /// For each side, the cell in which it did best. Only a sweep's last cell has these: it
    /// measures each side again with its best settings.
    pub winners: Vec<Option<CellId>>,
    /// The sides whose program does not support this cell's settings.
    pub unsupported: Vec<SideId>,
    /// The time discarded at the start of each launch. It is absent if whole launches are measured.
    pub warmup_s: Option<f64>,
    /// The time measured in each launch after the warm-up. It is absent if whole launches are
    /// measured.
    pub window_s: Option<f64>,
    /// The variable values that bench chose itself, based on the first launches.
    pub tuned: StoredVars,
    /// Why measuring this cell stopped.
    pub ending: CellEnding,
}

/// One start of one side's program, with what was measured during it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Launch")]
pub struct StoredLaunch {
    pub cell: CellId,
    pub side: SideId,
    /// When the launch started, counted from the start of the run.
    pub start_s: f64,
    pub seconds: f64,
    /// The time from the program's start until it printed its first reading.
    pub startup_s: f64,
    pub samples: Box<[StoredSample]>,
    /// The number of unusable readings, such as `0` or `inf`, that were left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: u64,
    /// Named counts that a program-specific output reader kept, such as the number of results that
    /// it verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matches: Option<Box<IndexMap<String, u64>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Box<StoredGpuReadings>>,
    /// The CPU time used by all of the launch's processes together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_s: Option<f64>,
    /// The peak memory use of the launch's largest process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<f64>,
    /// The time spent in each GPU kernel. It is empty unless the launch was traced.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub kernels: Box<[KernelTime]>,
}

/// A start of a side's program that produced no measurements, such as one that only filled caches.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Unmeasured")]
pub struct StoredUnmeasuredLaunch {
    pub cell: CellId,
    pub side: SideId,
    pub purpose: StoredLaunchPurpose,
    pub start_s: f64,
    pub seconds: f64,
}

/// Why an unmeasured launch was made: `verify` ran the recipe's correctness check, and `prime`
/// filled caches before measuring began.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Purpose")]
pub enum StoredLaunchPurpose {
    Verify,
    Prime,
}

/// One launch's value for one metric.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Sample")]
pub struct StoredSample {
    pub metric: MetricId,
    pub value: f64,
    /// The resolution of the printed number: one unit of its last digit, divided by the value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: f64,
    /// The number of random events that the value was counted from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<u64>,
    /// The steady drift from the launch's first readings to its last, as a fraction.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trend: f64,
    /// How far the time-weighted mean of the readings is from the value: `mean / value - 1`. It
    /// reveals stalls that a median hides.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden: f64,
    /// The same quantity as timed by bench, to cross-check the program's own timer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_our_clock: Option<f64>,
}

/// The GPU's clocks, temperature, power and memory use during one launch.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "GpuReadings")]
pub struct StoredGpuReadings {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    /// The most GPU memory that was seen in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<f64>,
    /// The reasons why the GPU was throttled: any of `power cap`, `thermal`, `hardware slowdown`
    /// and `power brake`.
    pub throttled: Vec<String>,
    /// Whether another process was using the GPU.
    pub shared: bool,
}

/// An error that left one side without a result, in one cell or in the whole run.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Failure")]
pub struct StoredFailure {
    pub side: SideId,
    /// The cell in which the side failed. It is absent if the side gets no result in any cell.
    pub cell: Option<CellId>,
    pub message: String,
    /// The parts from which `message` is worded.
    #[serde(default, skip_serializing_if = "StoredTypedValue::is_absent")]
    pub typed_message: StoredTypedValue<FailedLaunch>,
}

/// The result of comparing one candidate with the baseline, A, on one metric in one cell.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Comparison")]
pub struct StoredComparison {
    pub cell: CellId,
    pub metric: MetricId,
    pub side: SideId,
    pub a: StoredSideSummary,
    pub b: StoredSideSummary,
    /// The change from the baseline to the candidate, in percent.
    pub delta_pct: f64,
    /// The 95% confidence interval of the change.
    pub interval: Option<Interval>,
    /// The interval that the `--fail-if-slower` check uses, if it differs from `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_interval: Option<Interval>,
    /// The number of decimal places that the percentages are shown with.
    pub decimals: usize,
    pub verdict: Verdict,
    pub conclusion: String,
    /// The typed value from which `conclusion` is worded.
    #[serde(default, skip_serializing_if = "StoredTypedValue::is_absent")]
    pub typed_conclusion: StoredTypedValue<Conclusion>,
    pub notes: Vec<String>,
    /// The typed value of each sentence in `notes`, at the same index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub typed_notes: Vec<StoredTypedValue<Finding>>,
    pub warnings: Vec<String>,
    /// The typed value of each sentence in `warnings`, at the same index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub typed_warnings: Vec<StoredTypedValue<Finding>>,
}

/// One candidate's overall change against the baseline: the geometric mean over the primary metrics
/// of one cell.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Mean")]
pub struct StoredGeometricMean {
    pub cell: CellId,
    pub side: SideId,
    /// The number of metrics that the mean covers.
    pub rows: usize,
    pub better: BetterDirection,
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

/// Summary statistics of one side's values for one metric.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Summary")]
pub struct StoredSideSummary {
    pub median: f64,
    /// The range of the values, `(max - min) / min`, in percent.
    pub spread_pct: f64,
    pub launches: usize,
}

/// A metric that only one of the baseline and a candidate reported, in some rounds or in all.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "UnevenRow")]
pub struct StoredOneSidedRow {
    pub cell: CellId,
    pub metric: MetricId,
    pub side: SideId,
    /// Whether the candidate reported the metric and the baseline did not.
    pub added: bool,
    /// The number of rounds in which the baseline reported the metric and the candidate did not.
    pub rounds_lacking: usize,
}

/// One update to the record of a run in progress, stored as one line of its journal file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredMeasurementUpdate {
    Machine(StoredMachine),
    /// Adds or replaces the metric at this index.
    Metric(usize, StoredMetric),
    /// Replaces the cell at this index.
    Cell(usize, StoredCell),
    /// Appends these GPU kernels to the record's list.
    Kernels(Vec<Kernel>),
    Code(CodeFindings),
    Profile(HostProfile),
    Software(Vec<Software>),
    Launch(StoredLaunch),
    Traced(StoredLaunch),
    Unmeasured(StoredUnmeasuredLaunch),
    /// Measuring this cell starts again, so its earlier launches count as unmeasured.
    Restart(CellId),
    Failure(StoredFailure),
    /// A warning, as its sentence and as its typed value.
    Finding {
        sentence: String,
        #[serde(default)]
        typed: StoredTypedValue<Finding>,
    },
    /// A warning as earlier releases wrote it, with only its sentence.
    Warning(String),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
