//! Builds one side into an entry of the build store. It exports the commit's tree, sets up the
//! reuse of earlier compiler output, and runs the build command, watched, in the side's own
//! environment.

use super::copy;
use super::dependencies::BuildDependencies;
use super::lfs::LfsPointers;
use super::log::{self, BuildLog};
use super::plan::BuildPlan;
use super::referenced_names::NamesInBuildFiles;
use super::reuse::{self, RelatedBuilds};
use super::store::{self, BuildMetadata, BuildReceipt, BuildStore};
use super::surroundings;
use super::watched_build::{BuildObservations, WatchedBuild, WatchedBuildOutcome};
use anyhow::{Context, Result, bail};
use bench_core::exit::Interrupted;
use bench_core::model::{Finding, Secret, SideId, UserText};
use bench_core::{folders, text, words};
use bench_read::output::{OutputHandler, ProcessEnd, describe_exit};
use bench_runner::bundle::build_site::{KEPT_FOLDER, SIDE_FOLDER};
use bench_runner::bundle::python::{self, SidePhase};
use bench_runner::bundle::{INPUTS, PACKAGES, TREE, environment, relocation, withheld};
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::{
    InputsSnapshot, OutsideWritesLedger, Redirects, ViolationKind, Zone, ZoneMap,
};
use bench_runner::launch::process::{self, ProcessCommand};
use bench_runner::packages::PackageEnvironment;
use bench_runner::software;
use bench_runner::watch::Watch;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The error for a build that failed because of the side's own code or build command, and not
/// because of this machine. A bisection skips such a commit.
#[derive(Debug, thiserror::Error)]
#[error("{title}: {cause}{}", text::quoted_lines(.quoted))]
pub struct BuildFailed {
    pub side: SideId,
    pub(super) title: String,
    pub cause: String,
    /// The last lines of the build's output.
    pub quoted: Vec<String>,
}

/// Builds one side in an empty folder of the store.
pub struct SideBuilder<'a> {
    pub plan: &'a BuildPlan,
    pub side: SideId,
    pub store: &'a BuildStore,
    pub entry: &'a Path,
    pub redirects: &'a Redirects,
    /// The side's Python packages, if it has its own.
    pub environment: Option<&'a PackageEnvironment>,
    pub interrupt: &'a Interrupt,
}

/// How a build is attempted. Each attempt that has to be repeated gives up something.
struct BuildAttempt {
    related: RelatedBuilds,
    is_watched: bool,
}

