//! Manages the cache folder, which holds builds, bundles, Python's bytecode, environments and git
//! mirrors. It lists them, and removes the least recently used to stay within the size limit, but never
//! one that is in use.
//! Records and the state of rentals are kept elsewhere, so all of it is safe to delete.

use crate::bundle::BUILD_RECEIPT;
use crate::bundle::build_site::{self, BuildSite};
use crate::bundle::{BUNDLE_MARKER, EVICTABLE_MARKER, INPUTS, REDIRECTS_FILE, side_folder};
use anyhow::Result;
use bench_core::model::{MAX_SIDES, SideId};
use bench_core::store::manifest;
use bench_core::{folders, refusal};
use bench_read::recipe;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

/// The name of the file in a cache item on which each of its users holds a shared lock.
pub const IN_USE_FILE: &str = "in-use";
const LIMIT_VARIABLE: &str = "BENCH_CACHE_LIMIT";
const DEFAULT_LIMIT_BYTES: u64 = 20 << 30;
/// The name of the file whose timestamp records when a cache item was last used. It holds the
/// item's size in bytes, if that has been counted since.
const LAST_USED_FILE: &str = ".used";
/// The name to which each file or folder of a cache item is moved before it is deleted.
const TRASH: &str = ".trash";
/// The name of the file that says that a bundle's inputs are fully copied. It lies beside the
/// inputs' folder, because any name inside that could be one of the user's.
pub const INPUTS_RECEIPT: &str = ".inputs-copied";
/// The files that mark a cache item's other files as complete. They are removed first, so that a
/// half-removed item is never taken for valid. `HEAD` does that for a git mirror.
const RECEIPTS: [&str; 4] = [BUILD_RECEIPT, manifest::FILE_NAME, INPUTS_RECEIPT, "HEAD"];
/// The names that stay when a cache item is removed, because other processes lock them or recognise
/// the folder by them.
const NEVER_REMOVED: [&str; 3] = [IN_USE_FILE, BUNDLE_MARKER, TRASH];

/// One of the cache's top-level folders. Its lower-case name is the folder's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum CacheSection {
    Builds,
    Bundles,
    Bytecode,
    Environments,
    Mirrors,
}

pub const CACHE_SECTIONS: [CacheSection; 5] = [
    CacheSection::Builds,
    CacheSection::Bundles,
    CacheSection::Bytecode,
    CacheSection::Environments,
    CacheSection::Mirrors,
];

/// One build, bundle, folder of bytecode, environment or git mirror in the cache folder.
pub struct CacheItem {
    pub section: CacheSection,
    pub folder: PathBuf,
    pub bytes: u64,
    last_used: SystemTime,
}

impl CacheSection {
    pub fn folder(self) -> PathBuf {
        folders::cache().join(self.to_string())
    }
}

/// Returns the cache's size limit in bytes, from `BENCH_CACHE_LIMIT` or the default.
pub fn limit() -> Result<u64> {
    let Some(given) = folders::env_var(LIMIT_VARIABLE) else {
        return Ok(DEFAULT_LIMIT_BYTES);
    };
    recipe::parse_size(&given)
        .ok_or_else(|| refusal!("{LIMIT_VARIABLE} is `{given}`; give a size such as 500M or 50G"))
}

/// Records that the cache item in `folder` was used just now. The caller must hold the folder's
/// lock.
pub fn mark_used(folder: &Path) {
    let _ = std::fs::write(folder.join(LAST_USED_FILE), "");
}

/// Records that the bundle in `root` was used just now, and whether the cache may evict it.
pub fn mark_bundle_used(root: &Path, is_run_immediately: bool) -> Result<()> {
    // A comparison may reuse a bundle from `bench prepare`, which must not become evictable.
    let is_prepared = root.join(LAST_USED_FILE).exists() && !root.join(EVICTABLE_MARKER).exists();
    if is_run_immediately && !is_prepared {
        folders::write_empty_file(&root.join(EVICTABLE_MARKER))?;
    } else {
        folders::remove_file(&root.join(EVICTABLE_MARKER))?;
    }
    mark_used(root);
    Ok(())
}

/// Returns all items in the cache, the least recently used first.
pub fn items() -> Vec<CacheItem> {
    items_matching(|_, _| true)
}

/// Returns the cache items that `is_wanted` selects, the least recently used first. Only those have
/// their size counted.
fn items_matching(is_wanted: fn(CacheSection, &Path) -> bool) -> Vec<CacheItem> {
    let items_in = |section: CacheSection| {
        let entries = std::fs::read_dir(section.folder())
            .into_iter()
            .flatten()
            .flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        folders
            .map(|entry| entry.path())
            .filter(move |folder| is_wanted(section, folder))
            .map(move |folder| CacheItem::at(section, folder))
    };
    let mut items = Vec::from_iter(
        CACHE_SECTIONS
            .into_iter()
            .flat_map(items_in)
            .filter(|item| item.bytes > 0),
    );
    items.sort_by_key(|item| item.last_used);
    items
}

