//! Defines `BuildPlan`, which settles what a bundle will hold: each side's commit, the recipe, and
//! the build commands. Native builds and Docker images both start from it, so that they build the
//! same thing.

use super::extras::ExtraFiles;
use super::recipe_choice::{self, ChosenRecipe};
use super::request::{BuildRequest, VarsKeptInBundle};
use super::sides;
use super::working_tree::{self, WorkingTreeFileTimes};
use crate::source::{ExportedTree, GitSource, RepoPreference, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{BundleManifest, Finding, PerSide, Side, SideId, UserText, Vars};
use bench_core::model::{Commit, Secret, secret};
use bench_core::{refuse, text, words};
use bench_read::readers::Workload;
use bench_read::recipe::template::{self, TemplateFiller};
use git2::Oid;
use std::path::{Path, PathBuf};

/// The default build commands, each with the file that selects it. The first file that exists in
/// the tree's build folder decides.
const DEFAULT_BUILD_COMMANDS: [(&str, &str); 5] = [
    ("GNUmakefile", "make"),
    ("Makefile", "make"),
    ("makefile", "make"),
    ("Cargo.toml", "cargo build --release"),
    (
        "CMakeLists.txt",
        "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build",
    ),
];

/// Everything that is needed to build the sides of a comparison: their commits, the recipe, the
/// build commands and the extra files.
pub struct BuildPlan {
    pub manifest: BundleManifest,
    pub workload: Workload,
    pub extras: ExtraFiles,
    /// The user's files that the plan depends on: recipes, overlays and inputs.
    pub files_read: Vec<PathBuf>,
    /// The secrets that were substituted into the build commands, which must be hidden if a build
    /// prints them.
    pub secrets: Vec<Secret>,
    /// The bundle is made for one comparison that runs straight away, so the cache may evict it
    /// later.
    pub is_run_immediately: bool,
    /// No compiler output is reused from stored builds, as `--force` asks.
    pub(super) builds_from_scratch: bool,
    /// Identifies this plan's bundle among those in the cache. Its digest is the folder's name.
    pub(super) cache_label: String,
    pub source: GitSource,
    file_times: WorkingTreeFileTimes,
    chosen_recipe: ChosenRecipe,
    /// The commit that the recipe and overlays are taken from: the original baseline.
    recipe_commit: Oid,
    /// For each side that is built, a string that changes whenever `git describe` might give its
    /// build another version.
    version_fingerprints: PerSide<Option<String>>,
    commits: PerSide<Oid>,
    /// Each side's build command with its variables filled in, or `None` if it needs no build.
    scripts: PerSide<Option<UserText>>,
}

impl BuildPlan {
    /// Resolves the request's revisions, chooses the recipe, and works out each side's build
    /// command.
    pub fn make(request: &BuildRequest) -> Result<BuildPlan> {
        let sides = sides::sides_of(request)?;
        let given = request
            .recipe
            .as_deref()
            .map(|name| ChosenRecipe::named(name, &request.working_folder))
            .transpose()?;
        let mut source = GitSource::open(
            request.repo.as_ref(),
            request.repo_preference,
            &request.working_folder,
        )?;
        let mut commits = sides::resolve(&mut source, &sides)?;
        let given = given.map_or_else(
            || working_tree::baseline_recipe(request, &source),
            |it| Ok(Some(it)),
        )?;
        let chosen = recipe_choice::choose(given, &source, &commits, &request.working_folder)?;
        let mut manifest = BundleManifest {
            name: chosen
                .workload
                .recipe
                .name
                .clone()
                .unwrap_or(source.name.clone()),
            repository: source.address.clone(),
            recipe_origin: chosen.origin.clone(),
            recipe: chosen.text.clone(),
            sides,
            notes: recipe_choice::ignored_recipe_note(&chosen, &request.working_folder)
                .into_iter()
                .collect(),
            ..BundleManifest::default()
        };
        let ages = working_tree::snapshot_sides(
            request,
            &chosen,
            &mut source,
            &mut commits,
            &mut manifest,
        )?;
        let extras = ExtraFiles::gather(&chosen, request, &source, &commits)?;
        let mut files_read = extras.files_read();
        files_read.extend(
            chosen
                .folder
                .as_ref()
                .map(|_| request.working_folder.join(&chosen.origin)),
        );
        files_read.extend(recipe_choice::nearest_recipe_file(&request.working_folder));
        let names = manifest
            .sides
            .iter()
            .map(|side| (&side.revision, side.variant.shown()));
        let mut plan = BuildPlan {
            cache_label: format!("{} {:?}", manifest.repository, Vec::from_iter(names)),
            recipe_commit: commits[SideId::A],
            manifest,
            extras,
            file_times: ages,
            files_read,
            secrets: Vec::new(),
            is_run_immediately: request.kept_vars == VarsKeptInBundle::UsedByBuild,
            builds_from_scratch: request.force,
            version_fingerprints: PerSide::new(),
            workload: chosen.workload.clone(),
            chosen_recipe: chosen,
            source,
            commits,
            scripts: PerSide::new(),
        };
        for side in plan.commits.keys() {
            plan.plan_side(side, request)
                .inspect_err(|_| log_notes(&plan.manifest.notes))?;
        }
        plan.note_commit_relations();
        plan.note_unused_recipe_keys()?;
        plan.manifest.vars = plan.kept_vars(request);
        plan.manifest.arguments = plan.reproducing_arguments(request);
        Ok(plan)
    }

    /// Replaces the sides with `commits`, for one step of a bisection or a history. The recipe and
    /// overlays remain those of the original baseline.
    pub fn switch_to_commits(&mut self, commits: &[Commit], request: &BuildRequest) -> Result<()> {
        self.cache_label = format!(
            "{} search {:?}",
            self.manifest.repository, request.revisions
        );
        self.commits = commits
            .iter()
            .map(|it| it.id.parse())
            .collect::<Result<_, _>>()?;
        for commit in &self.commits {
            self.source.fetch_files_of(*commit)?;
        }
        let with_recipe_commit = [self.recipe_commit]
            .into_iter()
            .chain(self.commits.clone())
            .collect();
        self.extras = ExtraFiles::gather(
            &self.chosen_recipe,
            request,
            &self.source,
            &with_recipe_commit,
        )?;
        let side = |it: &Commit| Side {
            revision: it.name.clone(),
            ..Side::default()
        };
        self.manifest.sides = commits.iter().map(side).collect();
        (self.version_fingerprints, self.scripts) = Default::default();
        self.manifest.build_vars.clear();
        self.secrets.clear();
        for side in self.commits.keys() {
            self.plan_side(side, request)?;
        }
        self.manifest.arguments = self.reproducing_arguments(request);
        Ok(())
    }

    /// Works out one side's build command, and fills in its entry in the manifest. Sides must be
    /// planned in order.
    fn plan_side(&mut self, id: SideId, request: &BuildRequest) -> Result<()> {
        let recipe = &self.workload.recipe;
        let values = self
            .workload
            .resolve_vars(&request.vars.clone().with(&self.manifest.sides[id].variant))?;
        let template = self.build_template(id, request)?;
        let names = template
            .iter()
            .flat_map(|template| template::placeholder_names(template.expose()));
        self.manifest
            .build_vars
            .extend(names.filter(|name| values.contains(name)).map(String::from));
        let script = template.map(|template| {
            let typed =
                TemplateFiller::exposing_secrets(&recipe.vars, &values).script(template.expose());
            let shown =
                TemplateFiller::hiding_secrets(&recipe.vars, &values).script(template.shown());
            UserText::shown_as(&typed, UserText::new(&shown).shown())
        });
        let side = &mut self.manifest.sides[id];
        side.commit = self.commits[id].to_string();
        side.changed_timers = self.source.changed_files(
            self.commits[SideId::A],
            self.commits[id],
            &recipe.build.timer_files,
        )?;
        side.build = script.as_ref().map(UserText::to_string);
        let version = script
            .as_ref()
            .map(|_| self.source.version_fingerprint(self.commits[id]));
        self.version_fingerprints.push(version.transpose()?);
        self.secrets.extend(values.secrets());
        self.secrets.extend(
            script
                .iter()
                .flat_map(|script| secret::find_secrets(script.expose())),
        );
        self.scripts.push(script);
        Ok(())
    }

    /// Returns a side's build command before its variables are filled in: the request's, else the
    /// recipe's, else the default for its tree. Returns `None` if there is nothing to build.
    fn build_template(&self, id: SideId, request: &BuildRequest) -> Result<Option<UserText>> {
        let recipe = &self.workload.recipe;
        let from_recipe = recipe
            .build_command(id, &self.manifest.sides[id])
            .map(UserText::new);
        if let Some(template) = request.build.clone().or(from_recipe) {
            return Ok((!template.expose().trim().is_empty()).then_some(template));
        }
        for (file, build) in DEFAULT_BUILD_COMMANDS {
            let path = Path::new(&recipe.build.folder).join(file);
            if self
                .source
                .file(self.commits[id], &path.to_string_lossy())?
                .is_some()
            {
                let program = template::placeholder_names(&recipe.run.command).next();
                if let Some(advice) = &recipe.build.custom_build_advice
                    && !program.is_some_and(|name| request.vars.contains(name))
                {
                    refuse!(
                        "`{build}` does not make what the recipe runs; pass --build with {advice}"
                    );
                }
                return Ok(Some(UserText::public(build)));
            }
        }
        Ok(None)
    }

    /// Adds notes about uncommitted changes that are not measured, and about candidates that are
    /// the same as the baseline or behind it.
    fn note_commit_relations(&mut self) {
        let includes_working_tree = self
            .manifest
            .sides
            .iter()
            .any(|side| side.revision == WORKING_TREE);
        if !includes_working_tree && self.source.has_uncommitted_changes() {
            self.manifest.notes.push(Finding::UncommittedChanges);
        }
        for side in self.commits.keys().filter(|side| side.is_candidate()) {
            let is_same_variant =
                self.manifest.sides[side].variant == self.manifest.sides[SideId::A].variant;
            if self.identical_earlier_side(side) == Some(SideId::A) && is_same_variant {
                self.manifest.notes.push(Finding::SameCommit { side });
            } else if self.file_times(SideId::A).is_none()
                && let Some((commits, base)) = self
                    .source
                    .commits_behind(self.commits[SideId::A], self.commits[side])
            {
                self.manifest.notes.push(Finding::BehindBaseline {
                    side,
                    commits,
                    merge_base: base.to_string(),
                });
            }
        }
    }

    /// Adds a note for each of the recipe's `[side.…]` keys and `timer_files` patterns that matches
    /// nothing.
    fn note_unused_recipe_keys(&mut self) -> Result<()> {
        let (recipe, manifest) = (&self.workload.recipe, &mut self.manifest);
        for key in recipe.unused_side_keys(&manifest.sides) {
            manifest.notes.push(Finding::NoSuchSide {
                key: text::sanitise_line(key),
            });
        }
        'patterns: for pattern in recipe.build.timer_files.chunks(1) {
            for commit in &self.commits {
                if !self.source.files_matching(*commit, pattern)?.is_empty() {
                    continue 'patterns;
                }
            }
            manifest.notes.push(Finding::NoTimerFile {
                pattern: text::sanitise_line(&pattern[0]),
            });
        }
        Ok(())
    }

    fn kept_vars(&self, request: &BuildRequest) -> Vars {
        let is_kept = |name: &str| {
            request.kept_vars == VarsKeptInBundle::All
                || self.manifest.build_vars.iter().any(|used| used == name)
        };
        let kept = request.vars.iter().filter(|(name, _)| is_kept(name));
        kept.map(|(name, value)| (name, value.clone())).collect()
    }

    /// Returns the command-line arguments that would build the same sides again.
    fn reproducing_arguments(&self, request: &BuildRequest) -> Vec<String> {
        let named = if request.vary.is_empty() {
            self.commits.len()
        } else {
            1
        };
        let word = |side: &Side| match side.revision.as_str() {
            // The name is kept instead of the commit id, because it selects the working tree or the
            // recipe's commands for that side.
            name if name == WORKING_TREE || self.workload.recipe.has_side_table(name) => {
                name.to_owned()
            }
            _ => format!("{:.12}", side.commit),
        };
        let mut words: Vec<String> = self.manifest.sides.iter().take(named).map(word).collect();
        let mut option =
            |flag: &str, value: &str| words.extend([flag.to_owned(), value.to_owned()]);
        if request.repo.is_some() || request.repo_preference == RepoPreference::Origin {
            option("--repo", &self.source.address);
        }
        if let Some(recipe) = &request.recipe {
            option("--recipe", recipe);
        }
        if let Some(build) = &request.build {
            option("--build", build.shown());
        }
        for overlay in &request.overlays {
            option("--overlay", overlay);
        }
        for axis in &request.vary {
            option("--vary", axis.assignment().shown());
        }
        if request.kept_vars == VarsKeptInBundle::All {
            for (name, value) in request.vars.iter() {
                option("--set", &format!("{name}={value}"));
            }
        }
        words
    }

    /// Returns the timestamps to give the changed files, if `side` is the working tree.
    pub fn file_times(&self, side: SideId) -> Option<&WorkingTreeFileTimes> {
        (self.manifest.sides[side].revision == WORKING_TREE).then_some(&self.file_times)
    }

    pub fn script(&self, side: SideId) -> Option<&UserText> {
        self.scripts[side].as_ref()
    }

    pub fn scripts(&self) -> impl Iterator<Item = &UserText> {
        self.scripts.iter().flatten()
    }

    /// Returns the text of every file called `name` in the root or the build folder of any side.
    pub fn contents_of_files_named(&self, name: &str) -> Vec<String> {
        let folder = Path::new(&self.workload.recipe.build.folder);
        let paths = [name.to_owned(), folder.join(name).display().to_string()];
        let files = self
            .commits
            .iter()
            .flat_map(|commit| paths.iter().map(|path| self.source.file(*commit, path)));
        files
            .flatten()
            .flatten()
            .map(|bytes| text::decode(&bytes))
            .collect()
    }

    /// Returns the first earlier side that has the same commit and build command, and so shares
    /// this side's build.
    pub fn identical_earlier_side(&self, side: SideId) -> Option<SideId> {
        let is_alike = |other: &SideId| {
            self.commits[*other] == self.commits[side] && self.scripts[*other] == self.scripts[side]
        };
        (0..side.0).map(SideId).find(is_alike)
    }

    /// Returns a digest of everything that bench puts into the side's build: the commit, its tags,
    /// the build command and folder, overlays and inputs. It does not cover the toolchain.
    pub fn fingerprint(&self, side: SideId) -> String {
        let script = self.script(side).map(UserText::expose);
        let folder = &self.workload.recipe.build.folder;
        text::digest(format!(
            "{} {:?} {script:?} {folder:?} {}",
            self.commits[side],
            self.version_fingerprints[side],
            self.extras.fingerprint(self.commits[side])
        ))
    }

    /// Returns a string that identifies how the side is built, whatever its commit: the repository,
    /// the build command and folder, and the inputs. Builds that agree in it may reuse each other's
    /// compiler output.
    pub fn reuse_fingerprint(&self, side: SideId) -> String {
        let script = self.script(side).map(UserText::expose);
        let (repository, folder) = (
            &self.manifest.repository,
            &self.workload.recipe.build.folder,
        );
        format!(
            "{repository:?} {script:?} {folder:?} {}",
            self.extras.inputs_fingerprint()
        )
    }

    /// Returns the side's name for messages, such as `B, pr/57 (aad8e13)`.
    pub fn title(&self, side: SideId) -> String {
        format!("{side}, {}", self.manifest.sides[side].title())
    }

    /// Writes the side's files, with overlays and links to inputs, into `tree`, which must not
    /// exist. A side that has a build command also gets a minimal `.git`.
    pub fn export(&self, side: SideId, tree: &Path) -> Result<ExportedTree> {
        let mut exported =
            self.source
                .export(self.commits[side], tree, self.script(side).is_some())?;
        self.file_times(side)
            .map_or(Ok(()), |file_times| file_times.apply_in(tree))?;
        self.extras.apply_to_tree(self.commits[side], tree)?;
        let replaced = self.extras.paths();
        exported
            .lfs_pointers
            .retain(|path| !replaced.contains(path.as_path()));
        Ok(exported)
    }
}

/// Logs the notes collected so far, for use when a command fails early. They normally appear in the
/// report's header, which is then never printed, and they may explain the error.
pub fn log_notes(notes: &[Finding]) {
    for note in notes {
        tracing::info!("note: {}", words::finding(note));
    }
}
