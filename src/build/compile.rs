//! Makes one entry of the store: a commit's tree, built.

use super::blueprint::{Blueprint, LfsPointers};
use super::log::BuildLog;
use super::store::Entry;
use crate::bundle::{INPUTS, TREE, environment, relocation};
use crate::console::LiveLine;
use crate::interrupt::Interrupt;
use crate::launch::process::{self, End, Watcher};
use crate::model::{SideId, UserText};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An entry is laid out as a bundle with this one side, so links to the inputs hold in both.
pub const SIDE: &str = "side";

pub async fn make(
    blueprint: &Blueprint,
    side: SideId,
    entry: &Path,
    interrupt: &Interrupt,
) -> Result<Option<LfsPointers>> {
    let folder = entry.join(SIDE);
    std::fs::create_dir(&folder)?;
    let lfs_pointers = blueprint.export(side, &folder.join(TREE))?;
    if let Some(script) = blueprint.script(side) {
        if blueprint.extras.has_inputs() {
            std::os::unix::fs::symlink(
                stored_inputs(blueprint, interrupt).await?,
                entry.join(INPUTS),
            )?;
        }
        run(blueprint, side, script, &folder, interrupt).await?;
        interrupt
            .or_blocking(move || relocation::survey(&folder))
            .await?;
    }
    Ok(lfs_pointers)
}

/// A build gets a copy, so that it cannot harm the user's files. All builds share that copy.
async fn stored_inputs(blueprint: &Blueprint, interrupt: &Interrupt) -> Result<PathBuf> {
    let entry = Entry::lock(&blueprint.extras.inputs_fingerprint(), interrupt).await?;
    if entry.receipt().is_none() {
        entry
            .fill(async |folder| blueprint.extras.store_inputs(folder).map(|()| None))
            .await?;
    }
    Ok(entry.folder.join(INPUTS))
}

async fn run(
    blueprint: &Blueprint,
    side: SideId,
    script: &UserText,
    folder: &Path,
    interrupt: &Interrupt,
) -> Result<()> {
    let title = blueprint.title(side);
    tracing::info!("{title}: building");
    let inside = &blueprint.workload.recipe.build.folder;
    let command = process::Command {
        words: vec!["sh".into(), "-ec".into(), script.expose().into()],
        folder: folder.join(TREE).join(inside),
        environment: environment::of_side(folder)?,
        ..process::Command::default()
    };
    ensure!(
        command.folder.is_dir(),
        "{title} has no folder {inside}; check the recipe's build_dir"
    );
    let mut shown = ShownLog::default();
    let (end, _) = process::supervise(&command, &mut shown, interrupt)
        .await
        .context("cannot start the build")?;
    match end {
        End::Exited(status) if status.success() => Ok(()),
        End::Exited(status) => {
            bail!(
                "{title}: the build `{script}` {}{}",
                process::describe(status),
                shown.log.ending()
            )
        }
        End::Interrupted(signal) => Err(signal.into()),
        End::Stopped => unreachable!("a build log never asks to stop"),
    }
}

#[derive(Default)]
struct ShownLog {
    log: BuildLog,
    live: LiveLine,
}

impl Watcher for ShownLog {
    fn line(&mut self, _at: Duration, line: &str) {
        self.log.push(line, &self.live);
    }
}
