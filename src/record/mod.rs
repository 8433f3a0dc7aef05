//! The record of one comparison. Every report is drawn from it; `docs/record.schema.json` is made from these types.

mod change;
pub mod journal;
pub mod packed;
mod validate;

pub use change::Change;

use crate::recipe::{Better, Vars};
use crate::stats::{Confidence, Interval, Stopping, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;
pub const MAX_SIDES: usize = 26;

/// One comparison on one machine. Values are in base units, and times in seconds.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Record {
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
    /// The measured launches, in order.
    pub launches: Vec<Launch>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    pub results: Vec<Comparison>,
    /// Its result lines name the machine, even if the other machines gave no record.
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_of_several: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Complete,
    /// Interrupted or killed.
    #[default]
    Partial,
    /// The baseline failed, or every candidate did.
    Failed,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// Launches per side on the fixed schedule; absent on the adaptive one.
    pub repeats: Option<usize>,
    pub precision_pct: f64,
    pub margin_pct: f64,
    pub max_time_s: Option<f64>,
    pub fail_if_slower_pct: Option<f64>,
    pub vars: Vars,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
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

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Rental {
    pub machine_id: u64,
    /// The rented share of the machine's GPUs, from 0 to 1.
    pub share: Option<f64>,
    pub dollars_per_hour: f64,
    /// Our estimate of what it cost, from the offer's prices.
    pub dollars: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub better: Better,
    /// False when the figure comes from the program's own timer.
    pub our_clock: bool,
    /// The adaptive schedule waits for these to reach the precision.
    pub primary: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cell {
    /// The swept values.
    pub vars: Vars,
    /// Only in a sweep's last cell: the cell that each side was best in, and is measured in afresh.
    pub winners: Vec<Option<usize>>,
    /// Sides that do not support this cell.
    pub unsupported: Vec<usize>,
    pub warmup_s: Option<f64>,
    pub window_s: Option<f64>,
    /// Variables that bench chose from the first launches.
    pub tuned: Vars,
    pub ending: Ending,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    NotReached,
    Unfinished,
    Done,
    OutOfTime,
    /// The program prints too few digits for more launches to help.
    OutOfDigits,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub cell: usize,
    pub side: usize,
    pub start_s: f64,
    pub seconds: f64,
    /// Until the first reading.
    pub startup_s: f64,
    pub samples: Vec<Sample>,
    /// Readings such as `0` or `inf` that were left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matches: Option<Matches>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuReadings>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub metric: usize,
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
    /// The same figure by our own clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_our_clock: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Matches {
    /// Checked for being distinct and fitting the mask.
    pub printed: u64,
    /// Reported only as a number.
    pub overflow: u64,
    /// Also derived from the key.
    pub derived: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GpuReadings {
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub temperature_c: Option<f64>,
    pub power_w: Option<f64>,
    /// Any of `power cap`, `thermal`, `hardware slowdown` and `power brake`.
    pub throttled: Vec<String>,
    /// Another process was using the card.
    pub shared: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub side: usize,
    /// Absent when the side gets no result in any cell.
    pub cell: Option<usize>,
    pub message: String,
}

/// One candidate against A, on one metric in one cell.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    pub cell: usize,
    pub metric: usize,
    pub side: usize,
    pub a: Summary,
    pub b: Summary,
    pub delta_pct: f64,
    /// Holds at 95% together with those of all other results in the record.
    pub interval: Option<Interval>,
    /// How many the percentages are shown with.
    pub decimals: usize,
    pub verdict: Verdict,
    pub conclusion: String,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub median: f64,
    pub spread_pct: f64,
    pub launches: usize,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `A`, `B`, `C`…
pub fn letter(side: usize) -> char {
    ('A'..='Z').nth(side).unwrap_or('?')
}

/// `batch=1M,width=32`.
pub fn assignments(vars: &Vars) -> String {
    vars.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

impl Side {
    pub fn short_commit(&self) -> &str {
        self.commit.get(..7).unwrap_or(&self.commit)
    }

    /// What a result line calls it.
    pub fn name(&self) -> String {
        match self.variant.is_empty() {
            true => self.short_commit().to_owned(),
            false => self.variant.values().map(String::as_str).collect::<Vec<_>>().join(","),
        }
    }

    /// `pr/57 (aad8e13)`, or `kernel=v2 (aad8e13)`.
    pub fn title(&self) -> String {
        let name = if self.variant.is_empty() { self.revision.clone() } else { assignments(&self.variant) };
        if self.commit.is_empty() { name } else { format!("{name} ({})", self.short_commit()) }
    }
}

impl Cell {
    /// Empty outside a sweep.
    pub fn name(&self) -> String {
        if self.winners.is_empty() { assignments(&self.vars) } else { "best".to_owned() }
    }
}

impl Launch {
    pub fn sample(&self, metric: usize) -> Option<&Sample> {
        // Samples are nearly always in the order of the metrics.
        let in_place = self.samples.get(metric).filter(|sample| sample.metric == metric);
        in_place.or_else(|| self.samples.iter().find(|sample| sample.metric == metric))
    }
}

impl Record {
    pub fn new() -> Record {
        Record {
            format: FORMAT,
            bench_version: env!("CARGO_PKG_VERSION").to_owned(),
            id: uuid::Uuid::new_v4().simple().to_string(),
            started: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            ..Record::default()
        }
    }

    pub fn mode(&self) -> &str {
        self.settings.vars.get("mode").map_or("default", String::as_str)
    }

    pub fn is_sweep(&self) -> bool {
        self.cells.iter().any(|cell| !cell.name().is_empty())
    }

    pub fn has_failed(&self, side: usize, cell: usize) -> bool {
        self.failures.iter().any(|failure| failure.side == side && failure.cell.is_none_or(|failed| failed == cell))
    }

    pub fn confidence(&self) -> Confidence {
        let stopping = match (self.settings.repeats, self.settings.fail_if_slower_pct) {
            (Some(_), _) => Stopping::Planned,
            (None, None) => Stopping::OnWidth,
            (None, Some(_)) => Stopping::OnDecision,
        };
        Confidence { stopping, comparisons: self.metrics.len() * self.sides.len().saturating_sub(1) * self.cells.len() }
    }

    pub fn launches_by_cell(&self) -> Vec<Vec<&Launch>> {
        let mut cells = vec![Vec::new(); self.cells.len()];
        for launch in &self.launches {
            cells[launch.cell].push(launch);
        }
        cells
    }
}

/// One side's values of one metric, in order.
pub fn values(launches: &[&Launch], side: usize, metric: usize) -> Vec<f64> {
    let own = launches.iter().filter(|launch| launch.side == side);
    own.filter_map(|launch| Some(launch.sample(metric)?.value)).collect()
}
