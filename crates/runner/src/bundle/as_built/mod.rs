//! Tells what was built in a side from what its launches wrote. A launch's caches, such as the
//! results of autotuning, suit only the machine that made them, and must not decide a result on
//! another. So only built files are uploaded or put into an image, and a bundle that was launched
//! elsewhere is reset to them.
//!
//! Each side's files are listed before its first launch. Whatever is not in that listing was made
//! by a launch. A listed file that a launch changed or deleted is taken from the build store.

mod history;
mod listing;
mod reset;
mod stored_copy;

pub use listing::{FileEntry, FileKind, list_parts};
pub use reset::{LaunchChangesGuard, start_run};
pub use stored_copy::StoredCopy;

use anyhow::Result;
use bench_core::refuse;
use history::LaunchHistory;
use listing::Listing;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Returns the folders, files and links of the side in the folder `side` as they were built. Each
/// comes with the path where its contents are now, and each folder comes before what it holds. It
/// refuses if a launch changed a file of which there is no other copy.
pub fn files(side: &Path) -> Result<Vec<(FileEntry, PathBuf)>> {
    match LaunchHistory::read(side)? {
        Some(history) => locate(side, history.compare(side)?.changed, history.listing),
        None => locate(side, BTreeSet::new(), listing::list_first(side)?),
    }
}

/// Returns whether `files` would succeed and be exact. It is quick while the build is stored.
pub fn is_available(side: &Path) -> bool {
    if LaunchHistory::exists(side) {
        StoredCopy::find(side).is_some() || files(side).is_ok()
    } else {
        !listing::was_launched(side)
    }
}

/// Returns the files and folders that launches have added to the side, without what those folders
/// hold. The paths are relative to `side`. There are none in a side that cannot be written.
pub fn made_by_launches(side: &Path) -> Vec<PathBuf> {
    let history = LaunchHistory::read(side).ok().flatten();
    let changes = history.and_then(|history| history.compare(side).ok());
    changes.map_or(Vec::new(), |changes| changes.added)
}

/// Returns the same, and also the built files that launches have changed.
pub fn made_or_changed_by_launches(side: &Path) -> Option<Vec<PathBuf>> {
    let changes = LaunchHistory::read(side).ok()??.compare(side).ok()?;
    let is_a_file = |it: &PathBuf| !side.join(it).is_dir();
    let changed = changes.changed.into_iter().filter(is_a_file);
    Some(changes.added.into_iter().chain(changed).collect())
}

/// Pairs each listed entry with the place of its contents, which for a `changed` file is the store.
fn locate(
    side: &Path,
    changed: BTreeSet<PathBuf>,
    listing: Listing,
) -> Result<Vec<(FileEntry, PathBuf)>> {
    let stored_side = StoredCopy::find(side);
    let mut files = Vec::new();
    for entry in listing {
        let mut source = side.join(entry.path());
        if matches!(entry.kind, FileKind::File { .. }) && changed.contains(entry.path()) {
            let stored = stored_side.as_ref().map(|it| it.join(entry.path()));
            let Some(stored) = stored.filter(|it| it.is_file()) else {
                refuse!(
                    "{} was changed or deleted after the bundle was first run, and the build store \
                     has no copy of it; what launches write must not reach another machine, so \
                     make the bundle again with `bench prepare`",
                    source.display()
                );
            };
            source = stored;
        }
        files.push((entry.with_size_of(&source)?, source));
    }
    Ok(files)
}
