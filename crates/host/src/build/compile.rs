//! Builds one side into an entry of the build store. It exports the commit's tree, sets up the
//! reuse of earlier compiler output, and runs the build command in the side's own environment.

use super::copy;
use super::lfs::LfsPointers;
use super::log::BuildLog;
use super::plan::BuildPlan;
use super::referenced_names::NamesInBuildFiles;
use super::reuse::{self, CargoReuse, RelatedBuilds};
use super::store::{BUILT_SIDE_FOLDER, BuildMetadata, BuildStore};
use anyhow::{Context, Result};
use bench_core::model::{Secret, SideId, UserText};
use bench_core::{folders, text};
use bench_read::output::describe_exit;
use bench_read::output::{OutputHandler, ProcessEnd};
use bench_runner::bundle::build_site::SIDE_FOLDER;
use bench_runner::bundle::{INPUTS, TREE, environment, python, relocation};
use bench_runner::console::TerminalStatusLine;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::process;
use std::path::Path;
use std::time::Duration;

/// The error for a build that failed because of the side's own code or build command, and not
/// because of this machine. A bisection skips such a commit.
#[derive(Debug, thiserror::Error)]
#[error("{title}: {cause}{}", text::quoted_lines(.quoted))]
pub struct BuildFailed {
    pub side: SideId,
    title: String,
    pub cause: String,
    /// The last lines of the build's output.
    pub quoted: Vec<String>,
}

/// Exports and builds `side` in the empty store folder `entry`. Stored builds with the same
/// `reuse_key` may supply compiler output.
pub async fn build_entry(
    build_plan: &BuildPlan,
    side: SideId,
    store: &BuildStore,
    entry: &Path,
    reuse_key: &str,
    interrupt: &Interrupt,
) -> Result<BuildMetadata> {
    let side_folder = entry.join(SIDE_FOLDER);
    std::fs::create_dir(&side_folder)?;
    let exported = build_plan
        .export(side, &side_folder.join(TREE), interrupt)
        .await?;
    let mut metadata = BuildMetadata {
        lfs_pointers: LfsPointers::find_and_warn(&exported, side),
        ..BuildMetadata::default()
    };
    if let Some(script) = build_plan.script(side) {
        metadata.referenced_names =
            NamesInBuildFiles::scan(script.expose(), &side_folder.join(TREE))?;
        if build_plan.extras().has_inputs() {
            link_shared_inputs(build_plan, store, entry, interrupt).await?;
        }
        let mut shared_packages = python::PythonPackagesSnapshot::default();
        if metadata.referenced_names.may_install_for_python() {
            python::refuse_a_shared_install(script.expose())?;
            shared_packages = python::make_venv(&side_folder).await?;
        }
        tracing::info!("{}: building", build_plan.title(side));
        let related = if build_plan.cache_policy().builds_from_scratch {
            RelatedBuilds::default()
        } else {
            RelatedBuilds::find(store, reuse_key)
        };
        let mut command = build_command(build_plan, script, &side_folder)?;
        reuse::install_compiler_wrappers(
            &mut command,
            script.expose(),
            &metadata.referenced_names,
            [entry, &side_folder],
            &related,
        )?;
        let reused_libraries = CargoReuse::copy_from_nearest(entry, script.expose(), &related)?;
        run_build(build_plan, side, script, &command, interrupt).await?;
        let count = reused_libraries + reuse::count_reused_objects(entry, &related);
        if count > 0 {
            tracing::info!(
                "stored builds had {count} of its objects and libraries; --force builds from nothing"
            );
        }
        RelatedBuilds::register(entry, reuse_key)?;
        shared_packages.ensure_untouched()?;
        for tree in &exported.folders_given_dot_git {
            folders::remove(&tree.join(".git"))?;
        }
        folders::remove(&entry.join(INPUTS))?;
        let entry_folder = entry.to_owned();
        interrupt
            .run_blocking_or_abandon(move || relocation::record_embedded_paths(&entry_folder))
            .await?;
    }
    std::fs::rename(side_folder, entry.join(BUILT_SIDE_FOLDER))?;
    Ok(metadata)
}

/// Hard-links the recipe's input files into the store folder `destination`. They come from one copy
/// in the store that all builds share, so that no build can damage the user's originals.
async fn link_shared_inputs(
    build_plan: &BuildPlan,
    store: &BuildStore,
    destination: &Path,
    interrupt: &Interrupt,
) -> Result<()> {
    let extras = build_plan.extras();
    let inputs_entry = store.lock(&extras.inputs_fingerprint(), interrupt).await?;
    if inputs_entry.receipt().is_none() {
        inputs_entry
            .fill(async |folder| {
                build_plan.store_inputs(folder, interrupt).await?;
                Ok(BuildMetadata::default())
            })
            .await?;
    }
    copy::link_files(&inputs_entry.folder.join(INPUTS), &destination.join(INPUTS))
}

fn build_command(
    build_plan: &BuildPlan,
    script: &UserText,
    side_folder: &Path,
) -> Result<process::ProcessCommand> {
    let build_dir = &build_plan.workload().recipe.build.folder;
    let mut command = process::ProcessCommand {
        argv: vec!["sh".into(), "-ec".into(), script.expose().into()],
        folder: side_folder.join(TREE).join(build_dir),
        environment: environment::for_side(side_folder)?,
        ..process::ProcessCommand::default()
    };
    environment::redirect_to_side(
        &mut command,
        side_folder,
        build_plan.manifest(),
        python::SidePhase::Build,
    )?;
    Ok(command)
}

async fn run_build(
    build_plan: &BuildPlan,
    side: SideId,
    script: &UserText,
    command: &process::ProcessCommand,
    interrupt: &Interrupt,
) -> Result<()> {
    let title = build_plan.title(side);
    let build_dir = &build_plan.workload().recipe.build.folder;
    let failed = |cause: String, quoted: Vec<String>| {
        Err(BuildFailed {
            side,
            title: title.clone(),
            cause,
            quoted,
        }
        .into())
    };
    if !command.folder.is_dir() {
        return failed(
            format!("it has no folder {build_dir}; check the recipe's build_dir"),
            Vec::new(),
        );
    }
    let mut printer = BuildOutputPrinter {
        log: BuildLog::default(),
        live: TerminalStatusLine::default(),
        secrets: &build_plan.secrets(),
    };
    let (end, _) = process::supervise(command, &mut printer, interrupt)
        .await
        .context("cannot start the build")?;
    match end {
        ProcessEnd::Exited(status) if status.success() => Ok(()),
        ProcessEnd::Exited(status) => failed(
            format!("the build `{script}` {}", describe_exit(status)),
            printer.log.last_lines(),
        ),
        ProcessEnd::Interrupted(signal) => Err(signal.into()),
        ProcessEnd::Stopped => unreachable!("a build log never asks to stop"),
    }
}

/// Shows a running build's output with secrets hidden, and keeps its last lines for an error
/// message.
struct BuildOutputPrinter<'a> {
    secrets: &'a [Secret],
    log: BuildLog,
    live: TerminalStatusLine,
}

impl OutputHandler for BuildOutputPrinter<'_> {
    fn on_line(&mut self, _at: Duration, line: &str) {
        self.log
            .push(&Secret::hide_all(self.secrets, line), &self.live);
    }
}
