//! Keeps finished builds on disk, so that all comparisons and all bench processes share them. Each
//! build is an entry: a folder named after a digest of what went into it. An entry's receipt is
//! written last, and an entry without one is treated as empty.

use super::dependencies::BuildDependencies;
use super::lfs::LfsPointers;
use anyhow::{Context, Result};
use bench_core::{folders, text};
use bench_runner::bundle::{BUILD_RECEIPT, build_site};
use bench_runner::cache;
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::FileUses;
use bench_runner::lock;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The name of the store's folder inside a `--workdir`, which is used if the cache folder cannot be
/// created or its path needs shell quoting.
pub const WORKDIR_STORE: &str = ".builds";

/// The names of the files in a project's folder: the id of its generation, and a mark that says that
/// its builds must not reuse compiler output.
const GENERATION_FILE: &str = "generation";
const NO_REUSE_MARKER: &str = "no-reuse";

/// Returns the id that the receipts of all builds made by this process share.
pub fn this_batch() -> &'static str {
    static BATCH: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());
    &BATCH
}

/// The folder of finished builds that all comparisons share, with one entry for each build's key.
pub struct BuildStore {
    folder: PathBuf,
    /// The folder that holds what bench has learnt about building the current project.
    project_folder: PathBuf,
    /// A random id that each `--force` replaces, which invalidates the project's earlier builds.
    generation: String,
}

impl BuildStore {
    /// Opens the store for the project in `repository`. It lies in the cache folder, or in `workdir`
    /// if the cache folder is unusable.
    pub fn open(workdir: Option<&Path>, repository: &str) -> BuildStore {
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
        let project_folder = folder
            .with_extension("projects")
            .join(&text::digest(repository)[..16]);
        BuildStore {
            generation: std::fs::read_to_string(project_folder.join(GENERATION_FILE))
                .unwrap_or_default(),
            project_folder,
            folder,
        }
    }

    pub fn generation(&self) -> &str {
        &self.generation
    }

    /// Invalidates every stored build of the project.
    pub fn start_new_generation(&mut self) -> Result<()> {
        self.generation = uuid::Uuid::new_v4().to_string();
        folders::replace_file(
            &self.project_folder.join(GENERATION_FILE),
            self.generation.as_bytes(),
        )
    }

    /// Returns the file that holds the redirects which the project's builds have needed.
    pub fn redirects_file(&self) -> PathBuf {
        self.project_folder.join("redirects.json")
    }

    pub fn may_reuse_compiler_output(&self) -> bool {
        !self.project_folder.join(NO_REUSE_MARKER).exists()
    }

    /// Ends the reuse of compiler output for the project, and invalidates its builds, if a launch has
    /// found that the build of one of `keys` holds another's path.
    pub fn stop_reuse_if_misled<'k>(
        &mut self,
        mut keys: impl Iterator<Item = &'k String>,
    ) -> Result<()> {
        if keys.any(|key| self.folder_of(key).join(build_site::MISLED_MARKER).exists()) {
            self.start_new_generation()?;
            folders::write_empty_file(&self.project_folder.join(NO_REUSE_MARKER))?;
        }
        Ok(())
    }

    fn folder_of(&self, key: &str) -> PathBuf {
        self.folder.join(&key[..build_site::NAME_DIGITS])
    }

    /// Returns the receipt in `folder`, if the build there is complete, was made for `key`, and is
    /// not from before a `--force`.
    pub fn receipt_in(&self, folder: &Path, key: &str) -> Option<BuildReceipt> {
        BuildReceipt::read(folder).filter(|it| it.key == key && it.generation == self.generation)
    }

    /// Returns the receipt of the entry for `key`, without waiting for its lock.
    pub fn receipt_of(&self, key: &str) -> Option<BuildReceipt> {
        self.receipt_in(&self.folder_of(key), key)
    }

    pub fn entries(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.folder.canonicalize().and_then(std::fs::read_dir);
        entries.into_iter().flatten().flatten().map(|it| it.path())
    }

    /// Waits for exclusive use of the entry for `key`, and creates its folder if necessary.
    pub async fn lock(&self, key: &str, interrupt: &Interrupt) -> Result<StoreEntry<'_>> {
        let folder = self.folder_of(key);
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

/// What bench found out about a side while building it, which is stored in the build's
/// receipt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BuildMetadata {
    pub lfs_pointers: Option<LfsPointers>,
    pub dependencies: BuildDependencies,
    /// What the build did with files, if it was watched.
    pub uses: Option<FileUses>,
}

/// The file that marks a build's folder as complete, and says what it was built from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BuildReceipt {
    /// A digest of everything that went into the folder.
    pub key: String,
    /// The store's generation at the time of the build. Each `--force` starts a new generation.
    pub generation: String,
    /// The id of the bench process that made the build.
    pub batch: String,
    pub metadata: BuildMetadata,
}

impl BuildReceipt {
    pub fn path_in(folder: &Path) -> PathBuf {
        folder.join(BUILD_RECEIPT)
    }

    pub fn read(folder: &Path) -> Option<BuildReceipt> {
        serde_json::from_slice(&std::fs::read(BuildReceipt::path_in(folder)).ok()?).ok()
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
        clear_entry(&self.folder)?;
        match make(&self.folder).await {
            Ok(metadata) => {
                let receipt = BuildReceipt {
                    key: self.key.clone(),
                    generation: self.store.generation.clone(),
                    batch: this_batch().to_owned(),
                    metadata,
                };
                receipt.write(&self.folder)?;
                Ok(receipt)
            }
            Err(error) => {
                // Clearing only frees the space sooner, so its failure is harmless: the next
                // attempt clears the entry too.
                let _ = clear_entry(&self.folder);
                Err(error)
            }
        }
    }
}

/// Deletes the contents of a locked entry, the receipt first. The folder itself stays, because other
/// processes wait on its lock.
pub fn clear_entry(folder: &Path) -> Result<()> {
    folders::remove(&BuildReceipt::path_in(folder))?;
    for entry in std::fs::read_dir(folder)? {
        folders::remove(&entry?.path())?;
    }
    Ok(())
}
