//! Gets a bundle's sides ready for a run on this machine. It lists them before their first launch,
//! and resets them to what was built if they were launched on another machine or GPU model.

use super::history::{LaunchHistory, LaunchNotes};
use super::listing::{self, FileEntry, FileKind};
use crate::bundle::{Bundle, EVICTABLE_MARKER, build_site, side_folder};
use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::model::Machine;
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// When this is dropped at the end of a run, it notes which built files the launches changed.
pub struct LaunchChangesGuard {
    sides: Vec<PathBuf>,
}

impl Drop for LaunchChangesGuard {
    fn drop(&mut self) {
        for side in &self.sides {
            // If this fails, the notes stay incomplete, and the files' times are used instead.
            if let Ok(Some(history)) = LaunchHistory::read(side) {
                let _ = history.complete(side);
            }
        }
    }
}

/// Prepares the bundle's sides to be launched on `machine`. It must be called before anything is
/// written into them. The caller must hold the bundle's lock.
pub fn start_run(bundle: &Bundle, machine: &Machine) -> Result<LaunchChangesGuard> {
    let here = format!("{} ({}, {:?})", machine.name, machine.cpu, machine.gpus);
    let mut sides = Vec::new();
    for side in bundle.manifest.sides.keys() {
        sides.push(bundle.root.join(side_folder(side)));
    }
    sides.retain(|side| side.is_dir());
    reset_if_launched_elsewhere(&sides, &here)?;
    for side in &sides {
        match note_start(side, &here) {
            // Launches cannot write into a read-only side either.
            Err(error) if is_not_writable(&error) => {}
            noted => noted?,
        }
    }
    // Nobody copies the bundle of a job, or the one that a comparison keeps in the cache, so its
    // files keep their times.
    if build_site::is_received(&bundle.root) || bundle.root.join(EVICTABLE_MARKER).exists() {
        sides.clear();
    }
    Ok(LaunchChangesGuard { sides })
}

fn is_not_writable(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .flat_map(|it| it.downcast_ref::<std::io::Error>());
    causes.any(|cause| [PermissionDenied, ReadOnlyFilesystem].contains(&cause.kind()))
}

/// Resets all the sides or none, since a warm side must not be compared with a cold one.
fn reset_if_launched_elsewhere(sides: &[PathBuf], here: &str) -> Result<()> {
    let mut elsewhere = None;
    for side in sides {
        let notes = LaunchNotes::read(side)?;
        elsewhere = elsewhere.or(notes.map(|it| it.machine).filter(|it| it != here));
    }
    let Some(elsewhere) = elsewhere else {
        return Ok(());
    };
    tracing::info!(
        "the sides were last launched on another machine or GPU, so they start from what was built"
    );
    tracing::debug!("they were launched on {elsewhere}, and this is {here}");
    let built = sides.iter().map(|side| super::files(side));
    for (side, files) in sides.iter().zip(built.collect::<Result<Vec<_>>>()?) {
        reset(side, &files).with_context(|| {
            format!("cannot reset {}; a bundle must be writable", side.display())
        })?;
        let listing = listing::list_side(side, |_| true)?;
        LaunchHistory::start(side, &listing, BTreeSet::new(), here)?;
    }
    Ok(())
}

/// Removes what launches added to `side`, and restores the built `files` that they changed.
fn reset(side: &Path, files: &[(FileEntry, PathBuf)]) -> Result<()> {
    let Some(history) = LaunchHistory::read(side)? else {
        return Ok(());
    };
    let changes = history.compare(side)?;
    for path in &changes.added {
        folders::remove(&side.join(path))?;
    }
    for (entry, source) in files {
        if changes.changed.contains(entry.path()) {
            let path = side.join(entry.path());
            folders::remove(&path)?;
            match &entry.kind {
                FileKind::Folder => fs::create_dir(path)?,
                FileKind::Link(target) => std::os::unix::fs::symlink(target.as_path(), path)?,
                FileKind::File { .. } => {
                    fs::copy(source, &path)?;
                    File::open(path)?.set_modified(entry.modified)?;
                }
            }
        }
    }
    // Modes are set last, since a folder may be read-only. Only a file's owner can set them.
    for (entry, _) in files {
        if !matches!(entry.kind, FileKind::Link(_)) {
            let _ =
                fs::set_permissions(side.join(entry.path()), Permissions::from_mode(entry.mode));
        }
    }
    Ok(())
}

/// Makes sure that `side` has a listing with its files' present times, and notes that it is being
/// launched.
fn note_start(side: &Path, here: &str) -> Result<()> {
    if let Some(mut notes) = LaunchNotes::read(side)?.filter(|it| it.has_kept_times(side)) {
        let was_complete = std::mem::take(&mut notes.is_complete);
        return if was_complete {
            notes.save(side)
        } else {
            Ok(())
        };
    }
    let Some(mut history) = LaunchHistory::read(side)? else {
        return LaunchHistory::start(side, &listing::list_first(side)?, BTreeSet::new(), here);
    };
    let changes = history.compare(side)?;
    for entry in &mut history.listing {
        entry.modified = *changes.times.get(entry.path()).unwrap_or(&entry.modified);
    }
    LaunchHistory::start(side, &history.listing, changes.changed, here)
}
