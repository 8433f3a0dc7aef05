//! Defines `BuildPlan`, which settles what a bundle will hold: each side's commit, the recipe, and
//! the build commands. Native builds and Docker images both start from it, so that they build the
//! same thing.

use super::extras::Extras;
use super::recipe_choice::{self, Chosen};
use super::request::{BuildRequest, KeptVars};
use super::sides;
use super::working_tree::{self, Ages};
use crate::source::{Exported, Prefer, Source, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{Commit, Secret, secret};
use bench_core::model::{Finding, Manifest, PerSide, Side, SideId, UserText, Vars};
use bench_core::{refuse, text, words};
use bench_read::readers::Workload;
use bench_read::recipe::template::{self, Filler};
use git2::Oid;
use std::path::{Path, PathBuf};

/// The default build commands, each with the file that selects it. The first file that exists in
/// the tree's build folder decides.
const USUAL_BUILDS: [(&str, &str); 5] = [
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
pub struct Blueprint {
    pub manifest: Manifest,
    pub workload: Workload,
    pub extras: Extras,
    /// The user's files that the plan depends on: recipes, overlays and inputs.
    pub files_read: Vec<PathBuf>,
    /// The secrets that were substituted into the build commands, which must be hidden if a build
    /// prints them.
    pub secrets: Vec<Secret>,
    /// The bundle is made for one comparison that runs straight away, so the cache may evict it
    /// later.
    pub is_run_at_once: bool,
    /// No compiler output is reused from stored builds, as `--force` asks.
    pub(super) builds_from_nothing: bool,
    /// Identifies this plan's bundle among those in the cache. Its digest is the folder's name.
    pub(super) label: String,
    pub source: Source,
    ages: Ages,
    chosen: Chosen,
    /// The commit that the recipe and overlays are taken from: the original baseline.
    judge: Oid,
    /// For each side that is built, a string that changes whenever `git describe` might give its
    /// build another version.
    versions: PerSide<Option<String>>,
    commits: PerSide<Oid>,
    /// Each side's build command with its variables filled in, or `None` if it needs no build.
    scripts: PerSide<Option<UserText>>,
}

impl Blueprint {
    /// Resolves the request's revisions, chooses the recipe, and works out each side's build
    /// command.
    pub fn make(request: &BuildRequest) -> Result<Blueprint> {
        let sides = sides::named_by(request)?;
        let given = request
            .recipe
            .as_deref()
            .map(|name| Chosen::named(name, &request.working_folder))
            .transpose()?;
        let mut source = Source::open(
            request.repo.as_ref(),
            request.prefer,
            &request.working_folder,
        )?;
        let mut commits = sides::resolve(&mut source, &sides)?;
        let given =
            given.map_or_else(|| working_tree::recipe(request, &source), |it| Ok(Some(it)))?;
        let chosen = recipe_choice::choose(given, &source, &commits, &request.working_folder)?;
        let mut manifest = Manifest {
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
            notes: recipe_choice::passed_over(&chosen, &request.working_folder)
                .into_iter()
                .collect(),
            ..Manifest::default()
        };
        let ages = working_tree::take(request, &chosen, &mut source, &mut commits, &mut manifest)?;
        let extras = Extras::gather(&chosen, request, &source, &commits)?;
        let mut files_read = extras.files_read();
        files_read.extend(
            chosen
                .folder
                .as_ref()
                .map(|_| request.working_folder.join(&chosen.origin)),
        );
        files_read.extend(recipe_choice::nearby_file(&request.working_folder));
        let names = manifest
            .sides
            .iter()
            .map(|side| (&side.revision, side.variant.shown()));
        let mut plan = Blueprint {
            label: format!("{} {:?}", manifest.repository, Vec::from_iter(names)),
            judge: commits[SideId::A],
            manifest,
            extras,
            ages,
            files_read,
            secrets: Vec::new(),
            is_run_at_once: request.kept_vars == KeptVars::ThoseBuiltWith,
            builds_from_nothing: request.force,
            versions: PerSide::new(),
            workload: chosen.workload.clone(),
            chosen,
            source,
            commits,
            scripts: PerSide::new(),
        };
        for side in plan.commits.keys() {
            plan.describe_side(side, request)
                .inspect_err(|_| recall(&plan.manifest.notes))?;
        }
        plan.note_relations();
        plan.note_idle_keys()?;
        plan.manifest.vars = plan.kept_vars(request);
        plan.manifest.arguments = plan.arguments(request);
        Ok(plan)
    }

    /// Replaces the sides with `commits`, for one step of a bisection or a history. The recipe and
    /// overlays remain those of the original baseline.
    pub fn turn_to(&mut self, commits: &[Commit], request: &BuildRequest) -> Result<()> {
        self.label = format!(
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
        let with_recipe_commit = [self.judge]
            .into_iter()
            .chain(self.commits.clone())
            .collect();
        self.extras = Extras::gather(&self.chosen, request, &self.source, &with_recipe_commit)?;
        let side = |it: &Commit| Side {
            revision: it.name.clone(),
            ..Side::default()
        };
        self.manifest.sides = commits.iter().map(side).collect();
        (self.versions, self.scripts) = Default::default();
        self.manifest.build_vars.clear();
        self.secrets.clear();
        for side in self.commits.keys() {
            self.describe_side(side, request)?;
        }
        self.manifest.arguments = self.arguments(request);
        Ok(())
    }

    /// Works out one side's build command, and fills in its entry in the manifest. Sides must be
    /// planned in order.
    fn describe_side(&mut self, id: SideId, request: &BuildRequest) -> Result<()> {
        let recipe = &self.workload.recipe;
        let values = self
            .workload
            .values(&request.vars.clone().with(&self.manifest.sides[id].variant))?;
        let template = self.build_template(id, request)?;
        let names = template
            .iter()
            .flat_map(|template| template::names(template.expose()));
        self.manifest
            .build_vars
            .extend(names.filter(|name| values.contains(name)).map(String::from));
        let script = template.map(|template| {
            let typed = Filler::exposing(&recipe.vars, &values).script(template.expose());
            let shown = Filler::showing(&recipe.vars, &values).script(template.shown());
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
            .map(|_| self.source.version(self.commits[id]));
        self.versions.push(version.transpose()?);
        self.secrets.extend(values.secrets());
        self.secrets.extend(
            script
                .iter()
                .flat_map(|script| secret::found_in(script.expose())),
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
        for (file, build) in USUAL_BUILDS {
            let path = Path::new(&recipe.build.folder).join(file);
            if self
                .source
                .file(self.commits[id], &path.to_string_lossy())?
                .is_some()
            {
                let program = template::names(&recipe.run.command).next();
                if let Some(advice) = &recipe.build.needed
                    && !program.is_some_and(|name| request.vars.contains(name))
                {
                    refuse!(
                        "`{build}` does not make what the recipe runs; pass --build with {advice}"
                    );
                }
                return Ok(Some(UserText::open(build)));
            }
        }
        Ok(None)
    }

    /// Adds notes about uncommitted changes that are not measured, and about candidates that are
    /// the same as the baseline or behind it.
    fn note_relations(&mut self) {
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
            if self.twin(side) == Some(SideId::A) && is_same_variant {
                self.manifest.notes.push(Finding::SameCommit { side });
            } else if self.ages(SideId::A).is_none()
                && let Some((commits, base)) = self
                    .source
                    .behind(self.commits[SideId::A], self.commits[side])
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
    fn note_idle_keys(&mut self) -> Result<()> {
        let (recipe, manifest) = (&self.workload.recipe, &mut self.manifest);
        for key in recipe.unused_side_keys(&manifest.sides) {
            manifest.notes.push(Finding::NoSuchSide {
                key: text::foreign(key),
            });
        }
        'patterns: for pattern in recipe.build.timer_files.chunks(1) {
            for commit in &self.commits {
                if !self.source.files_matching(*commit, pattern)?.is_empty() {
                    continue 'patterns;
                }
            }
            manifest.notes.push(Finding::NoTimerFile {
                pattern: text::foreign(&pattern[0]),
            });
        }
        Ok(())
    }

    fn kept_vars(&self, request: &BuildRequest) -> Vars {
        let is_kept = |name: &str| {
            request.kept_vars == KeptVars::All
                || self.manifest.build_vars.iter().any(|used| used == name)
        };
        let kept = request.vars.iter().filter(|(name, _)| is_kept(name));
        kept.map(|(name, value)| (name, value.clone())).collect()
    }

    /// Returns the command-line arguments that would build the same sides again.
    fn arguments(&self, request: &BuildRequest) -> Vec<String> {
        let named = if request.vary.is_empty() {
            self.commits.len()
        } else {
            1
        };
        let word = |side: &Side| match side.revision.as_str() {
            // The name is kept instead of the commit id, because it selects the working tree or the
            // recipe's commands for that side.
            name if name == WORKING_TREE || self.workload.recipe.names_a_side(name) => {
                name.to_owned()
            }
            _ => format!("{:.12}", side.commit),
        };
        let mut words: Vec<String> = self.manifest.sides.iter().take(named).map(word).collect();
        let mut option =
            |flag: &str, value: &str| words.extend([flag.to_owned(), value.to_owned()]);
        if request.repo.is_some() || request.prefer == Prefer::Origin {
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
        if request.kept_vars == KeptVars::All {
            for (name, value) in request.vars.iter() {
                option("--set", &format!("{name}={value}"));
            }
        }
        words
    }

    /// Returns the timestamps to give the changed files, if `side` is the working tree.
    pub fn ages(&self, side: SideId) -> Option<&Ages> {
        (self.manifest.sides[side].revision == WORKING_TREE).then_some(&self.ages)
    }

    pub fn script(&self, side: SideId) -> Option<&UserText> {
        self.scripts[side].as_ref()
    }

    pub fn scripts(&self) -> impl Iterator<Item = &UserText> {
        self.scripts.iter().flatten()
    }

    /// Returns the text of every file called `name` in the root or the build folder of any side.
    pub fn texts_named(&self, name: &str) -> Vec<String> {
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
    pub fn twin(&self, side: SideId) -> Option<SideId> {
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
            self.versions[side],
            self.extras.fingerprint(self.commits[side])
        ))
    }

    /// Returns a string that identifies how the side is built, whatever its commit: the repository,
    /// the build command and folder, and the inputs. Builds that agree in it may reuse each other's
    /// compiler output.
    pub fn lineage(&self, side: SideId) -> String {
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
    pub fn export(&self, side: SideId, tree: &Path) -> Result<Exported> {
        let mut exported =
            self.source
                .export(self.commits[side], tree, self.script(side).is_some())?;
        self.ages(side)
            .map_or(Ok(()), |file_times| file_times.apply_in(tree))?;
        self.extras.lay_over(self.commits[side], tree)?;
        let replaced = self.extras.paths();
        exported
            .lfs_pointers
            .retain(|path| !replaced.contains(path.as_path()));
        Ok(exported)
    }
}

/// Logs the notes collected so far, for use when a command fails early. They normally appear in the
/// report's header, which is then never printed, and they may explain the error.
pub fn recall(notes: &[Finding]) {
    for note in notes {
        tracing::info!("note: {}", words::finding(note));
    }
}
