//! Mirrors the keys of `bench.toml` one for one, for deserialising. Only the types of the values
//! are checked here; the `compile` module checks the remaining rules. The manual's page on recipes
//! describes each key.

use super::agreement::{AgreementRule, Tolerance};
use super::outputs::RawOutput;
use super::pattern::RecipeRegex;
use super::vars::VarDefinition;
use bench_core::model::units::DecimalMark;
use bench_core::model::{BetterDirection, Check, SideOrder};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU8;

/// A `bench.toml` file as parsed, before validation. Each field is a top-level key.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RawRecipe {
    pub name: Option<String>,
    pub workload: Option<String>,
    #[serde(default)]
    pub detect: Vec<String>,
    pub build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_build: Option<String>,
    pub build_dir: Option<String>,
    pub run: Option<String>,
    pub call: Option<String>,
    pub tolerance: Option<Tolerance>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub warm_l2: bool,
    pub run_dir: Option<String>,
    pub verify: Option<String>,
    pub gpu: Option<GpuApi>,
    pub pin: Option<bool>,
    pub pin_cpus: Option<NonZeroU8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<SideOrder>,
    pub staged: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork: Option<bool>,
    pub side_by_side: Option<bool>,
    #[serde(default)]
    pub terminal: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_redrawn: bool,
    #[serde(default)]
    pub ends: EndCondition,
    #[serde(default = "default_exit_codes")]
    pub exit_codes: Vec<i32>,
    #[serde(default)]
    pub decimal: DecimalMark,
    #[serde(default)]
    pub timer_files: Vec<String>,
    #[serde(default)]
    pub overlay: Vec<String>,
    #[serde(default)]
    pub benchmark: Vec<String>,
    #[serde(default)]
    pub accept: Vec<Check>,
    #[serde(default)]
    pub inputs: Vec<String>,
    #[serde(default)]
    pub skip_submodules: Vec<String>,
    #[serde(default)]
    pub uncommitted: Vec<String>,
    #[serde(default)]
    pub shared: Vec<String>,
    #[serde(default)]
    pub pass_env: Vec<String>,
    #[serde(default)]
    pub require: Vec<RecipeRegex>,
    #[serde(default)]
    pub forbid: Vec<RecipeRegex>,
    #[serde(default)]
    pub agree: Vec<AgreementRule>,
    #[serde(default)]
    pub outputs: Vec<RawOutput>,
    #[serde(default)]
    pub unsupported: Vec<RecipeRegex>,
    #[serde(default)]
    pub warn_if_uneven: Vec<RecipeRegex>,
    #[serde(default)]
    pub redact: Vec<RecipeRegex>,
    pub device: Option<RecipeRegex>,
    #[serde(default)]
    pub vars: IndexMap<String, VarDefinition>,
    #[serde(default)]
    pub env: IndexMap<String, String>,
    #[serde(default)]
    pub side: IndexMap<String, SideCommands>,
    #[serde(default)]
    pub metric: Vec<RawMetric>,
    #[serde(default)]
    pub image: RecipeImage,
}

fn default_exit_codes() -> Vec<i32> {
    vec![0]
}

/// The GPU programming interface that the benchmarked program uses.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum GpuApi {
    Opencl,
    Cuda,
    Vulkan,
    Metal,
}

/// What ends a launch of the benchmarked program: the recipe's `ends` key.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndCondition {
    /// The program exits by itself.
    #[default]
    Exit,
    /// The program runs until bench stops it, at the end of the measurement window.
    Window,
    /// bench stops the program once a line of its output matches the pattern.
    After(RecipeRegex),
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
pub struct RawMetric {
    pub name: Option<String>,
    pub format: Option<String>,
    pub column: Option<String>,
    pub rows: Option<RecipeRegex>,
    pub skip_rows: Option<RecipeRegex>,
    pub narrow: Option<bool>,
    pub kernel: Option<RecipeRegex>,
    pub pattern: Option<RecipeRegex>,
    pub json: Option<String>,
    pub json_name: Option<String>,
    pub file: Option<String>,
    pub section: Option<RecipeRegex>,
    pub from: Option<RecipeRegex>,
    pub until: Option<RecipeRegex>,
    pub unit: Option<String>,
    pub better: Option<BetterDirection>,
    #[serde(default)]
    pub kind: RawMetricKind,
    pub reduce: Option<Reduction>,
}

/// The `kind` key of a recipe's `[[metric]]` table, which says how the metric gets its values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RawMetricKind {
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
pub enum Reduction {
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
pub struct RecipeImage {
    pub base: Option<String>,
    pub build_base: Option<String>,
    pub build_packages: Vec<String>,
    pub run_packages: Vec<String>,
    pub files: Vec<String>,
}
