//! Makes one entry of the store: a commit's tree, built.

use super::blueprint::Blueprint;
use super::consulted::Consulted;
use super::copy;
use super::lfs::LfsPointers;
use super::log::BuildLog;
use super::reuse::{self, Kin, Seed};
use super::store::{KEPT, Made, Store};
use crate::bundle::site::SIDE;
use crate::bundle::{INPUTS, TREE, environment, python, relocation};
use crate::console::LiveLine;
use crate::interrupt::Interrupt;
use crate::launch::process::{self, End, Watcher};
use crate::model::{Secret, SideId, UserText};
use crate::{folders, source};
use anyhow::{Context, Result};
use std::path::Path;
use std::time::Duration;

/// The fault lies with the side, and not with this machine.
#[derive(Debug, thiserror::Error)]
#[error("{title}: {cause}")]
pub struct BuildFailed {
    pub side: SideId,
    title: String,
    pub cause: String,
}

pub async fn make(
    blueprint: &Blueprint,
    side: SideId,
    store: &Store,
    entry: &Path,
    lineage: &str,
    interrupt: &Interrupt,
) -> Result<Made> {
    let folder = entry.join(SIDE);
    std::fs::create_dir(&folder)?;
    let exported = blueprint.export(side, &folder.join(TREE))?;
    let mut made = Made {
        lfs_pointers: LfsPointers::among(&exported, side),
        ..Made::default()
    };
    if let Some(script) = blueprint.script(side) {
        made.consulted = Consulted::by(script.expose(), &folder.join(TREE))?;
        if blueprint.extras.has_inputs() {
            lend_inputs(blueprint, store, entry, interrupt).await?;
        }
        exported
            .checkouts
            .iter()
            .try_for_each(|tree| source::refresh_index(tree))?;
        let mut shared = python::SharedPackages::default();
        if made.consulted.may_install_for_python() {
            python::refuse_a_shared_install(script.expose())?;
            shared = python::make_venv(&folder).await?;
        }
        tracing::info!("{}: building", blueprint.title(side));
        let kin = if blueprint.builds_from_nothing {
            Kin::default()
        } else {
            Kin::find(store, lineage)
        };
        let mut command = command(blueprint, script, &folder)?;
        reuse::intercept(
            &mut command,
            script.expose(),
            &made.consulted,
            [entry, &folder],
            &kin,
        )?;
        let libraries = Seed::plant(entry, script.expose(), &kin)?;
        run(blueprint, side, script, &command, interrupt).await?;
        match libraries + reuse::count_taken(entry, &kin) {
            0 => {}
            count => tracing::info!(
                "stored builds had {count} of its objects and libraries; --force builds from nothing"
            ),
        }
        Kin::join(entry, lineage)?;
        shared.ensure_untouched()?;
        for tree in &exported.checkouts {
            folders::remove(&tree.join(".git"))?;
        }
        folders::remove(&entry.join(INPUTS))?;
        let site = entry.to_owned();
        interrupt
            .or_blocking(move || relocation::survey(&site))
            .await?;
    }
    std::fs::rename(folder, entry.join(KEPT))?;
    Ok(made)
}

/// A build gets a copy, so that it cannot harm the user's files. All builds share that copy.
async fn lend_inputs(
    blueprint: &Blueprint,
    store: &Store,
    site: &Path,
    interrupt: &Interrupt,
) -> Result<()> {
    let extras = &blueprint.extras;
    let entry = store.lock(&extras.inputs_fingerprint(), interrupt).await?;
    if entry.receipt().is_none() {
        entry
            .fill(async |folder| extras.store_inputs(folder).map(|()| Made::default()))
            .await?;
    }
    copy::link_files(&entry.folder.join(INPUTS), &site.join(INPUTS))
}

fn command(blueprint: &Blueprint, script: &UserText, folder: &Path) -> Result<process::Command> {
    let inside = &blueprint.workload.recipe.build.folder;
    let mut command = process::Command {
        words: vec!["sh".into(), "-ec".into(), script.expose().into()],
        folder: folder.join(TREE).join(inside),
        environment: environment::of_side(folder)?,
        ..process::Command::default()
    };
    environment::keep_to_the_side(
        &mut command,
        folder,
        &blueprint.manifest,
        python::Phase::Build,
    )?;
    Ok(command)
}

async fn run(
    blueprint: &Blueprint,
    side: SideId,
    script: &UserText,
    command: &process::Command,
    interrupt: &Interrupt,
) -> Result<()> {
    let (title, inside) = (
        blueprint.title(side),
        &blueprint.workload.recipe.build.folder,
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
            "it has no folder {inside}; check the recipe's build_dir"
        ));
    }
    let mut shown = ShownLog {
        log: BuildLog::default(),
        live: LiveLine::default(),
        secrets: &blueprint.secrets,
    };
    let (end, _) = process::supervise(command, &mut shown, interrupt)
        .await
        .context("cannot start the build")?;
    match end {
        End::Exited(status) if status.success() => Ok(()),
        End::Exited(status) => failed(format!(
            "the build `{script}` {}{}",
            process::describe(status),
            shown.log.ending()
        )),
        End::Interrupted(signal) => Err(signal.into()),
        End::Stopped => unreachable!("a build log never asks to stop"),
    }
}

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
