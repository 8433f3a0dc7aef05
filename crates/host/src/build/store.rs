//! Keeps finished builds on disk, so that all comparisons and all bench processes share them. Each
//! build is an entry: a folder named after a digest of what went into it. An entry's receipt is
//! written last, and an entry without one is treated as empty.

use super::cache;
use super::lfs::LfsPointers;
use super::referenced_names::NamesInBuildFiles;
use anyhow::{Context, Result};
use bench_core::{folders, text};
use bench_runner::interrupt::Interrupt;
use bench_runner::lock;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The name of the store's folder inside a `--workdir`, which is used if the cache folder cannot be
/// created or its path needs shell quoting.
pub const WORKDIR_STORE: &str = ".builds";

/// The name of the folder in a store entry that holds the finished side. The side is moved there so
/// that the path where it was built can become a link to a bundle's copy.
pub const BUILT_SIDE_FOLDER: &str = "kept";

/// The folder of finished builds that all comparisons share, with one entry for each build's key.
pub struct BuildStore {
    folder: PathBuf,
    /// A random id that each `--force` replaces, which invalidates all earlier builds. Whatever
    /// made one build stale probably made the others stale too.
    generation: String,
}

impl BuildStore {
    /// Opens the store in the cache folder, or in `workdir` if the cache folder is unusable.
    /// `force` invalidates every stored build.
    pub fn open(workdir: Option<&Path>, force: bool) -> Result<BuildStore> {
        let shared = cache::CacheSection::Builds.folder();
        let folder = match (std::fs::create_dir_all(&shared), workdir) {
            (Err(_), Some(workdir)) => workdir.join(WORKDIR_STORE),
            // Avoid a path that needs shell quoting, because many builds do not quote their own
            // path.
            (Ok(()), Some(workdir))
                if text::is_plain_path(workdir) && !text::is_plain_path(&shared) =>
            {
                workdir.join(WORKDIR_STORE)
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
        let generation = std::fs::read_to_string(generation_file).unwrap_or_default();
        Ok(BuildStore { folder, generation })
    }

    /// Returns the receipt in `folder`, if the build there is complete, was made for `key`, and is
    /// still valid.
    pub fn receipt_in(&self, folder: &Path, key: &str) -> Option<BuildReceipt> {
        self.valid_receipt_in(folder)
            .filter(|receipt| receipt.key == key)
    }

    /// Returns the receipt in `folder`, unless a later `--force` or a changed environment variable
    /// has invalidated the build.
    pub fn valid_receipt_in(&self, folder: &Path) -> Option<BuildReceipt> {
        let receipt: BuildReceipt =
            serde_json::from_slice(&std::fs::read(BuildReceipt::path_in(folder)).ok()?).ok()?;
        (receipt.generation == self.generation
            && receipt.metadata.referenced_names.variables_are_unchanged())
        .then_some(receipt)
    }

    pub fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.folder.canonicalize().and_then(std::fs::read_dir);
        entries.into_iter().flatten().flatten().map(|it| it.path())
    }

    /// Waits for exclusive use of the entry for `key`, and creates its folder if necessary.
    pub async fn lock(&self, key: &str, interrupt: &Interrupt) -> Result<StoreEntry<'_>> {
        let folder = self.folder.join(&key[..32]);
        std::fs::create_dir_all(&folder).with_context(|| {
            format!(
                "cannot make {}; set XDG_CACHE_HOME to a folder that can be written",
                folder.display()
            )
        })?;
        let lock = lock::folder(&folder, interrupt).await?;
        Ok(StoreEntry {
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
pub struct BuildMetadata {
    pub lfs_pointers: Option<LfsPointers>,
    /// The names that the build's files mention, which show whether a relevant environment variable
    /// has changed since.
    #[serde(rename = "consulted")]
    pub referenced_names: NamesInBuildFiles,
}

/// The file that marks a build's folder as complete, and says what it was built from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildReceipt {
    /// A digest of everything that went into the folder.
    pub key: String,
    /// The store's generation at the time of the build. Each `--force` starts a new generation.
    #[serde(rename = "era")]
    pub generation: String,
    #[serde(rename = "made")]
    pub metadata: BuildMetadata,
}

impl BuildReceipt {
    pub fn path_in(folder: &Path) -> PathBuf {
        folder.join(cache::BUILD_RECEIPT)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        folders::replace_file(&BuildReceipt::path_in(folder), &serde_json::to_vec(self)?)
    }
}

/// A locked folder in the build store, for one build. No other bench process replaces or removes it
/// while this is held.
pub struct StoreEntry<'a> {
    store: &'a BuildStore,
    pub folder: PathBuf,
    key: String,
    _lock: File,
}

impl StoreEntry<'_> {
    pub fn receipt(&self) -> Option<BuildReceipt> {
        self.store.receipt_in(&self.folder, &self.key)
    }

    /// Replaces the entry's contents with what `make` puts in its folder, and writes the receipt.
    /// If `make` fails, the entry is left empty.
    pub async fn fill(
        &self,
        make: impl AsyncFnOnce(&Path) -> Result<BuildMetadata>,
    ) -> Result<BuildReceipt> {
        self.clear()?;
        match make(&self.folder).await {
            Ok(metadata) => {
                let receipt = BuildReceipt {
                    key: self.key.clone(),
                    generation: self.store.generation.clone(),
                    metadata,
                };
                receipt.write(&self.folder)?;
                Ok(receipt)
            }
            Err(error) => {
                // Clearing only frees the space sooner, so its failure is harmless: the next
                // attempt clears the entry too.
                let _ = self.clear();
                Err(error)
            }
        }
    }

    /// Deletes the entry's contents, the receipt first. The folder itself stays, because other
    /// processes wait on its lock.
    fn clear(&self) -> Result<()> {
        folders::remove(&BuildReceipt::path_in(&self.folder))?;
        for entry in std::fs::read_dir(&self.folder)? {
            folders::remove(&entry?.path())?;
        }
        Ok(())
    }
}