impl SideBuilder<'_> {
    fn folder(&self) -> PathBuf {
        self.entry.join(SIDE_FOLDER)
    }

    fn zones(&self) -> ZoneMap {
        let shared = &self.plan.workload().recipe.shared_paths;
        ZoneMap::new(&self.folder(), &self.plan.manifest().repository, shared)
    }

    /// Exports and builds the side. Stored builds with the same `reuse_key` may supply compiler
    /// output.
    pub async fn build(&self, reuse_key: &str) -> Result<BuildMetadata> {
        let mut attempt = BuildAttempt {
            related: RelatedBuilds::default(),
            is_watched: true,
        };
        if !self.plan.cache_policy().builds_from_scratch && self.store.may_reuse_compiler_output() {
            attempt.related = RelatedBuilds::find(self.store, reuse_key);
        }
        let metadata = loop {
            match self.export_and_build(&mut attempt).await? {
                Some(metadata) => break metadata,
                None => store::clear_entry(self.entry)?,
            }
        };
        if metadata.uses.is_some() {
            RelatedBuilds::register(self.entry, reuse_key)?;
        }
        std::fs::rename(self.folder(), self.entry.join(KEPT_FOLDER))?;
        Ok(metadata)
    }

    /// Returns `None` if the build has to be repeated, in the way that `attempt` now says.
    async fn export_and_build(&self, attempt: &mut BuildAttempt) -> Result<Option<BuildMetadata>> {
        let folder = self.folder();
        std::fs::create_dir(&folder)?;
        let exported = self
            .plan
            .export(self.side, &folder.join(TREE), self.interrupt)
            .await?;
        let mut metadata = BuildMetadata {
            lfs_pointers: LfsPointers::find_and_warn(&exported, self.side),
            ..BuildMetadata::default()
        };
        let Some(script) = self.plan.script(self.side) else {
            return Ok(Some(metadata));
        };
        let names = NamesInBuildFiles::scan(script.expose(), &folder.join(TREE))?;
        let inputs_entry = self.link_shared_inputs().await?;
        let inputs = InputsSnapshot::take(self.entry);
        self.environment
            .iter()
            .try_for_each(|it| it.link_to(&folder))?;
        let mut shared_packages = python::PythonPackagesSnapshot::default();
        if names.may_install_for_python() {
            python::refuse_a_shared_install(script.expose())?;
            shared_packages = python::make_venv(&folder).await?;
        }
        tracing::info!("{}: building", self.plan.title(self.side));
        let mut command = build_command(self.plan, script, &folder, self.redirects)?;
        let recipe = &self.plan.workload().recipe;
        let session_variables =
            surroundings::withhold_session(&mut command, &names, recipe, self.entry)?;
        let watched = WatchedBuild::new(self.entry, || self.zones(), &names, &attempt.related)
            .filter(|_| attempt.is_watched);
        if watched.is_some() {
            let folders = [self.entry, &folder];
            reuse::install_compiler_wrappers(
                &mut command,
                script.expose(),
                &names,
                folders,
                &attempt.related,
            )?;
        }
        let outcome = self
            .run(script, &command, watched.as_ref().map(|it| &it.watch))
            .await;
        self.refuse_a_changed_input(inputs.changed_input(), inputs_entry.as_deref())?;
        if outcome
            .as_ref()
            .is_err_and(|error| error.is::<Interrupted>())
        {
            return outcome.map(|()| None);
        }
        let has_failed = outcome.is_err();
        metadata.dependencies = BuildDependencies::unwatched();
        if let Some(watched) = watched {
            let seen = self
                .interrupt
                .run_blocking_or_abandon(move || watched.finish(has_failed))
                .await?;
            let Some(seen) = self.accept(seen, attempt)? else {
                return Ok(None);
            };
            // The build may have put back the size and the time, so that no snapshot shows it.
            let changed = seen.uses.outside().filter(|it| it.was_changed_in_place);
            let input = (changed.map(|it| it.path.strip_prefix(self.entry.join(INPUTS))))
                .find_map(Result::ok);
            self.refuse_a_changed_input(input, inputs_entry.as_deref())?;
            (metadata.dependencies, metadata.uses) = (seen.dependencies, Some(seen.uses));
        }
        outcome?;
        metadata.dependencies.session_variables = session_variables;
        shared_packages.ensure_untouched()?;
        for tree in &exported.folders_given_dot_git {
            folders::remove(&tree.join(".git"))?;
        }
        folders::remove(&self.entry.join(INPUTS))?;
        folders::remove(&folder.join(PACKAGES))?;
        if let Some(uses) = &metadata.uses {
            uses.save_for_launches(&folder)?;
            software::note_compilers(uses, &folder)?;
        }
        let entry = self.entry.to_owned();
        let record_paths = move || relocation::record_embedded_paths(&entry);
        self.interrupt.run_blocking_or_abandon(record_paths).await?;
        Ok(Some(metadata))
    }

    /// Fails if the build has changed an `input`, and discards the copy at `inputs_entry` that all
    /// builds share.
    fn refuse_a_changed_input(
        &self,
        input: Option<&Path>,
        inputs_entry: Option<&Path>,
    ) -> Result<()> {
        let (Some(input), Some(inputs_entry)) = (input, inputs_entry) else {
            return Ok(());
        };
        folders::remove(&BuildReceipt::path_in(inputs_entry))?;
        let violation = ViolationKind::Written(Zone::Inputs).at(input);
        bail!("{}: its build {violation}", self.plan.title(self.side));
    }

    /// Acts on what watching has shown. Returns `None` if the build has to be repeated.
    fn accept(
        &self,
        outcome: WatchedBuildOutcome,
        attempt: &mut BuildAttempt,
    ) -> Result<Option<BuildObservations>> {
        let title = self.plan.title(self.side);
        match outcome {
            WatchedBuildOutcome::Denied(violation) => bail!("{title}: its build {violation}"),
            WatchedBuildOutcome::Disturbed(cause) => {
                tracing::info!("{title}: {cause}, so the build is repeated unwatched");
                attempt.is_watched = false;
            }
            WatchedBuildOutcome::ReusedWrongly => {
                tracing::info!(
                    "{title}: what it took from a stored build may not fit, so it is built from nothing"
                );
                attempt.related = RelatedBuilds::default();
            }
            WatchedBuildOutcome::Seen(mut seen) => {
                if seen.reused > 0 {
                    tracing::info!(
                        "stored builds had {} of its objects and libraries",
                        seen.reused
                    );
                }
                let (side, mut zones) = (&self.plan.manifest().sides[self.side], self.zones());
                OutsideWritesLedger::record(side, SidePhase::Build, &seen.uses, &mut zones);
                seen.dependencies.leave_out(|path| {
                    zones.is_declared(path)
                        || path.canonicalize().is_ok_and(|it| zones.is_declared(&it))
                });
                return Ok(Some(seen));
            }
        }
        Ok(None)
    }

    /// Hard-links the recipe's input files into the entry, if there are any. They come from one copy
    /// in the store that all builds share, so that no build can damage the user's originals. Returns
    /// the folder of that copy.
    async fn link_shared_inputs(&self) -> Result<Option<PathBuf>> {
        let extras = self.plan.extras();
        if !extras.has_inputs() {
            return Ok(None);
        }
        let shared = self
            .store
            .lock(&extras.inputs_fingerprint(), self.interrupt)
            .await?;
        if shared.receipt().is_none() {
            let copy = async |folder: &Path| {
                self.plan.store_inputs(folder, self.interrupt).await?;
                Ok(BuildMetadata::default())
            };
            shared.fill(copy).await?;
        }
        copy::link_files(&shared.folder.join(INPUTS), &self.entry.join(INPUTS))?;
        Ok(Some(shared.folder.clone()))
    }

    async fn run(
        &self,
        script: &UserText,
        command: &ProcessCommand,
        watch: Option<&Watch>,
    ) -> Result<()> {
        let failed = |cause: String, quoted: Vec<String>| {
            Err(BuildFailed {
                side: self.side,
                title: self.plan.title(self.side),
                cause,
                quoted,
            }
            .into())
        };
        if !command.folder.is_dir() {
            let build_dir = &self.plan.workload().recipe.build.folder;
            return failed(
                format!("it has no folder {build_dir}; check the recipe's build_dir"),
                Vec::new(),
            );
        }
        let mut printer = BuildOutputPrinter {
            log: BuildLog::new(&format!(
                "{:.8}-{}",
                text::digest(&self.plan.manifest().repository),
                self.side
            )),
            tail: log::last_lines(),
            secrets: &self.plan.secrets(),
        };
        let (end, _) = process::supervise(command, watch, &mut printer, self.interrupt)
            .await
            .context("cannot start the build")?;
        match end {
            ProcessEnd::Exited(status) if status.success() => Ok(()),
            ProcessEnd::Exited(status) => {
                printer.log.point_to_file();
                failed(
                    format!(
                        "the build `{script}` {}{}",
                        describe_exit(status),
                        self.hint()
                    ),
                    printer.tail.lines().map(String::from).collect(),
                )
            }
            ProcessEnd::Interrupted(signal) => Err(signal.into()),
            ProcessEnd::Stopped => unreachable!("a build log never asks to stop"),
        }
    }

    /// Returns what to add to the error of a failed build: what it did not get that it may need.
    fn hint(&self) -> String {
        let warnings = self.plan.manifest().warnings.iter();
        let own_benchmark = warnings.filter(|it| match it {
            Finding::BenchmarkEditIgnored { side, .. } => *side == self.side,
            _ => false,
        });
        let names = withheld::names(&self.plan.workload().recipe, SidePhase::Build);
        let withheld = (!names.is_empty()).then(|| words::withheld_variables(&names));
        let sentences = own_benchmark.map(words::finding).chain(withheld);
        sentences.map(|it| format!(". {it}")).collect()
    }
}

