//! Defines `BuildRequest`, the user's build options as plain data. The command line fills it in, so
//! that the build code needs no knowledge of argument parsing.

use crate::source::{RepoPreference, WORKING_TREE};
use bench_core::model::{Check, UserText, VariableAxis, Vars};
use bench_core::store::attempts;
use std::path::PathBuf;

/// What the user asked to have built, before any revision or recipe has been looked up.
#[derive(Debug, Clone, Default)]
pub struct BuildRequest {
    /// The absolute path of the folder in which the checkout, the recipe and overlays are looked
    /// for.
    pub working_folder: PathBuf,
    pub revisions: Vec<String>,
    /// The user named no revisions, so `revisions` holds the default: HEAD and the working tree.
    pub has_default_revisions: bool,
    /// The value of `--repo`: the path or URL of the repository that holds the revisions.
    pub repo: Option<UserText>,
    pub repo_preference: RepoPreference,
    /// The value of `--recipe`: a built-in recipe's name, a file's path, or `-` for standard input.
    pub recipe: Option<String>,
    pub call: Option<CallRequest>,
    /// The value of `--build`: a command that replaces the recipe's build command.
    pub build_command: Option<UserText>,
    /// The values of `--with`: the Python packages of each side, or one for all.
    pub packages: Vec<UserText>,
    /// The values of `--command`: what each side runs, or one for all.
    pub commands: Vec<UserText>,
    /// The sides are measured on this machine straight away, so bare commands can run where they are.
    pub is_measured_here: bool,
    /// The values of `--overlay`, each `PATH` or `PATH=FILE`: files to copy into every side's tree.
    pub overlays: Vec<String>,
    /// The checks that `--accept` names. With `benchmark`, each side keeps its own benchmark.
    pub accept: Vec<Check>,
    /// The variables given to `--vary`. Each combination of their values becomes one side.
    pub vary: Vec<VariableAxis>,
    /// The values that the user gave to the recipe's variables, as with `--set`.
    pub vars: Vars,
    /// The names of the variables that the run sweeps.
    pub swept: Vec<String>,
    pub kept_vars: VarsKeptInBundle,
    /// Leave untracked programs and libraries out of the working tree, since no commit would have them.
    pub skips_untracked_binaries: bool,
    /// Build everything from scratch, ignoring all stored builds.
    pub force: bool,
}

/// What `--call` asks for.
#[derive(Debug, Clone)]
pub struct CallRequest {
    /// The function, as in `speed.py:case`, with its file's path from the root of the tree.
    pub function: String,
    /// The variables that the function gets unless the run sets them.
    pub default_vars: Vars,
}

impl BuildRequest {
    /// Whether `--vary`, `--with` or `--command` makes several sides.
    pub fn varies_more_than_code(&self) -> bool {
        !self.vary.is_empty() || self.packages.len() > 1 || self.commands.len() > 1
    }

    /// Returns the names of the variables that the options set, vary or sweep.
    pub(super) fn variable_names(&self) -> impl Iterator<Item = &str> {
        let set = self.vars.iter().map(|(name, _)| name);
        let varied = self.vary.iter().map(|it| it.name.as_str());
        set.chain(varied)
            .chain(self.swept.iter().map(String::as_str))
    }

    /// Fills in HEAD and the working tree as the revisions, if the user gave nothing else that makes
    /// sides. A saved attempt by itself is compared with the commit that it was made on.
    pub fn with_default_revisions(mut self) -> BuildRequest {
        if let [only] = &self.revisions[..]
            && only.starts_with(attempts::PREFIX)
            && !self.varies_more_than_code()
        {
            self.revisions.insert(0, format!("{only}^"));
        }
        if !self.revisions.is_empty() || self.varies_more_than_code() {
            return self;
        }
        BuildRequest {
            revisions: vec!["HEAD".into(), WORKING_TREE.into()],
            has_default_revisions: true,
            ..self
        }
    }
}

/// Which of the user's `--set` variables are saved in the bundle's manifest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum VarsKeptInBundle {
    #[default]
    All,
    /// Only the variables that a build command uses. This is for a bundle that is run immediately,
    /// where the other variables belong to that one run.
    UsedByBuild,
}
