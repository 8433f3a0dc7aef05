//! Builds one side into an entry of the build store. It exports the commit's tree, sets up the
//! reuse of earlier compiler output, and runs the build command in the side's own environment.

use super::blueprint::Blueprint;
use super::consulted::Consulted;
use super::copy;
use super::lfs::LfsPointers;
use super::log::BuildLog;
use super::reuse::{self, Kin, Seed};
use super::store::{KEPT, Made, Store};
use crate::source;
use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::model::{Secret, SideId, UserText};
use bench_read::output::describe;
use bench_read::output::{End, Watcher};
use bench_runner::bundle::site::SIDE;
use bench_runner::bundle::{INPUTS, TREE, environment, python, relocation};
use bench_runner::console::LiveLine;
use bench_runner::interrupt::Interrupt;
use bench_runner::launch::process;
use std::path::Path;
use std::time::Duration;

/// The error for a build that failed because of the side's own code or build command, and not
/// because of this machine. A bisection skips such a commit.
#[derive(Debug, thiserror::Error)]
#[error("{title}: {cause}")]
pub struct BuildFailed {
    pub side: SideId,
    title: String,
    pub cause: String,
}

/// Exports and builds `side` in the empty store folder `entry`. Stored builds with the same
/// `reuse_key` may supply compiler output.
pub async fn make(
    build_plan: &Blueprint,
    side: SideId,
    store: &Store,
    entry: &Path,
    reuse_key: &str,
    interrupt: &Interrupt,
) -> Result<Made> {
    let folder = entry.join(SIDE);
    std::fs::create_dir(&folder)?;
    let exported = build_plan.export(side, &folder.join(TREE))?;
    let mut metadata = Made {
        lfs_pointers: LfsPointers::among(&exported, side),
        ..Made::default()
    };
    if let Some(script) = build_plan.script(side) {
        metadata.consulted = Consulted::by(script.expose(), &folder.join(TREE))?;
        if build_plan.extras.has_inputs() {
            lend_inputs(build_plan, store, entry, interrupt).await?;
        }
        exported
            .checkouts
            .iter()
            .try_for_each(|tree| source::refresh_index(tree))?;
        let mut shared = python::SharedPackages::default();
        if metadata.consulted.may_install_for_python() {
            python::refuse_a_shared_install(script.expose())?;
            shared = python::make_venv(&folder).await?;
        }
        tracing::info!("{}: building", build_plan.title(side));
        let related = if build_plan.builds_from_nothing {
            Kin::default()
        } else {
            Kin::find(store, reuse_key)
        };
        let mut command = command(build_plan, script, &folder)?;
        reuse::intercept(
            &mut command,
            script.expose(),
            &metadata.consulted,
            [entry, &folder],
            &related,
        )?;
        let libraries = Seed::plant(entry, script.expose(), &related)?;
        run(build_plan, side, script, &command, interrupt).await?;
        match libraries + reuse::count_taken(entry, &related) {
            0 => {}
            count => tracing::info!(
                "stored builds had {count} of its objects and libraries; --force builds from nothing"
            ),
        }
        Kin::join(entry, reuse_key)?;
        shared.ensure_untouched()?;
        for tree in &exported.checkouts {
            folders::remove(&tree.join(".git"))?;
        }
        folders::remove(&entry.join(INPUTS))?;
        let build_folder = entry.to_owned();
        interrupt
            .or_blocking(move || relocation::survey(&build_folder))
            .await?;
    }
    std::fs::rename(folder, entry.join(KEPT))?;
    Ok(metadata)
}

/// Hard-links the recipe's input files into `build_folder`. They come from one copy in the store
/// that all builds share, so that no build can damage the user's originals.
async fn lend_inputs(
    build_plan: &Blueprint,
    store: &Store,
    build_folder: &Path,
    interrupt: &Interrupt,
) -> Result<()> {
    let extras = &build_plan.extras;
    let entry = store.lock(&extras.inputs_fingerprint(), interrupt).await?;
    if entry.receipt().is_none() {
        entry
            .fill(async |folder| extras.store_inputs(folder).map(|()| Made::default()))
            .await?;
    }
    copy::link_files(&entry.folder.join(INPUTS), &build_folder.join(INPUTS))
}

fn command(build_plan: &Blueprint, script: &UserText, folder: &Path) -> Result<process::Command> {
    let build_dir = &build_plan.workload.recipe.build.folder;
    let mut command = process::Command {
        words: vec!["sh".into(), "-ec".into(), script.expose().into()],
        folder: folder.join(TREE).join(build_dir),
        environment: environment::of_side(folder)?,
        ..process::Command::default()
    };
    environment::keep_to_the_side(
        &mut command,
        folder,
        &build_plan.manifest,
        python::Phase::Build,
    )?;
    Ok(command)
}

async fn run(
    build_plan: &Blueprint,
    side: SideId,
    script: &UserText,
    command: &process::Command,
    interrupt: &Interrupt,
) -> Result<()> {
    let (title, build_dir) = (
        build_plan.title(side),
        &build_plan.workload.recipe.build.folder,
    );
    let failed = |cause: String| {
        Err(BuildFailed {
            side,
            title: title.clone(),
            cause,
        }
        .into())
    };
    if !command.folder.is_dir() {
        return failed(format!(
            "it has no folder {build_dir}; check the recipe's build_dir"
        ));
    }
    let mut printer = ShownLog {
        log: BuildLog::default(),
        live: LiveLine::default(),
        secrets: &build_plan.secrets,
    };
    let (end, _) = process::supervise(command, &mut printer, interrupt)
        .await
        .context("cannot start the build")?;
    match end {
        End::Exited(status) if status.success() => Ok(()),
        End::Exited(status) => failed(format!(
            "the build `{script}` {}{}",
            describe(status),
            printer.log.ending()
        )),
        End::Interrupted(signal) => Err(signal.into()),
        End::Stopped => unreachable!("a build log never asks to stop"),
    }
}

/// Shows a running build's output with secrets hidden, and keeps its last lines for an error
/// message.
struct ShownLog<'a> {
    secrets: &'a [Secret],
    log: BuildLog,
    live: LiveLine,
}

impl Watcher for ShownLog<'_> {
    fn line(&mut self, _at: Duration, line: &str) {
        self.log
            .push(&Secret::hide_all(self.secrets, line), &self.live);
    }
}