/// Returns the command that runs the build `script` in the side whose folder is `folder`.
pub fn build_command(
    plan: &BuildPlan,
    script: &UserText,
    folder: &Path,
    redirects: &Redirects,
) -> Result<ProcessCommand> {
    let mut command = ProcessCommand {
        argv: vec!["sh".into(), "-ec".into(), script.expose().into()],
        folder: folder.join(TREE).join(&plan.workload().recipe.build.folder),
        environment: environment::for_side(folder)?,
        ..ProcessCommand::default()
    };
    let secrets = withheld::removals(&plan.workload().recipe, SidePhase::Build);
    command.environment.extend(secrets);
    // pip would ask its index for a newer pip, and a build that talks to a server is rarely reused.
    command
        .environment
        .push(("PIP_DISABLE_PIP_VERSION_CHECK".into(), Some("1".into())));
    environment::redirect_to_side(&mut command, folder, plan.manifest(), SidePhase::Build)?;
    redirects.apply(&mut command, folder)?;
    Ok(command)
}

/// Shows a running build's output with secrets hidden, and keeps its last lines for an error
/// message.
struct BuildOutputPrinter<'a> {
    secrets: &'a [Secret],
    log: BuildLog,
    tail: text::LastLines,
}

impl OutputHandler for BuildOutputPrinter<'_> {
    fn on_line(&mut self, _at: Duration, line: &str) {
        self.log
            .push(&Secret::hide_all(self.secrets, line), &mut self.tail);
    }
}
