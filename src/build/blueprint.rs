//! What a bundle will hold: commits, recipe and builds. Native builds and images both start here.

use super::extras::Extras;
use super::recipe_choice::{self, Chosen};
use super::request::{BuildRequest, KeptVars};
use super::sides;
use super::working_tree::{self, Ages};
use crate::model::{Commit, Secret, secret};
use crate::model::{Finding, Manifest, PerSide, Side, SideId, UserText, Vars};
use crate::readers::Workload;
use crate::recipe::template::{self, Filler};
use crate::source::{Exported, Prefer, Source, WORKING_TREE};
use crate::{refuse, text, words};
use anyhow::Result;
use git2::Oid;
use std::path::{Path, PathBuf};

/// The usual build for a tree, by the first of these files that its root holds.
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

pub struct Blueprint {
    pub manifest: Manifest,
    pub workload: Workload,
    pub extras: Extras,
    /// The user's files that went into this.
    pub files_read: Vec<PathBuf>,
    /// What the scripts were filled with, which a build may print.
    pub secrets: Vec<Secret>,
    pub is_run_at_once: bool,
    pub(super) builds_from_nothing: bool,
    /// Tells its bundle from others in the cache.
    pub(super) label: String,
    pub source: Source,
    ages: Ages,
    chosen: Chosen,
    /// The commit whose recipe and overlays count.
    judge: Oid,
    /// What git would tell each build.
    versions: PerSide<Option<String>>,
    commits: PerSide<Oid>,
    scripts: PerSide<Option<UserText>>,
}

impl Blueprint {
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
        let mut blueprint = Blueprint {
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
        for side in blueprint.commits.keys() {
            blueprint
                .describe_side(side, request)
                .inspect_err(|_| recall(&blueprint.manifest.notes))?;
        }
        blueprint.note_relations();
        blueprint.note_idle_keys()?;
        blueprint.manifest.vars = blueprint.kept_vars(request);
        blueprint.manifest.arguments = blueprint.arguments(request);
        Ok(blueprint)
    }

    /// Makes these commits the sides, for one step of a search. The recipe and overlays stay the first A's.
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
        let with_the_judge = [self.judge]
            .into_iter()
            .chain(self.commits.clone())
            .collect();
        self.extras = Extras::gather(&self.chosen, request, &self.source, &with_the_judge)?;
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

    /// The request's, else the recipe's, else the usual one. `None` if there is nothing to build.
    fn build_template(&self, id: SideId, request: &BuildRequest) -> Result<Option<UserText>> {
        let recipe = &self.workload.recipe;
        let of_recipe = recipe
            .build_command(id, &self.manifest.sides[id])
            .map(UserText::new);
        if let Some(template) = request.build.clone().or(of_recipe) {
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

    fn note_relations(&mut self) {
        let takes_them = self
            .manifest
            .sides
            .iter()
            .any(|side| side.revision == WORKING_TREE);
        if !takes_them && self.source.has_uncommitted_changes() {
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

    fn arguments(&self, request: &BuildRequest) -> Vec<String> {
        let named = if request.vary.is_empty() {
            self.commits.len()
        } else {
            1
        };
        let word = |side: &Side| match side.revision.as_str() {
            // Its own commands go by its spelling.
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

    /// Of the files of a side that is the working tree.
    pub fn ages(&self, side: SideId) -> Option<&Ages> {
        (self.manifest.sides[side].revision == WORKING_TREE).then_some(&self.ages)
    }

    pub fn script(&self, side: SideId) -> Option<&UserText> {
        self.scripts[side].as_ref()
    }

    pub fn scripts(&self) -> impl Iterator<Item = &UserText> {
        self.scripts.iter().flatten()
    }

    /// That file of each side that has it, in its root or its build folder.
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

    /// The first earlier side that is built alike.
    pub fn twin(&self, side: SideId) -> Option<SideId> {
        let is_alike = |other: &SideId| {
            self.commits[*other] == self.commits[side] && self.scripts[*other] == self.scripts[side]
        };
        (0..side.0).map(SideId).find(is_alike)
    }

    /// Changes with anything of ours that goes into the side's build, and with nothing else.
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

    /// As the fingerprint, but the same for all commits of the repository.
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

    /// `B, pr/57 (aad8e13)`
    pub fn title(&self, side: SideId) -> String {
        format!("{side}, {}", self.manifest.sides[side].title())
    }

    /// Writes the side's files into `tree`, which must not exist. A side that is built gets a `.git`.
    pub fn export(&self, side: SideId, tree: &Path) -> Result<Exported> {
        let mut exported =
            self.source
                .export(self.commits[side], tree, self.script(side).is_some())?;
        self.ages(side).map_or(Ok(()), |ages| ages.apply_in(tree))?;
        self.extras.lay_over(self.commits[side], tree)?;
        let replaced = self.extras.paths();
        exported
            .lfs_pointers
            .retain(|path| !replaced.contains(path.as_path()));
        Ok(exported)
    }
}

/// A refusal comes before the header, whose notes may be what explains it.
pub fn recall(notes: &[Finding]) {
    for note in notes {
        tracing::info!("note: {}", words::finding(note));
    }
}
