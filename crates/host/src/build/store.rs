//! Keeps finished builds on disk, so that all comparisons and all bench processes share them. Each
//! build is an entry: a folder named after a digest of what went into it. An entry's receipt is
//! written last, and an entry without one is treated as empty.

use super::cache;
use super::consulted::Consulted;
use super::lfs::LfsPointers;
use anyhow::{Context, Result};
use bench_core::{folders, text};
use bench_runner::interrupt::Interrupt;
use bench_runner::lock;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The name of the store's folder inside a `--workdir`, which is used when the cache folder cannot
/// be.
pub const IN_WORKDIR: &str = ".builds";

/// The name of the folder in a store entry that holds the finished side. The side is moved there so
/// that the path where it was built can become a link to a bundle's copy.
pub const KEPT: &str = "kept";

/// The folder of finished builds that all comparisons share, with one entry for each build's key.
pub struct Store {
    folder: PathBuf,
    /// A random id that each `--force` replaces, which invalidates all earlier builds. Whatever
    /// made one build stale probably made the others stale too.
    era: String,
}

impl Store {
    /// Opens the store in the cache folder, or in `workdir` if the cache folder is unusable.
    /// `force` invalidates every stored build.
    pub fn open(workdir: Option<&Path>, force: bool) -> Result<Store> {
        let shared = super::cache::Kind::Builds.folder();
        let folder = match (std::fs::create_dir_all(&shared), workdir) {
            (Err(_), Some(workdir)) => workdir.join(IN_WORKDIR),
            // Avoid a path that needs shell quoting, because many builds do not quote their own
            // path.
            (Ok(()), Some(workdir))
                if text::is_plain_path(workdir) && !text::is_plain_path(&shared) =>
            {
                workdir.join(IN_WORKDIR)
            }
            _ => shared,
        };
        let generation_file = folder.with_extension("era");
        if force {
            folders::replace_file(
                &generation_file,
                uuid::Uuid::new_v4().to_string().as_bytes(),
            )?;
        }
        let era = std::fs::read_to_string(generation_file).unwrap_or_default();
        Ok(Store { folder, era })
    }

    /// Returns the receipt in `folder`, if the build there is complete, was made for `key`, and is
    /// still valid.
    pub fn receipt_in(&self, folder: &Path, key: &str) -> Option<Receipt> {
        self.fresh_receipt_in(folder)
            .filter(|receipt| receipt.key == key)
    }

    /// Returns the receipt in `folder`, unless a later `--force` or a changed environment variable
    /// has invalidated the build.
    pub fn fresh_receipt_in(&self, folder: &Path) -> Option<Receipt> {
        let receipt: Receipt =
            serde_json::from_slice(&std::fs::read(Receipt::path_in(folder)).ok()?).ok()?;
        (receipt.era == self.era && receipt.made.consulted.is_unchanged()).then_some(receipt)
    }

    pub fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.folder.canonicalize().and_then(std::fs::read_dir);
        entries.into_iter().flatten().flatten().map(|it| it.path())
    }

    /// Waits for exclusive use of the entry for `key`, and creates its folder if necessary.
    pub async fn lock(&self, key: &str, interrupt: &Interrupt) -> Result<Entry<'_>> {
        let folder = self.folder.join(&key[..32]);
        std::fs::create_dir_all(&folder).with_context(|| {
            format!(
                "cannot make {}; set XDG_CACHE_HOME to a folder that can be written",
                folder.display()
            )
        })?;
        let lock = lock::folder(&folder, interrupt).await?;
        Ok(Entry {
            store: self,
            folder: folder.canonicalize()?,
            key: key.to_owned(),
            _lock: lock,
        })
    }
}

/// What bench found out about a side's tree while building it, which is stored in the build's
/// receipt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Made {
    pub lfs_pointers: Option<LfsPointers>,
    /// The names that the build's files mention, which show whether a relevant environment variable
    /// has changed since.
    pub consulted: Consulted,
}

/// The file that marks a build's folder as complete, and says what it was built from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Receipt {
    /// A digest of everything that went into the folder.
    pub key: String,
    /// The store's generation at the time of the build. Each `--force` starts a new generation.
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

/// A locked folder in the build store, for one build. No other bench process replaces or removes it
/// while this is held.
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

    /// Replaces the entry's contents with what `make` puts in its folder, and writes the receipt.
    /// If `make` fails, the entry is left empty.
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
                // A failure here is harmless: the next attempt clears the entry too, and this only
                // frees the space sooner.
                let _ = self.empty();
                Err(error)
            }
        }
    }

    /// Deletes the entry's contents, the receipt first. The folder itself stays, because other
    /// processes wait on its lock.
    fn empty(&self) -> Result<()> {
        folders::remove(&Receipt::path_in(&self.folder))?;
        for entry in std::fs::read_dir(&self.folder)? {
            folders::remove(&entry?.path())?;
        }
        Ok(())
    }
}
