//! The store of builds, which all comparisons and all runs of bench share.
//!
//! An entry is made in the folder where it stays, so that the paths which its build embeds are
//! true. Its receipt is written last; without one, whatever the folder holds counts for nothing.

use super::blueprint::LfsPointers;
use crate::folders;
use crate::interrupt::Interrupt;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

const RECEIPT: &str = "built";

/// Says that a folder is whole, and what it was made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub key: String,
    pub lfs_pointers: Option<LfsPointers>,
}

impl Receipt {
    pub fn path_in(folder: &Path) -> PathBuf {
        folder.join(RECEIPT)
    }

    /// `None` unless the folder is whole, and was made from `key`.
    pub fn read(folder: &Path, key: &str) -> Option<Receipt> {
        let receipt: Receipt =
            serde_json::from_slice(&std::fs::read(Receipt::path_in(folder)).ok()?).ok()?;
        (receipt.key == key).then_some(receipt)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        folders::replace_file(&Receipt::path_in(folder), &serde_json::to_vec(self)?)
    }
}

/// No other bench reads or changes an entry while this is held.
pub struct Entry {
    pub folder: PathBuf,
    key: String,
    _lock: File,
}

impl Entry {
    pub async fn lock(key: &str, interrupt: &Interrupt) -> Result<Entry> {
        let folder = folders::cache().join("builds").join(&key[..32]);
        std::fs::create_dir_all(&folder).with_context(|| {
            format!(
                "cannot make {}; set XDG_CACHE_HOME to a folder that can be written",
                folder.display()
            )
        })?;
        let lock = folders::lock(&folder, interrupt).await?;
        Ok(Entry {
            folder: folder.canonicalize()?,
            key: key.to_owned(),
            _lock: lock,
        })
    }

    pub fn receipt(&self) -> Option<Receipt> {
        Receipt::read(&self.folder, &self.key)
    }

    /// Replaces the entry with what `make` puts in its folder, or leaves it empty.
    pub async fn fill(
        &self,
        make: impl AsyncFnOnce(&Path) -> Result<Option<LfsPointers>>,
    ) -> Result<Receipt> {
        self.empty()?;
        match make(&self.folder).await {
            Ok(lfs_pointers) => {
                let receipt = Receipt {
                    key: self.key.clone(),
                    lfs_pointers,
                };
                receipt.write(&self.folder)?;
                Ok(receipt)
            }
            Err(error) => {
                // The next attempt empties it too; this only gives the space back sooner.
                let _ = self.empty();
                Err(error)
            }
        }
    }

    /// The folder itself stays, since it is what others wait on.
    fn empty(&self) -> Result<()> {
        folders::remove(&Receipt::path_in(&self.folder))?;
        for entry in std::fs::read_dir(&self.folder)? {
            folders::remove(&entry?.path())?;
        }
        Ok(())
    }
}
