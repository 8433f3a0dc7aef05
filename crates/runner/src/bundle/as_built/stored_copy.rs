//! Remembers which folder of the build store a side was copied from. Nothing is launched there, so
//! it can supply a built file that a launch has changed.

use crate::bundle::relocation;
use crate::remote::job::wire::WirePath;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(super) const FILE_NAME: &str = "stored-copy.json";

/// The folder in the build store from which a side was copied.
#[derive(Serialize, Deserialize)]
pub struct StoredCopy {
    folder: WirePath,
    /// The folder's modification time, which tells this build from a later one in its place.
    modified: SystemTime,
}

impl StoredCopy {
    /// Records that the side in the folder `side` is a copy of `stored_side`.
    pub fn record(side: &Path, stored_side: &Path) -> Result<()> {
        let stored = StoredCopy {
            folder: stored_side.to_owned().into(),
            modified: stored_side.metadata()?.modified()?,
        };
        let path = side.join(FILE_NAME);
        std::fs::write(&path, serde_json::to_vec(&stored)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Returns the stored folder, if it still holds the same build. One whose files embed another
    /// path than the side's now do is of no use, since the two could not be mixed.
    pub(super) fn find(side: &Path) -> Option<PathBuf> {
        let stored: StoredCopy =
            serde_json::from_slice(&std::fs::read(side.join(FILE_NAME)).ok()?).ok()?;
        let folder = stored.folder.as_path();
        let embedded = |side: &Path| std::fs::read(side.join(relocation::path_list_file())).ok();
        let is_same_build = folder.metadata().ok()?.modified().ok()? == stored.modified;
        (is_same_build && embedded(folder) == embedded(side)).then(|| folder.to_owned())
    }
}
