//! Mirrors the keys of `bench.toml` one for one, for deserialising. Only the types of the values
//! are checked here; the `compile` module checks the remaining rules. The manual's page on recipes
//! describes each key.

use super::agreement::Agreement;
use super::pattern::Pattern;
use super::vars::Var;
use bench_core::model::units::Decimal;
use bench_core::model::{Better, Order};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU8;

/// A `bench.toml` file as parsed, before validation. Each field is a top-level key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenRecipe {
    pub name: Option<String>,
    pub workload: Option<String>,
    #[serde(default)]
    pub detect: Vec<String>,
    pub build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_build: Option<String>,
    pub build_dir: Option<String>,
    pub run: String,
    pub run_dir: Option<String>,
    pub verify: Option<String>,
    pub gpu: Option<Gpu>,
    #[serde(default)]
    pub pin: bool,
    pub pin_cpus: Option<NonZeroU8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    pub staged: Option<bool>,
    pub side_by_side: Option<bool>,
    #[serde(default)]
    pub terminal: bool,
    #[serde(default)]
    pub ends: Ends,
    #[serde(default = "zero_only")]
    pub exit_codes: Vec<i32>,
    #[serde(default)]
    pub decimal: Decimal,
    #[serde(default)]
    pub timer_files: Vec<String>,
    #[serde(default)]
    pub overlay: Vec<String>,
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(default)]
    pub require: Vec<Pattern>,
    #[serde(default)]
    pub forbid: Vec<Pattern>,
    #[serde(default)]
    pub agree: Vec<Agreement>,
    #[serde(default)]
    pub unsupported: Vec<Pattern>,
    #[serde(default)]
    pub warn_if_uneven: Vec<Pattern>,
    #[serde(default)]
    pub redact: Vec<Pattern>,
    pub device: Option<Pattern>,
    #[serde(default)]
    pub vars: IndexMap<String, Var>,
    #[serde(default)]
    pub env: IndexMap<String, String>,
    #[serde(default)]
    pub side: IndexMap<String, SideCommands>,
    #[serde(default)]
    pub metric: Vec<WrittenMetric>,
    #[serde(default)]
    pub image: Image,
}

fn zero_only() -> Vec<i32> {
    vec![0]
}

/// The GPU programming interface that the benchmarked program uses.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Gpu {
    Opencl,
    Cuda,
    Vulkan,
    Metal,
}

/// What ends a launch of the benchmarked program: the recipe's `ends` key.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ends {
    /// The program exits by itself.
    #[default]
    Exit,
    /// The program runs until bench stops it, at the end of the measurement window.
    Window,
    /// bench stops the program once a line of its output matches the pattern.
    After(Pattern),
}

/// A recipe's `[side.KEY]` table: commands that replace the recipe's defaults for one of the
/// compared revisions.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SideCommands {
    pub build: Option<String>,
    pub run: Option<String>,
    pub verify: Option<String>,
}

/// A recipe's `[[metric]]` table as parsed, before validation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "struct WrittenMetric")]
pub struct WrittenMetric {
    pub name: Option<String>,
    pub format: Option<String>,
    pub column: Option<String>,
    pub rows: Option<Pattern>,
    pub skip_rows: Option<Pattern>,
    pub narrow: Option<bool>,
    pub kernel: Option<Pattern>,
    pub pattern: Option<Pattern>,
    pub json: Option<String>,
    pub json_name: Option<String>,
    pub file: Option<String>,
    pub section: Option<Pattern>,
    pub from: Option<Pattern>,
    pub until: Option<Pattern>,
    pub unit: Option<String>,
    pub better: Option<Better>,
    #[serde(default)]
    pub kind: WrittenKind,
    pub reduce: Option<Reduce>,
}

/// The `kind` key of a recipe's `[[metric]]` table, which says how the metric gets its values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WrittenKind {
    #[default]
    Reading,
    Count,
    Counter,
    Wall,
    Kernel,
}

/// How the readings that one launch printed for a metric are combined into one value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reduce {
    #[default]
    Median,
    Mean,
    Last,
    Max,
    Min,
}

/// A recipe's `[image]` table: the base images, system packages and extra files for building a
/// Docker image of the comparison.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "struct Image")]
pub struct Image {
    pub base: Option<String>,
    pub build_base: Option<String>,
    pub build_packages: Vec<String>,
    pub run_packages: Vec<String>,
    pub files: Vec<String>,
}
