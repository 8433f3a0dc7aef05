//! Works out how each side is built: its command, with the recipe's variables filled in. It also
//! describes the sides in the bundle's manifest, with the arguments that would build them again.

use crate::build::python_build;
use crate::build::request::{BuildRequest, VarsKeptInBundle};
use crate::source::{GitSource, RepoPreference, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{BundleManifest, PerSide, Secret, Side, SideId, UserText, secret};
use bench_core::store::attempts;
use bench_core::{refuse, text};
use bench_read::readers::Workload;
use bench_read::recipe::template::{self, TemplateFiller};
use git2::Oid;
use std::path::Path;

/// The default build commands, each with the file that selects it. The first file that exists in
/// the tree's build folder decides.
pub const DEFAULT_BUILD_COMMANDS: [(&str, &str); 5] = [
    ("GNUmakefile", "make"),
    ("Makefile", "make"),
    ("makefile", "make"),
    ("Cargo.toml", "cargo build --release"),
    (
        "CMakeLists.txt",
        "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build",
    ),
];

/// What one side of a comparison is built from, and with which command.
pub(super) struct SideBuild {
    pub commit: Oid,
    /// The build command with its variables filled in, or `None` if the side needs no build.
    pub script: Option<UserText>,
    /// If the side is built, a string that changes whenever `git describe` might give its build
    /// another version.
    pub git_describe_fingerprint: Option<String>,
    /// A string that changes when Git LFS content that the side lacks arrives on this machine.
    pub lfs_fingerprint: String,
    /// The names of the variables that the build command uses.
    used_vars: Vec<String>,
    /// The secrets in the side's variables and in its build command.
    pub secrets: Vec<Secret>,
}

impl SideBuild {
    /// Whether the two have the same commit and command, so that one build serves both.
    pub fn is_same_as(&self, other: &SideBuild) -> bool {
        self.commit == other.commit && self.script == other.script
    }
}

/// Works out the build of each side from the user's request, the recipe and the repository.
pub(super) struct SideBuildPlanner<'a> {
    pub request: &'a BuildRequest,
    pub workload: &'a Workload,
    pub source: &'a GitSource,
}

impl SideBuildPlanner<'_> {
    /// Plans the build of each of `manifest`'s sides at its commit in `commits`, and describes
    /// those builds in `manifest`.
    pub fn plan_all(
        &self,
        commits: &PerSide<Oid>,
        manifest: &mut BundleManifest,
    ) -> Result<PerSide<SideBuild>> {
        let timer_files = &self.workload.recipe.build.timing_code_globs;
        let mut builds = PerSide::new();
        for (id, side) in manifest.sides.iter_mut_enumerated() {
            let build = self.plan_one(id, side, commits[id])?;
            side.commit = build.commit.to_string();
            side.changed_timers =
                self.source
                    .changed_file_names(commits[SideId::A], build.commit, timer_files)?;
            side.build = build.script.as_ref().map(UserText::to_string);
            builds.push(build);
        }
        manifest.build_vars = builds
            .iter()
            .flat_map(|build: &SideBuild| build.used_vars.clone())
            .collect();
        manifest.rebuild_arguments = self.reproducing_arguments(&manifest.sides);
        Ok(builds)
    }

    fn plan_one(&self, id: SideId, side: &Side, commit: Oid) -> Result<SideBuild> {
        let recipe = &self.workload.recipe;
        let values = self
            .workload
            .resolve_vars(&self.request.vars.clone().with(&side.variant))?;
        let template = self.build_template(id, side, commit)?;
        let names = template
            .iter()
            .flat_map(|template| template::placeholder_names(template.expose()));
        let used_vars = names
            .filter(|name| values.contains(name))
            .map(String::from)
            .collect();
        let script = template.map(|template| {
            let exposed = TemplateFiller::exposing_secrets(&recipe.vars, &values)
                .fill_script(template.expose());
            let shown =
                TemplateFiller::hiding_secrets(&recipe.vars, &values).fill_script(template.shown());
            UserText::shown_as(&exposed, UserText::new(&shown).shown())
        });
        let version_fingerprint = script
            .as_ref()
            .map(|_| self.source.version_fingerprint(commit));
        let in_script = script
            .iter()
            .flat_map(|script| secret::find_secrets(script.expose()));
        let secrets = values.secrets().into_iter().chain(in_script).collect();
        Ok(SideBuild {
            commit,
            git_describe_fingerprint: version_fingerprint.transpose()?,
            lfs_fingerprint: self.source.lfs_fingerprint(commit)?,
            script,
            used_vars,
            secrets,
        })
    }

    /// Returns a side's build command before its variables are filled in: the request's, else the
    /// recipe's, else the default for its tree. Returns `None` if there is nothing to build.
    fn build_template(&self, id: SideId, side: &Side, commit: Oid) -> Result<Option<UserText>> {
        let (recipe, request) = (&self.workload.recipe, self.request);
        let from_recipe = recipe.build_command(id, side).map(UserText::new);
        if let Some(template) = request.build_command.clone().or(from_recipe) {
            return Ok((!template.expose().trim().is_empty()).then_some(template));
        }
        if recipe.run.call.is_some() {
            let read = |file: &str| {
                let path = Path::new(&recipe.build.folder).join(file);
                Some(text::decode(
                    &self.source.read_file(commit, path.to_str()?).ok()??,
                ))
            };
            if let Some(build) = python_build::commands(read, self.source.checkout()).first() {
                return Ok((!build.is_empty()).then(|| UserText::public(build)));
            }
        }
        for (file, build) in DEFAULT_BUILD_COMMANDS {
            let path = Path::new(&recipe.build.folder).join(file);
            if self
                .source
                .read_file(commit, &path.to_string_lossy())?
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

    /// Returns the command-line arguments that would build the same sides again.
    fn reproducing_arguments(&self, sides: &PerSide<Side>) -> Vec<String> {
        let request = self.request;
        let revision_count = if request.vary.is_empty() {
            sides.len()
        } else {
            1
        };
        let revision_argument = |side: &Side| match side.revision.as_str() {
            // The name is kept instead of the commit id, because it selects the working tree or the
            // recipe's commands for that side.
            name if name == WORKING_TREE || self.workload.recipe.has_side_table(name) => {
                name.to_owned()
            }
            name if name.starts_with(attempts::PREFIX) => name.to_owned(),
            _ => format!("{:.12}", side.commit),
        };
        let mut arguments: Vec<String> = sides
            .iter()
            .take(revision_count)
            .map(revision_argument)
            .collect();
        let mut add_option =
            |flag: &str, value: &str| arguments.extend([flag.to_owned(), value.to_owned()]);
        if request.repo.is_some() || request.repo_preference == RepoPreference::Origin {
            add_option("--repo", &self.source.address);
        }
        if let Some(recipe) = &request.recipe {
            add_option("--recipe", recipe);
        }
        if let Some(call) = &request.call {
            add_option("--call", &call.function);
        }
        if let Some(build) = &request.build_command {
            add_option("--build", build.shown());
        }
        for overlay in &request.overlays {
            add_option("--overlay", overlay);
        }
        for axis in &request.vary {
            add_option("--vary", axis.assignment().shown());
        }
        if request.kept_vars == VarsKeptInBundle::All {
            for (name, value) in request.vars.iter() {
                add_option("--set", &format!("{name}={value}"));
            }
        }
        arguments
    }
}
