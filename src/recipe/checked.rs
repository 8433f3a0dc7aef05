//! A recipe that is known to make sense, grouped by the step that needs each part.

use super::agreement::Agreement;
use super::metric::{MetricKind, MetricRule};
use super::pattern::Pattern;
use super::vars::Variables;
use super::written::{Ends, Gpu, Image, SideCommands};
use crate::model::{Order, PerSide, Side, SideId};
use indexmap::IndexMap;

#[derive(Debug, Clone)]
pub struct Recipe {
    pub name: Option<String>,
    /// The reader that knows this program. Without one, the metrics say all.
    pub reader: Option<String>,
    /// Files by which a built-in recipe recognises a tree.
    pub detect: Vec<String>,
    pub vars: Variables,
    pub build: Build,
    pub run: Run,
    pub checks: Checks,
    /// At least one. The first is the primary one.
    pub metrics: Vec<MetricRule>,
    pub image: Image,
    /// For the record: the keys that are set, without secrets.
    pub as_written: serde_json::Value,
    /// Commands that differ for one side, by its letter or its revision.
    pub(super) sides: IndexMap<String, SideCommands>,
}

#[derive(Debug, Clone)]
pub struct Build {
    pub command: Option<String>,
    /// Empty for the tree's root.
    pub folder: String,
    /// What `--build` must do, where the usual build will not serve.
    pub needed: Option<String>,
    pub overlay: Vec<String>,
    pub inputs: Vec<String>,
    pub timer_files: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Run {
    pub command: String,
    pub verify: Option<String>,
    pub folder: RunFolder,
    pub env: IndexMap<String, String>,
    pub terminal: bool,
    pub ends: Ends,
    pub exit_codes: Vec<i32>,
    pub gpu: Option<Gpu>,
    pub pinning: Pinning,
    pub order: Option<Order>,
    pub is_staged: bool,
    /// Sides with cold caches may start at the same time.
    pub starts_side_by_side: bool,
    /// Its commands or variables hold our own `{seed}`.
    pub takes_a_seed: bool,
}

#[derive(Debug, Clone)]
pub enum RunFolder {
    /// Empty for the tree's root.
    Inside(String),
    /// The shallowest one that holds the program.
    OfTheProgram,
}

#[derive(Debug, Clone, Copy)]
pub struct Pinning {
    pub by_default: bool,
    pub cpus_per_gpu: usize,
}

/// What the output must show besides figures.
#[derive(Debug, Clone)]
pub struct Checks {
    pub require: Vec<Pattern>,
    pub forbid: Vec<Pattern>,
    pub agree: Vec<Agreement>,
    pub unsupported: Vec<Pattern>,
    pub warn_if_uneven: Vec<Pattern>,
    pub redact: Vec<Pattern>,
    pub device: Option<Pattern>,
}

impl Recipe {
    pub fn runs_until_stopped(&self) -> bool {
        matches!(self.run.ends, Ends::Window)
    }

    /// Then all its metrics do.
    pub fn times_kernels(&self) -> bool {
        matches!(self.metrics[0].kind, MetricKind::Kernel(_))
    }

    pub fn takes_wall_time(&self) -> bool {
        self.metrics
            .iter()
            .any(|rule| matches!(rule.kind, MetricKind::Wall))
    }

    pub fn treats_sides_apart(&self) -> bool {
        !self.sides.is_empty()
    }

    pub fn names_a_side(&self, revision: &str) -> bool {
        self.sides.contains_key(revision)
    }

    /// The `[side.KEY]` tables that stand for none of these.
    pub fn unused_side_keys(&self, sides: &PerSide<Side>) -> Vec<&String> {
        let used = Vec::from_iter(
            sides
                .iter_enumerated()
                .flat_map(|(id, side)| keys_for(id, side)),
        );
        self.sides
            .keys()
            .filter(|key| !used.contains(key))
            .collect()
    }

    fn own_commands(&self, id: SideId, side: &Side) -> Option<&SideCommands> {
        keys_for(id, side)
            .iter()
            .find_map(|key| self.sides.get(key))
    }

    pub fn build_command(&self, id: SideId, side: &Side) -> Option<&str> {
        let own = self
            .own_commands(id, side)
            .and_then(|own| own.build.as_deref());
        own.or(self.build.command.as_deref())
    }

    pub fn run_command(&self, id: SideId, side: &Side) -> &str {
        let own = self
            .own_commands(id, side)
            .and_then(|own| own.run.as_deref());
        own.unwrap_or(&self.run.command)
    }

    pub fn verify_command(&self, id: SideId, side: &Side) -> Option<&str> {
        let own = self
            .own_commands(id, side)
            .and_then(|own| own.verify.as_deref());
        own.or(self.run.verify.as_deref())
    }
}

fn keys_for(id: SideId, side: &Side) -> [String; 3] {
    [
        side.revision.clone(),
        id.to_string(),
        id.to_string().to_lowercase(),
    ]
}
