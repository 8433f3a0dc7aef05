//! The description of a bundle, which is a movable folder of built sides. It lets another machine
//! run the sides without the repository that they came from.

use super::finding::Finding;
use super::ids::{PerSide, SideId};
use super::plan::Side;
use super::secret::HIDDEN;
use super::vars::Vars;

/// The most changed files that a manifest lists for one side.
pub const MAX_CHANGED_FILES: usize = 10_000;

/// Describes a bundle (a folder of built sides): its sides, its recipe, and how it was made.
#[derive(Debug, Clone, Default)]
pub struct BundleManifest {
    pub name: String,
    pub repository: String,
    /// Where the recipe came from, as reports show it.
    pub recipe_origin: String,
    /// The recipe's text.
    pub recipe: String,
    /// The variables that were set when the bundle was made.
    pub vars: Vars,
    /// The variables that a build used, and that a run therefore cannot change.
    pub build_vars: Vec<String>,
    pub sides: PerSide<Side>,
    /// The files that a side took from the working tree although git does not track them.
    pub untracked: Vec<String>,
    /// For each side, the files and submodules in which its tree differs from the baseline's. It is
    /// empty if the bundle does not say.
    pub changed_files: PerSide<Vec<String>>,
    pub notes: Vec<Finding>,
    pub warnings: Vec<Finding>,
    /// The platform of a native build, such as `linux/amd64`. It is empty if nothing was compiled
    /// natively.
    pub native_build_platform: String,
    /// The GPU models of the machine that built the sides, if `nvcc -arch=native` compiled for them.
    pub built_for_gpus: Vec<String>,
    /// The arguments with which `bench compare` would build these sides again, with secrets
    /// redacted.
    pub rebuild_arguments: Vec<String>,
    /// Whether the sides are bare commands that run in the folder `repository`, and have empty trees.
    pub runs_in_place: bool,
    /// The precision to aim for unless the run says, in place of the usual one.
    pub default_precision_pct: Option<f64>,
}

impl BundleManifest {
    /// Hides a command given with `--build`, before the manifest goes into an image. The whole
    /// command is hidden, because no pattern finds every token that it may contain.
    pub fn with_build_command_hidden(mut self) -> BundleManifest {
        let mut from_build_flag = self
            .rebuild_arguments
            .iter_mut()
            .skip_while(|argument| *argument != "--build");
        if let Some(command) = from_build_flag.nth(1) {
            *command = HIDDEN.to_owned();
            for build in self.sides.iter_mut().filter_map(|side| side.build.as_mut()) {
                *build = HIDDEN.to_owned();
            }
        }
        self
    }

    /// Returns the variables that the user chose for one launch. In rising order of precedence,
    /// they are the bundle's, the run's, the side's and the cell's.
    pub fn user_vars(&self, run_vars: &Vars, side: SideId, cell_vars: &Vars) -> Vars {
        self.vars
            .clone()
            .with(run_vars)
            .with(&self.sides[side].variant)
            .with(cell_vars)
    }
}
