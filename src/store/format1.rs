//! A record's file in format 1. Keys may be added with a default, and are never changed or removed.
//! `docs/record.schema.json` is made from these types.

use crate::model::{
    Better, CellId, Ending, Interval, Kernel, KernelRow, KernelTime, MetricId, Order, SideId,
    Status, Verdict,
};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

pub type Vars = IndexMap<String, String>;

pub fn schema() -> schemars::Schema {
    schemars::schema_for!(Record)
}

/// One comparison on one machine. Values are in base units, and times in seconds.
// The two long lists are parameters, so that they can be written without being held twice.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Record")]
pub struct Record<Launches = Vec<Launch>, Results = Vec<Comparison>> {
    /// The version of this format.
    pub format: u32,
    pub bench_version: String,
    pub id: String,
    /// RFC 3339.
    pub started: String,
    pub status: Status,
    pub seconds: f64,
    /// The command that repeats the run.
    pub command: String,
    pub subject: Subject,
    /// The first is the baseline, A.
    pub sides: Vec<Side>,
    pub settings: Settings,
    pub machine: Machine,
    /// The first is the primary one.
    pub metrics: Vec<Metric>,
    /// One, except in a sweep.
    pub cells: Vec<Cell>,
    /// The measured launches, in order. A side's nth launch in a cell belongs to round n.
    pub launches: Launches,
    /// The launches that gave no figures, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unmeasured: Vec<Unmeasured>,
    /// The launches that gave only the times of their kernels, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traced: Vec<Launch>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernels: Vec<Kernel>,
    /// Of the last cell. It follows from the launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kernel_table: Vec<KernelRow>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    pub results: Results,
    /// They follow from the launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub geometric_means: Vec<Mean>,
    /// Its result lines name the machine, even if the other machines gave no record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_of_several: bool,
    /// How many other machines the run was sent to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub other_machines: usize,
    /// Rows that a side lacks, in some launches or all. They follow from the launches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uneven_rows: Vec<UnevenRow>,
    /// Its result lines carry `part`, `machines` and `gaps` where those apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts_its_lines: bool,
    /// It was read from a log that had lost results.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_results: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Subject {
    pub name: String,
    pub repository: String,
    pub recipe_origin: String,
    pub recipe: serde_json::Value,
    /// Whether result lines carry `a_hs` and `b_hs`, and not `a_value` and `b_value`.
    pub hash_rate_fields: bool,
    /// What to suggest when the sides' timers cannot be compared.
    pub timer_advice: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Side {
    /// As the user named it.
    pub revision: String,
    pub commit: String,
    /// The variables that make this side a variant.
    pub variant: Vars,
    pub build: Option<String>,
    /// Timer files whose content differs from A's.
    pub changed_timers: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// Launches per side on the fixed schedule; absent on the adaptive one.
    pub repeats: Option<usize>,
    pub precision_pct: f64,
    pub margin_pct: f64,
    pub max_time_s: Option<f64>,
    pub fail_if_slower_pct: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_missing: Vec<String>,
    /// Of the sides in each round. Where it is absent, they alternated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// Of the shuffles: of the sides, and of a sweep's cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub staged: bool,
    pub vars: Vars,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    pub name: String,
    pub system: String,
    pub cpu: String,
    pub gpus: Vec<String>,
    pub driver: Option<String>,
    pub pinned_cpus: Vec<usize>,
    pub rental: Option<Rental>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rental {
    pub machine_id: u64,
    /// The rented share of the machine's GPUs, from 0 to 1.
    pub share: Option<f64>,
    pub dollars_per_hour: f64,
    /// Our estimate of what it cost, from the offer's prices.
    pub dollars: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub better: Better,
    /// False when the figure comes from the program's own timer.
    pub our_clock: bool,
    /// The adaptive schedule waits for these to reach the precision.
    pub primary: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cell {
    /// The swept values.
    pub vars: Vars,
    /// Only in a sweep's last cell: the cell that each side was best in, and is measured in afresh.
    pub winners: Vec<Option<CellId>>,
    /// Sides that do not support this cell.
    pub unsupported: Vec<SideId>,
    pub warmup_s: Option<f64>,
    pub window_s: Option<f64>,
    /// Variables that bench chose from the first launches.
    pub tuned: Vars,
    pub ending: Ending,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub cell: CellId,
    pub side: SideId,
    pub start_s: f64,
    pub seconds: f64,
    /// Until the first reading.
    pub startup_s: f64,
    pub samples: Box<[Sample]>,
    /// Readings such as `0` or `inf` that were left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: u64,
    /// Counts of what the program's reader checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matches: Option<Box<IndexMap<String, u64>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Box<GpuReadings>>,
    /// Of all its processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_s: Option<f64>,
    /// The peak of its largest process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<f64>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub kernels: Box<[KernelTime]>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unmeasured {
    pub cell: CellId,
    pub side: SideId,
    pub purpose: Purpose,
    pub start_s: f64,
    pub seconds: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Verify,
    Prime,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub metric: MetricId,
    pub value: f64,
    /// The last printed digit, relative to the value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: f64,
    /// The number of random events that the value was counted from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<u64>,
    /// A steady relative change from the launch's first readings to its last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trend: f64,
    /// The mean of the readings over time, relative to the value, less 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden: f64,
    /// The same figure by our own clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_our_clock: Option<f64>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GpuReadings {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    /// The most that was seen in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_mb: Option<f64>,
    /// Any of `power cap`, `thermal`, `hardware slowdown` and `power brake`.
    pub throttled: Vec<String>,
    /// Another process was using the card.
    pub shared: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub side: SideId,
    /// Absent when the side gets no result in any cell.
    pub cell: Option<CellId>,
    pub message: String,
}

/// One candidate against A, on one metric in one cell.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub cell: CellId,
    pub metric: MetricId,
    pub side: SideId,
    pub a: Summary,
    pub b: Summary,
    pub delta_pct: f64,

    pub interval: Option<Interval>,
    /// What a gate goes by, where that is not `interval`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_interval: Option<Interval>,
    /// How many the percentages are shown with.
    pub decimals: usize,
    pub verdict: Verdict,
    pub conclusion: String,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// One candidate against A, over a cell's primary rows.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Mean {
    pub cell: CellId,
    pub side: SideId,
    pub rows: usize,
    pub better: Better,
    pub delta_pct: f64,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub median: f64,
    pub spread_pct: f64,
    pub launches: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct UnevenRow {
    pub cell: CellId,
    pub metric: MetricId,
    pub side: SideId,
    /// The candidate has it, and A does not.
    pub added: bool,
    /// The rounds in which A gave it, and the candidate did not.
    pub rounds_lacking: usize,
}

/// A line of the journal.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Machine(Machine),
    /// Adds or replaces the one with this index.
    Metric(usize, Metric),
    Cell(usize, Cell),
    Kernels(Vec<Kernel>),
    Launch(Launch),
    Traced(Launch),
    Unmeasured(Unmeasured),
    /// This cell's launches so far count as unmeasured.
    Restart(CellId),
    Failure(Failure),
    Warning(String),
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
