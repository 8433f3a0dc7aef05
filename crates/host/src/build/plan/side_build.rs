//! Works out how each side is built: its command, with the recipe's variables filled in. It also
//! describes the sides in the bundle's manifest, with the arguments that would build them again.

use crate::build::packages::{self, CommitPins, GivenPackages};
use crate::build::python_build;
use crate::build::request::{BuildRequest, VarsKeptInBundle};
use crate::source::{GitSource, RepoPreference, WORKING_TREE};
use anyhow::Result;
use bench_core::model::{BundleManifest, PerSide, Secret, Side, SideId, UserText, secret};
use bench_core::store::attempts;
use bench_core::{refuse, regex, text};
use bench_read::readers::Workload;
use bench_read::recipe::RunFolder;
use bench_read::recipe::template::{self, TemplateFiller};
use bench_read::requirements;
use bench_runner::bundle::{TREE, python};
use bench_runner::packages::PackageRequest;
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
    /// The side's Python packages. Either all sides have a request, or none has.
    pub packages: Option<PackageRequest>,
}

impl SideBuild {
    /// Whether the two have the same commit, command and packages, so that one build serves both.
    pub fn is_same_as(&self, other: &SideBuild) -> bool {
        self.commit == other.commit
            && self.script == other.script
            && self.packages == other.packages
    }
}

/// Works out the build of each side from the user's request, the recipe and the repository.
pub(super) struct SideBuildPlanner<'a> {
    pub request: &'a BuildRequest,
    pub workload: &'a Workload,
    pub source: &'a GitSource,
    /// For each side, the values of `--with` that apply to it.
    pub given_packages: PerSide<Vec<UserText>>,
    /// The ends of the search that the sides are a step of. Their pins count as other sides' do.
    pub ends: &'a [Oid],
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
        self.plan_packages(&mut builds, manifest)?;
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
            packages: None,
        })
    }

    /// Gives every side its request for packages, if the user or the commits set any apart.
    fn plan_packages(
        &self,
        builds: &mut PerSide<SideBuild>,
        manifest: &BundleManifest,
    ) -> Result<()> {
        let mut commits = Vec::from_iter(builds.iter().map(|it| it.commit));
        commits.extend(self.ends);
        let has_one_commit = commits.iter().all(|it| *it == commits[0]);
        let pins = match !has_one_commit && self.runs_on_the_users_python(builds, manifest)? {
            true => commits
                .iter()
                .map(|it| CommitPins::read(self.source, *it))
                .collect::<Result<_>>()?,
            false => Vec::new(),
        };
        let mut requests = Vec::new();
        for (id, texts) in self.given_packages.iter_enumerated() {
            let texts = Vec::from_iter(texts.iter().map(UserText::expose));
            let mut request = GivenPackages::parse(&texts, &self.request.working_folder)?;
            let (mut lists, given) = (
                pins.get(id.0)
                    .map(|it| it.differing_among(&pins))
                    .unwrap_or_default(),
                request.names(),
            );
            for list in &mut lists {
                list.retain(|it| {
                    requirements::package_of(it).is_some_and(|it| !given.contains(&it))
                });
            }
            [request.pins, request.locked] = lists;
            request.interpreter = self.interpreter_of(id, manifest)?;
            requests.push(request);
        }
        if self.given_packages.iter().any(|it| !it.is_empty())
            || requests.iter().any(PackageRequest::has_pins)
        {
            builds
                .iter_mut()
                .zip(requests)
                .for_each(|(build, it)| build.packages = Some(it));
        }
        Ok(())
    }

    /// Whether the program seems to be Python, and its commands do not install its dependencies.
    fn runs_on_the_users_python(
        &self,
        builds: &PerSide<SideBuild>,
        manifest: &BundleManifest,
    ) -> Result<bool> {
        let (baseline, side) = (&builds[SideId::A], &manifest.sides[SideId::A]);
        let mut run = self.workload.recipe.run_command(SideId::A, side).to_owned();
        let words = shlex::split(&run).unwrap_or_default();
        for script in words
            .iter()
            .take(2)
            .filter(|it| bench_read::recipe::stays_inside_tree(it) && !it.ends_with(".py"))
        {
            run += &format!(
                "\n{}",
                text::decode(
                    &self
                        .source
                        .read_file(baseline.commit, script)?
                        .unwrap_or_default()
                )
            );
        }
        let mut is_python = regex!(r"\b(python[\d.]*|pytest|torchrun|uv)\b|\.py\b").is_match(&run);
        for file in python::PROJECT_FILES {
            is_python |= self.source.read_file(baseline.commit, file)?.is_some();
        }
        let commands = format!(
            "{run}\n{}",
            baseline.script.as_ref().map_or("", UserText::expose)
        );
        let installs = regex!(
            r"(?:pip3? +(?:install|sync)|uv +(?:sync|run)|poetry +install|pdm +(?:install|sync))[^\n;&|]*"
        );
        let mut installs = installs.find_iter(&commands).map(|it| it.as_str());
        Ok(is_python && installs.all(|it| it.contains("--no-deps") || it.contains("--no-sync")))
    }

    fn interpreter_of(&self, id: SideId, manifest: &BundleManifest) -> Result<String> {
        let (recipe, side) = (&self.workload.recipe, &manifest.sides[id]);
        let values = self
            .workload
            .resolve_vars(&self.request.vars.clone().with(&side.variant))?;
        let argv = TemplateFiller::exposing_secrets(&recipe.vars, &values)
            .fill_command(recipe.run_command(id, side));
        let folder = match &recipe.run.folder {
            _ if manifest.runs_in_place => self.request.working_folder.clone(),
            RunFolder::InTree(folder) => Path::new(TREE).join(folder),
            RunFolder::ContainingProgram => TREE.into(),
        };
        Ok(packages::interpreter_of(
            &argv,
            &folder,
            &self.request.working_folder,
            recipe,
        ))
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
            let builds = python_build::commands(read, self.source.checkout());
            if !builds.is_empty() {
                // No proof has chosen among them, and build isolation fails without a network.
                let build = builds.join(" || ");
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
        let is_the_default =
            request.revisions.is_empty() && sides[SideId::A].revision == WORKING_TREE;
        let revision_count = match request.revisions.len() {
            _ if is_the_default => 0,
            0 | 1 => 1,
            _ => sides.len(),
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
        let given = Vec::from_iter(self.given_packages.iter().map(|it| UserText::join(it, " ")));
        let is_for_all = request.packages.len() == 1 && given.iter().all(|it| *it == given[0]);
        for packages in given.iter().take(if is_for_all { 1 } else { given.len() }) {
            if !self.given_packages[SideId::A].is_empty() {
                add_option("--with", packages.shown());
            }
        }
        for command in &request.commands {
            add_option("--command", command.shown());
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
