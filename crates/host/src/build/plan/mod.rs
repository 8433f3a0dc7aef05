//! Defines `BuildPlan`, which says what a bundle will hold: each side's commit, the recipe, and the
//! build commands. Native builds and Docker images both start from it, so that they build the same
//! thing. A plan does not change once it is made; each step of a search gets a plan of its own.

mod export;
mod make;
mod notes;
mod side_build;

pub use side_build::DEFAULT_BUILD_COMMANDS;

use super::extras::ExtraFiles;
use super::recipe_choice::ChosenRecipe;
use super::working_tree::WorkingTreeMtimeOverrides;
use crate::source::{GitSource, WORKING_TREE};
use bench_core::model::{BundleManifest, PerSide, Secret, SideId, UserText, secret};
use bench_core::text;
use bench_read::readers::Workload;
use bench_runner::bundle::python::SidePhase;
use bench_runner::bundle::withheld;
use bench_runner::interrupt::Interrupt;
use bench_runner::packages::{PackageInstaller, PackageRequest};
use git2::Oid;
use side_build::SideBuild;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use notes::log_notes;

/// Everything that is needed to build the sides of a comparison: their commits, the recipe, the
/// build commands and the extra files.
pub struct BuildPlan {
    shared: Arc<SharedPlanContext>,
    manifest: BundleManifest,
    builds: PerSide<SideBuild>,
    extras: Arc<ExtraFiles>,
    cache_policy: CachePolicy,
}

/// The repository and the recipe from which builds are planned. The plans for all steps of a
/// bisection or a history share them.
struct SharedPlanContext {
    /// The repository. It is behind a lock because any step of a search may fetch more into it.
    source: Mutex<GitSource>,
    recipe: ChosenRecipe,
    /// The commit that the recipe and overlays are taken from: the baseline of the user's request.
    recipe_commit: Oid,
    /// The commits of the sides of the user's request.
    requested_commits: Vec<Oid>,
    /// The recipe files on disk that were read while choosing the recipe.
    recipe_files: Vec<PathBuf>,
    working_tree_times: WorkingTreeMtimeOverrides,
}

impl SharedPlanContext {
    fn source(&self) -> MutexGuard<'_, GitSource> {
        self.source
            .lock()
            .expect("no thread panics with the repository")
    }
}

/// How a bundle and its builds use bench's cache folder.
pub(super) struct CachePolicy {
    /// Identifies the bundle among those in the cache. Its digest is the folder's name.
    pub bundle_key: String,
    /// Names the folder that all comparisons with this baseline share, so that its caches stay warm.
    /// It is preferred unless another bench is using it.
    pub baseline_key: Option<String>,
    /// The bundle is made for one comparison that runs straight away, so the cache may evict it
    /// later.
    pub is_run_immediately: bool,
    /// No compiler output is reused from stored builds, as `--force` asks.
    pub builds_from_scratch: bool,
}

impl BuildPlan {
    pub fn manifest(&self) -> &BundleManifest {
        &self.manifest
    }

    pub fn workload(&self) -> &Workload {
        &self.shared.recipe.workload
    }

    pub fn extras(&self) -> &ExtraFiles {
        &self.extras
    }

    pub(super) fn cache_policy(&self) -> &CachePolicy {
        &self.cache_policy
    }

