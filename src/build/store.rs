//! The store of builds, which all comparisons and all runs of bench share.
//!
//! An entry's receipt is written last; without one, whatever its folder holds counts for nothing.

use super::cache;
use super::consulted::Consulted;
use super::lfs::LfsPointers;
use crate::interrupt::Interrupt;
use crate::{folders, text};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

/// A store of the bundle's own.
pub const IN_WORKDIR: &str = ".builds";

/// In an entry: where the built side is kept, so that its own place is free to lead to a copy.
pub const KEPT: &str = "kept";

pub struct Store {
    folder: PathBuf,
    /// Changes with each `--force`: what made one build stale made the others so too.
    era: String,
}

impl Store {
    /// In the cache folder, unless that cannot serve and `workdir` can.
    pub fn open(workdir: Option<&Path>, force: bool) -> Result<Store> {
        let shared = super::cache::Kind::Builds.folder();
        let folder = match (std::fs::create_dir_all(&shared), workdir) {
            (Err(_), Some(workdir)) => workdir.join(IN_WORKDIR),
            // Many builds do not quote their own path.
            (Ok(()), Some(workdir))
                if text::is_plain_path(workdir) && !text::is_plain_path(&shared) =>
            {
                workdir.join(IN_WORKDIR)
            }
            _ => shared,
        };
        let era_file = folder.with_extension("era");
        if force {
            folders::replace_file(&era_file, uuid::Uuid::new_v4().to_string().as_bytes())?;
        }
        let era = std::fs::read_to_string(era_file).unwrap_or_default();
        Ok(Store { folder, era })
    }

    /// `None` unless the folder is whole, was made from `key`, and would be made alike now.
    pub fn receipt_in(&self, folder: &Path, key: &str) -> Option<Receipt> {
        self.fresh_receipt_in(folder)
            .filter(|receipt| receipt.key == key)
    }

    pub fn fresh_receipt_in(&self, folder: &Path) -> Option<Receipt> {
        let receipt: Receipt =
            serde_json::from_slice(&std::fs::read(Receipt::path_in(folder)).ok()?).ok()?;
        (receipt.era == self.era && receipt.made.consulted.is_unchanged()).then_some(receipt)
    }

    pub fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.folder.canonicalize().and_then(std::fs::read_dir);
        entries.into_iter().flatten().flatten().map(|it| it.path())
    }

    pub async fn lock(&self, key: &str, interrupt: &Interrupt) -> Result<Entry<'_>> {
        let folder = self.folder.join(&key[..32]);
        std::fs::create_dir_all(&folder).with_context(|| {
            format!(
                "cannot make {}; set XDG_CACHE_HOME to a folder that can be written",
                folder.display()
            )
        })?;
        let lock = folders::lock(&folder, interrupt).await?;
        Ok(Entry {
            store: self,
            folder: folder.canonicalize()?,
            key: key.to_owned(),
            _lock: lock,
        })
    }
}

/// What was learnt in making an entry.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Made {
    pub lfs_pointers: Option<LfsPointers>,
    pub consulted: Consulted,
}

/// Says that a folder is whole, and what it was made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub key: String,
    pub era: String,
    pub made: Made,
}

impl Receipt {
    pub fn path_in(folder: &Path) -> PathBuf {
        folder.join(cache::BUILD_RECEIPT)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        folders::replace_file(&Receipt::path_in(folder), &serde_json::to_vec(self)?)
    }
}

/// No other bench reads or changes an entry while this is held.
pub struct Entry<'a> {
    store: &'a Store,
    pub folder: PathBuf,
    key: String,
    _lock: File,
}

impl Entry<'_> {
    pub fn receipt(&self) -> Option<Receipt> {
        self.store.receipt_in(&self.folder, &self.key)
    }

    /// Replaces the entry with what `make` puts in its folder, or leaves it empty.
    pub async fn fill(&self, make: impl AsyncFnOnce(&Path) -> Result<Made>) -> Result<Receipt> {
        self.empty()?;
        match make(&self.folder).await {
            Ok(made) => {
                let receipt = Receipt {
                    key: self.key.clone(),
                    era: self.store.era.clone(),
                    made,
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