/// Removes the least recently used items until the rest fit in `limit` bytes. It spares mirrors, and
/// bundles that are not evictable.
pub fn trim(limit: u64) {
    let items = items_matching(|section, folder| {
        !matches!(section, CacheSection::Bundles | CacheSection::Mirrors)
            || folder.join(EVICTABLE_MARKER).exists()
    });
    let mut bytes: u64 = items.iter().map(|item| item.bytes).sum();
    for item in &items {
        if bytes <= limit {
            break;
        }
        match item.remove() {
            Ok(true) => bytes -= item.bytes,
            Ok(false) => {}
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

impl CacheItem {
    fn at(section: CacheSection, folder: PathBuf) -> CacheItem {
        let last_used_file = folder.join(LAST_USED_FILE);
        let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        let last_used = modified(&last_used_file)
            .or(modified(&folder))
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let saved_size = std::fs::read_to_string(&last_used_file)
            .ok()
            .and_then(|text| text.parse().ok());
        let mut item = CacheItem {
            section,
            bytes: 0,
            folder,
            last_used,
        };
        // The size is saved only if it was counted under the lock, when nothing could change it.
        let lock = if saved_size.is_none() && last_used_file.exists() {
            item.lock()
        } else {
            None
        };
        item.bytes = saved_size.unwrap_or_else(|| item.count_bytes());
        if lock.is_some() {
            let _ = std::fs::write(&last_used_file, item.bytes.to_string())
                .and_then(|()| File::open(&last_used_file)?.set_modified(last_used));
        }
        item
    }

    /// Returns the names in the item's folder that removing it deletes. In a bundle these are only
    /// bench's own, because the user may have saved a record there.
    fn removable_names(&self) -> Vec<OsString> {
        let belongs_to_bundle = |name: &OsString| {
            (0..MAX_SIDES).any(|side| *name == *side_folder(SideId(side)))
                || RECEIPTS
                    .iter()
                    .chain(&[INPUTS, REDIRECTS_FILE, LAST_USED_FILE, EVICTABLE_MARKER])
                    .any(|it| name == it)
        };
        let names = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        names
            .filter(|name| {
                NEVER_REMOVED.iter().all(|it| name != it)
                    && (self.section != CacheSection::Bundles || belongs_to_bundle(name))
            })
            .collect()
    }

    /// Returns the disk space that the item's files take, counting hard-linked files once.
    fn count_bytes(&self) -> u64 {
        let mut seen = HashSet::new();
        let entries = self
            .removable_names()
            .into_iter()
            .flat_map(|name| WalkDir::new(self.folder.join(name)).follow_root_links(false));
        let files = entries
            .filter_map(|entry| entry.ok()?.metadata().ok())
            .filter(|it| it.is_file());
        files
            .filter(|it| it.nlink() == 1 || seen.insert(it.ino()))
            .map(|it| it.len().min(it.blocks() * 512))
            .sum()
    }

    /// Locks the item, or returns `None` if it is in use. A build also counts as in use while its
    /// original path is a link into a bundle that is in use.
    fn lock(&self) -> Option<File> {
        let lock = File::open(&self.folder)
            .ok()
            .filter(|folder| folder.try_lock().is_ok())?;
        let bundle_copy = self.folder.join(build_site::SIDE_FOLDER).read_link().ok();
        // The link remains when the bundle gets another build, so check that the bundle's copy
        // still comes from this one.
        let bundle_copy = bundle_copy.filter(|bundle_copy| {
            BuildSite::read(bundle_copy)
                .is_some_and(|site| folders::is_same_file(&site.folder, &self.folder))
        });
        let is_needed = bundle_copy
            .as_deref()
            .and_then(Path::parent)
            .is_some_and(is_locked)
            || is_locked(&self.folder.join(IN_USE_FILE));
        (!is_needed).then_some(lock)
    }

    pub fn is_in_use(&self) -> bool {
        self.lock().is_none()
    }

    /// Removes the item's contents, or returns false if it is in use. Each file or subfolder is
    /// moved aside before it is deleted, so that a crash leaves nothing half removed. The folder
    /// itself stays, because other processes wait on its lock.
    pub fn remove(&self) -> Result<bool> {
        let Some(_lock) = self.lock() else {
            return Ok(false);
        };
        let trash = self.folder.join(TRASH);
        folders::remove(&trash)?;
        let mut names = self.removable_names();
        // The files that mark the item as complete go first.
        names.sort_by_key(|name| RECEIPTS.iter().all(|it| name != it));
        for name in names {
            std::fs::rename(self.folder.join(name), &trash)?;
            folders::remove(&trash)?;
        }
        Ok(true)
    }
}