    /// Locks the repository that holds the sides' commits. Drop the guard before using the plan
    /// again, because some of its methods take the same lock.
    pub fn source(&self) -> MutexGuard<'_, GitSource> {
        self.shared.source()
    }

    /// Returns the user's files that the plan depends on: recipes, overlays, inputs and wheels.
    pub fn files_read(&self) -> Vec<PathBuf> {
        [
            self.extras.files_read(),
            self.shared.recipe_files.clone(),
            self.wheels(),
        ]
        .concat()
    }

    fn wheels(&self) -> Vec<PathBuf> {
        let requests = self.builds.iter().flat_map(|it| &it.packages);
        requests.flat_map(|it| it.wheel_paths.clone()).collect()
    }

    /// Returns the user's files that a side takes from the working tree although git does not track
    /// them.
    pub fn untracked_files(&self) -> Vec<PathBuf> {
        let root = self
            .source()
            .checkout()
            .map(Path::to_owned)
            .unwrap_or_default();
        self.manifest
            .untracked
            .iter()
            .map(|it| root.join(it))
            .collect()
    }

    /// Whether anyone can get all that the sides are made of, the recipe aside.
    pub fn is_public(&self) -> anyhow::Result<bool> {
        let commits = Vec::from_iter(self.builds.iter().map(|build| build.commit));
        Ok(self.extras.files_read().is_empty()
            && self.wheels().is_empty()
            && self.source().are_public(&commits)?)
    }

    /// Returns the secrets in the build commands and in the environment, which must be hidden if a
    /// build prints them.
    pub fn secrets(&self) -> Vec<Secret> {
        self.builds
            .iter()
            .flat_map(|build| &build.secrets)
            .chain(secret::in_environment())
            .cloned()
            .collect()
    }

    /// Returns the timestamps to give the changed files, if `side` is the working tree or a plain folder.
    pub fn file_times(&self, side: SideId) -> Option<&WorkingTreeMtimeOverrides> {
        [WORKING_TREE, ""]
            .contains(&&*self.manifest.sides[side].revision)
            .then_some(&self.shared.working_tree_times)
    }

    /// Returns the side's build command with its variables filled in, or `None` if it needs no
    /// build.
    pub fn script(&self, side: SideId) -> Option<&UserText> {
        self.builds[side].script.as_ref()
    }

    /// Returns the side's request for Python packages. Either all sides have one, or none has.
    pub fn packages(&self, side: SideId) -> Option<&PackageRequest> {
        self.builds[side].packages.as_ref()
    }

    /// Returns what installs the packages of `side` on this machine, for a side in `folder`.
    pub fn installer<'a>(
        &self,
        side: SideId,
        folder: &'a Path,
        interrupt: &'a Interrupt,
    ) -> PackageInstaller<'a> {
        PackageInstaller {
            title: self.title(side),
            side: folder,
            withheld: withheld::removals(&self.workload().recipe, SidePhase::Build),
            interrupt,
        }
    }

    /// Returns the build command of each side that needs a build.
    pub fn scripts(&self) -> impl Iterator<Item = &UserText> {
        self.builds.iter().filter_map(|build| build.script.as_ref())
    }

    /// Returns the text of every file called `name` in the root or the build folder of any side.
    pub fn contents_of_files_named(&self, name: &str) -> Vec<String> {
        let folder = Path::new(&self.workload().recipe.build.folder);
        let paths = [name.to_owned(), folder.join(name).display().to_string()];
        let source = self.source();
        let files = self.builds.iter().flat_map(|build| {
            paths
                .iter()
                .map(|path| source.read_file(build.commit, path))
        });
        files
            .flatten()
            .flatten()
            .map(|bytes| text::decode(&bytes))
            .collect()
    }

    /// Returns the first earlier side that has the same commit, build command and packages, and so shares
    /// this side's build.
    pub fn identical_earlier_side(&self, side: SideId) -> Option<SideId> {
        let is_identical = |other: &SideId| self.builds[*other].is_same_as(&self.builds[side]);
        (0..side.0).map(SideId).find(is_identical)
    }

    /// Returns a digest of everything that bench puts into the side's build: the commit, its tags,
    /// its missing Git LFS content, the build command and folder, overlays and inputs. It does not
    /// cover what the build takes from this machine.
    pub fn fingerprint(&self, side: SideId) -> String {
        let script = self.script(side).map(UserText::expose);
        let folder = &self.workload().recipe.build.folder;
        text::digest(format!(
            "{} {:?} {script:?} {folder:?} {}{}{}",
            self.builds[side].commit,
            self.builds[side].git_describe_fingerprint,
            self.extras.fingerprint(self.builds[side].commit),
            self.builds[side].lfs_fingerprint,
            self.workload().recipe.build.skipped_submodules.join("\n")
        ))
    }

    /// Returns a string that identifies how the side is built, whatever its commit: the repository,
    /// the build command and folder, and the inputs. Builds that agree in it may reuse each other's
    /// compiler output.
    pub fn reuse_fingerprint(&self, side: SideId) -> String {
        let script = self.script(side).map(UserText::expose);
        let repository = &self.manifest.repository;
        let folder = &self.workload().recipe.build.folder;
        format!(
            "{repository:?} {script:?} {folder:?} {}",
            self.extras.inputs_fingerprint()
        )
    }

    /// Says that a stored build of `side` serves, unless it is only packages or a command.
    pub(super) fn log_reuse(&self, side: SideId) {
        if self.script(side).is_some() || self.manifest.sides[side].label.is_none() {
            tracing::info!("{}: already built", self.title(side));
        }
    }

    /// Returns the side's name for messages, such as `B, pr/57 (aad8e13)`.
    pub fn title(&self, side: SideId) -> String {
        format!("{side}, {}", self.manifest.sides[side].title())
    }
}
