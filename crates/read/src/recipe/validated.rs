//! Defines the validated `Recipe` that the rest of bench works with. Its settings are grouped by
//! the step that needs them: building, running, checking the output and reading the metrics.

use super::agreement::AgreementRule;
use super::metric::{MetricKind, MetricRule};
use super::outputs::OutputRule;
use super::pattern::RecipeRegex;
use super::raw::{EndCondition, GpuApi, RecipeImage, SideCommands};
use super::vars::VarDefinitions;
use bench_core::model::{Check, Side, SideId, SideOrder};
use indexmap::IndexMap;

/// A validated `bench.toml`: how to build a program, run it, check its output and read its speed.
#[derive(Debug, Clone)]
pub struct Recipe {
    pub name: Option<String>,
    /// The name of a built-in output reader for this particular program (the `workload` key).
    /// Without one, the output is read by the rules in `metrics` alone.
    pub builtin_reader: Option<String>,
    /// The files by which a built-in recipe recognises a source tree as its program's.
    pub identifying_files: Vec<String>,
    pub vars: VarDefinitions,
    pub build: RecipeBuild,
    pub run: RecipeRun,
    /// Files and folders outside the tree that all sides may read and write, whatever they hold.
    pub shared_paths: Vec<String>,
    /// The names of the variables that builds and launches get although they look secret.
    pub passed_secrets: Vec<String>,
    pub checks: OutputChecks,
    /// The metrics to measure. There is at least one, and the first is the primary metric.
    pub metrics: Vec<MetricRule>,
    pub image: RecipeImage,
    /// The recipe as JSON, for saving in a record. Unset keys are left out and secrets are hidden.
    pub redacted_json: serde_json::Value,
    /// The `[side.KEY]` tables, which override commands for one side. The key is the side's letter
    /// or its revision.
    pub(super) side_overrides: IndexMap<String, SideCommands>,
}

/// The part of a recipe that says how to build the program.
#[derive(Debug, Clone)]
pub struct RecipeBuild {
    pub command: Option<String>,
    /// The folder to build in, relative to the source tree's root. It is empty for the root itself.
    pub folder: String,
    /// If the default build command does not make the program, this tells the user what their
    /// `--build` command must do.
    pub custom_build_advice: Option<String>,
    /// Files or folders that are copied over every side's source tree before it is built.
    pub overlay: Vec<String>,
    /// The files that are overlays only for as long as the baseline lacks them.
    pub uncommitted_paths: Vec<String>,
    /// Files or folders that hold the benchmark and none of the measured code. Every side gets the
    /// baseline's.
    pub benchmark_paths: Vec<String>,
    /// Files or folders from outside git, which are stored once and linked into every side.
    pub shared_input_paths: Vec<String>,
    /// The paths of the submodules that are left as empty folders.
    pub skipped_submodules: Vec<String>,
    /// Globs for the source files that hold the program's timing code. If these differ between
    /// sides, the program's own timings cannot be compared.
    pub timing_code_globs: Vec<String>,
}

/// The part of a recipe that says how to launch the program.
#[derive(Debug, Clone)]
pub struct RecipeRun {
    pub command: String,
    /// The Python function that `command` times, as in `speed.py:case`, if the recipe has a `call`.
    pub call: Option<String>,
    /// A command that checks the program's correctness. It must succeed before any timing.
    pub verify: Option<String>,
    pub folder: RunFolder,
    pub env: IndexMap<String, String>,
    /// Whether to give the program a terminal, for programs that otherwise never flush their
    /// output.
    pub terminal: bool,
    /// Whether to ignore lines that the program overwrites after a carriage return.
    pub skips_redrawn_lines: bool,
    pub ends: EndCondition,
    /// The exit codes that count as success.
    pub exit_codes: Vec<i32>,
    pub gpu: Option<GpuApi>,
    pub pinning: RecipeCpuPinning,
    /// The order of the sides in each round, unless `--order` overrides it.
    pub order: Option<SideOrder>,
    /// Whether launches are started together, each paused at its first GPU call until its turn.
    /// With `None`, the first launches decide.
    pub is_staged: Option<bool>,
    /// Whether a Python program's launches may be forked from a preloaded parent.
    pub may_fork: bool,
    /// Whether sides with cold caches may make their first launches at the same time.
    pub allows_concurrent_cold_start: bool,
    /// Whether a `run` command or an environment variable uses the built-in `{seed}` placeholder.
    pub uses_seed: bool,
}

