//! `bench.toml` as checked types.

pub mod builtin;
mod check;
mod pattern;
pub mod template;
mod vars;

pub use check::stays_inside;
pub use pattern::Pattern;
pub use vars::{Var, Vars};

use crate::units::Decimal;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const FILE_NAME: &str = "bench.toml";
pub const MAX_BYTES: usize = 256 * 1024;
/// Also the limit on the rows that a `name` capture may add.
pub const MAX_METRICS: usize = 500;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub name: Option<String>,
    /// Code in [`crate::workload`] that knows this program.
    pub workload: Option<String>,
    /// Files by which a built-in recipe recognises a tree.
    #[serde(default)]
    pub detect: Vec<String>,
    pub build: Option<String>,
    pub build_dir: Option<String>,
    pub run: String,
    pub run_dir: Option<String>,
    pub verify: Option<String>,
    pub gpu: Option<Gpu>,
    #[serde(default)]
    pub pin: bool,
    /// How many CPUs to pin to, for each GPU.
    pub pin_cpus: Option<std::num::NonZeroU8>,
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
    pub agree: Vec<Pattern>,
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
    /// Commands that differ for one side, by its letter or its revision.
    #[serde(default)]
    pub side: IndexMap<String, SideCommands>,
    #[serde(default, rename = "metric")]
    pub metrics: Vec<Metric>,
    #[serde(default)]
    pub image: Image,
}

fn zero_only() -> Vec<i32> {
    vec![0]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gpu {
    Opencl,
    Cuda,
    Vulkan,
    Metal,
}

impl Gpu {
    pub const ALL: [Gpu; 4] = [Gpu::Opencl, Gpu::Cuda, Gpu::Vulkan, Gpu::Metal];

    pub fn key(self) -> &'static str {
        match self {
            Gpu::Opencl => "opencl",
            Gpu::Cuda => "cuda",
            Gpu::Vulkan => "vulkan",
            Gpu::Metal => "metal",
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ends {
    #[default]
    Exit,
    Window,
    After(Pattern),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SideCommands {
    pub build: Option<String>,
    pub run: Option<String>,
    pub verify: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub name: Option<String>,
    pub pattern: Option<Pattern>,
    /// A path into JSON output, such as `results.*.speed`.
    pub json: Option<String>,
    /// The field that names each element that `*` stands for.
    pub json_name: Option<String>,
    /// Read this file after the launch, and not the output.
    pub file: Option<String>,
    /// A heading that gives its `name` or `unit` to the readings below it.
    pub section: Option<Pattern>,
    /// Reading starts at this line, and pauses at `until`.
    pub from: Option<Pattern>,
    pub until: Option<Pattern>,
    pub unit: Option<String>,
    pub better: Option<Better>,
    #[serde(default)]
    pub kind: Kind,
    #[serde(default)]
    pub reduce: Reduce,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
}

impl Better {
    /// Times are better low and all else high, so that leaving `better` out cannot turn a verdict over.
    pub fn usual_for(unit: &str) -> Better {
        if crate::units::is_duration(unit) { Better::Lower } else { Better::Higher }
    }

    /// The sign of a change for the better.
    pub fn sign(self) -> f64 {
        if self == Better::Higher { 1.0 } else { -1.0 }
    }

    pub fn word(self) -> &'static str {
        if self == Better::Higher { "higher" } else { "lower" }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Reading,
    Counter,
    Wall,
}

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

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Image {
    pub base: Option<String>,
    pub build_base: Option<String>,
    pub build_packages: Vec<String>,
    pub run_packages: Vec<String>,
    pub files: Vec<String>,
}

impl Recipe {
    /// Reads a recipe. Errors name `origin` and the line.
    pub fn parse(text: &str, origin: &str) -> anyhow::Result<Recipe> {
        check::parse(text, origin)
    }

    pub fn runs_until_stopped(&self) -> bool {
        matches!(self.ends, Ends::Window)
    }
}

impl Metric {
    pub fn title(&self) -> &str {
        let unnamed = if self.kind == Kind::Wall { "wall" } else { "value" };
        self.name.as_deref().unwrap_or(unnamed)
    }
}