/// The working directory in which the benchmarked program is launched.
#[derive(Debug, Clone)]
pub enum RunFolder {
    /// A path relative to the source tree's root. It is empty for the root itself.
    InTree(String),
    /// The shallowest folder of the source tree that contains the program (`run_dir = "**"`).
    ContainingProgram,
}

/// A recipe's settings for pinning every launch to the same CPUs, which reduces noise.
#[derive(Debug, Clone, Copy)]
pub struct RecipeCpuPinning {
    /// Whether to pin when the command line does not say. With `None`, the first launches decide.
    pub by_default: Option<bool>,
    pub cpus_per_gpu: usize,
}

/// A recipe's checks on the program's output, other than its metrics. Each pattern is matched
/// against every line.
#[derive(Debug, Clone)]
pub struct OutputChecks {
    /// Patterns that must each appear in every launch.
    pub require: Vec<RecipeRegex>,
    /// Patterns that must not appear.
    pub forbid: Vec<RecipeRegex>,
    /// Patterns whose captures must be the same on all sides.
    pub agree: Vec<AgreementRule>,
    /// Files that each launch writes, and that must agree between the sides.
    pub outputs: Vec<OutputRule>,
    /// Patterns by which the program says that it does not support its settings.
    pub unsupported: Vec<RecipeRegex>,
    /// Patterns that stop a verdict if only one of its two sides prints them.
    pub warn_if_uneven: Vec<RecipeRegex>,
    /// Patterns that match secrets, which are hidden wherever the output is quoted.
    pub redact: Vec<RecipeRegex>,
    /// Captures the name of the device that the program uses, which must be the same on all sides.
    pub device: Option<RecipeRegex>,
    /// The default checks whose findings do not stop a verdict.
    pub accept: Vec<Check>,
}

impl OutputChecks {
    /// Whether a launch may pass only because some line was not printed.
    pub fn can_object_to_a_line(&self) -> bool {
        !(self.forbid.is_empty() && self.agree.is_empty() && self.warn_if_uneven.is_empty())
    }
}

impl Recipe {
    pub fn runs_until_stopped(&self) -> bool {
        matches!(self.run.ends, EndCondition::Window)
    }

    /// Returns whether the recipe measures GPU kernel times. Checking the first metric is enough,
    /// since kernel metrics cannot be mixed with other kinds.
    pub fn times_kernels(&self) -> bool {
        matches!(self.metrics[0].kind, MetricKind::Kernel(_))
    }

    pub fn reads_a_harness(&self) -> bool {
        self.metrics
            .iter()
            .any(|rule| matches!(rule.kind, MetricKind::Harness(_)))
    }

    pub fn measures_wall_time(&self) -> bool {
        self.metrics
            .iter()
            .any(|rule| matches!(rule.kind, MetricKind::Wall))
    }

    pub fn has_side_overrides(&self) -> bool {
        !self.side_overrides.is_empty()
    }

    /// Returns whether the recipe has a `[side.KEY]` table whose key is `revision`.
    pub fn has_side_table(&self, revision: &str) -> bool {
        self.side_overrides.contains_key(revision)
    }

    /// Returns the keys of the recipe's `[side.KEY]` tables.
    pub fn side_table_keys(&self) -> impl Iterator<Item = &String> {
        self.side_overrides.keys()
    }

    /// Returns the table that names the side by its revision, else by its letter, else by another
    /// name for its commit.
    fn side_commands(&self, id: SideId, side: &Side) -> Option<&SideCommands> {
        let letter = id.to_string();
        let keys = [&side.revision, &letter, &letter.to_lowercase()];
        let mut keys = keys.into_iter().chain(&side.recipe_table);
        keys.find_map(|key| self.side_overrides.get(key))
    }

    pub fn build_command(&self, id: SideId, side: &Side) -> Option<&str> {
        let overridden = self
            .side_commands(id, side)
            .and_then(|commands| commands.build.as_deref());
        overridden.or(self.build.command.as_deref())
    }

    pub fn run_command(&self, id: SideId, side: &Side) -> &str {
        let overridden = self
            .side_commands(id, side)
            .and_then(|commands| commands.run.as_deref());
        overridden.unwrap_or(&self.run.command)
    }

    pub fn verify_command(&self, id: SideId, side: &Side) -> Option<&str> {
        let overridden = self
            .side_commands(id, side)
            .and_then(|commands| commands.verify.as_deref());
        overridden.or(self.run.verify.as_deref())
    }
}
