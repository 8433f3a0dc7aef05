//! The cache folder as a whole: what is in it, and what may go. Records and the state of rentals are
//! in another.

use crate::bundle::site::{self, Site};
use crate::bundle::{INPUTS, side_folder};
use crate::model::{MAX_SIDES, SideId};
use crate::source::IN_USE;
use crate::store::manifest;
use crate::{folders, recipe, refusal};
use anyhow::Result;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

/// Says that a folder is ours to fill with sides.
pub(super) const BUNDLE_MARKER: &str = ".bench-bundle";
const LIMIT_VARIABLE: &str = "BENCH_CACHE_LIMIT";
const USUAL_LIMIT: u64 = 20 << 30;
/// Its time is that of the last use. It holds the size, once that has been counted since.
const USED: &str = ".used";
/// In a bundle that was made for one comparison, and whose folder no user has been given.
const PASSING: &str = ".for-a-comparison";
const TRASH: &str = ".trash";
pub(super) const BUILD_RECEIPT: &str = "built";
/// Beside the inputs, whose own folder is the user's to fill.
pub(super) const INPUTS_RECEIPT: &str = ".inputs-copied";
/// Each vouches for other files, and so must go before them.
const RECEIPTS: [&str; 4] = [BUILD_RECEIPT, manifest::FILE_NAME, INPUTS_RECEIPT, "HEAD"];
/// What others wait on, or know the folder by.
const KEPT: [&str; 3] = [IN_USE, BUNDLE_MARKER, TRASH];

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Builds,
    Bundles,
    Mirrors,
}

pub const KINDS: [Kind; 3] = [Kind::Builds, Kind::Bundles, Kind::Mirrors];

pub struct Item {
    pub kind: Kind,
    pub folder: PathBuf,
    pub bytes: u64,
    last_used: SystemTime,
}

impl Kind {
    pub fn folder(self) -> PathBuf {
        folders::cache().join(self.to_string())
    }
}

pub fn limit() -> Result<u64> {
    let Some(given) = folders::variable(LIMIT_VARIABLE) else {
        return Ok(USUAL_LIMIT);
    };
    recipe::size(&given)
        .ok_or_else(|| refusal!("{LIMIT_VARIABLE} is `{given}`; give a size such as 500M or 50G"))
}

/// The caller holds the folder's lock.
pub(super) fn note_use(folder: &Path) {
    let _ = std::fs::write(folder.join(USED), "");
}

pub(super) fn note_bundle(root: &Path, is_for_a_comparison: bool) -> Result<()> {
    // A comparison may take over a bundle that was prepared, which stays the user's.
    let is_the_users = root.join(USED).exists() && !root.join(PASSING).exists();
    if is_for_a_comparison && !is_the_users {
        folders::empty_file(&root.join(PASSING))?;
    } else {
        folders::remove_file(&root.join(PASSING))?;
    }
    note_use(root);
    Ok(())
}

/// What was used longest ago comes first.
pub fn items() -> Vec<Item> {
    items_among(|_, _| true)
}

/// Only the folders that are wanted have their size counted.
fn items_among(is_wanted: fn(Kind, &Path) -> bool) -> Vec<Item> {
    let of_a_kind = |kind: Kind| {
        let entries = std::fs::read_dir(kind.folder())
            .into_iter()
            .flatten()
            .flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        folders
            .map(|entry| entry.path())
            .filter(move |folder| is_wanted(kind, folder))
            .map(move |folder| Item::at(kind, folder))
    };
    let mut items = Vec::from_iter(
        KINDS
            .into_iter()
            .flat_map(of_a_kind)
            .filter(|item| item.bytes > 0),
    );
    items.sort_by_key(|item| item.last_used);
    items
}

/// Drops what was used longest ago, until the rest fits.
pub fn trim(limit: u64) {
    let items = items_among(|kind, folder| kind == Kind::Builds || folder.join(PASSING).exists());
    let mut bytes: u64 = items.iter().map(|item| item.bytes).sum();
    for item in &items {
        match (bytes > limit).then(|| item.remove()) {
            Some(Ok(true)) => bytes -= item.bytes,
            Some(Err(error)) => tracing::warn!("{error:#}"),
            Some(Ok(false)) | None => {}
        }
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

impl Item {
    fn at(kind: Kind, folder: PathBuf) -> Item {
        let note = folder.join(USED);
        let time = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        let last_used = time(&note)
            .or(time(&folder))
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let known = std::fs::read_to_string(&note)
            .ok()
            .and_then(|text| text.parse().ok());
        let mut item = Item {
            kind,
            bytes: 0,
            folder,
            last_used,
        };
        // Only a size that was counted while nothing could change it is kept.
        let lock = (known.is_none() && note.exists())
            .then(|| item.lock())
            .flatten();
        item.bytes = known.unwrap_or_else(|| item.count_bytes());
        if lock.is_some() {
            let _ = std::fs::write(&note, item.bytes.to_string())
                .and_then(|()| File::open(&note)?.set_modified(last_used));
        }
        item
    }

    /// A user may have saved a record in a bundle.
    fn parts(&self) -> Vec<OsString> {
        let is_a_bundles = |name: &OsString| {
            (0..MAX_SIDES).any(|side| *name == *side_folder(SideId(side)))
                || RECEIPTS
                    .iter()
                    .chain(&[INPUTS, USED, PASSING])
                    .any(|it| name == it)
        };
        let names = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        names
            .filter(|name| {
                KEPT.iter().all(|it| name != it)
                    && (self.kind != Kind::Bundles || is_a_bundles(name))
            })
            .collect()
    }

    /// Of its files on the disk, each counted once.
    fn count_bytes(&self) -> u64 {
        let mut seen = HashSet::new();
        let entries = self
            .parts()
            .into_iter()
            .flat_map(|part| WalkDir::new(self.folder.join(part)).follow_root_links(false));
        let files = entries
            .filter_map(|entry| entry.ok()?.metadata().ok())
            .filter(|it| it.is_file());
        files
            .filter(|it| it.nlink() == 1 || seen.insert(it.ino()))
            .map(|it| it.len().min(it.blocks() * 512))
            .sum()
    }

    /// `None` while it is in use. So is a build whose place leads to a bundle that is.
    fn lock(&self) -> Option<File> {
        let lock = File::open(&self.folder)
            .ok()
            .filter(|folder| folder.try_lock().is_ok())?;
        let copy = self.folder.join(site::SIDE).read_link().ok();
        // The link stays when the bundle gets another build.
        let copy = copy.filter(|copy| {
            Site::of(copy).is_some_and(|site| folders::is_same_file(&site.folder, &self.folder))
        });
        let is_needed = copy
            .as_deref()
            .and_then(Path::parent)
            .is_some_and(is_locked)
            || is_locked(&self.folder.join(IN_USE));
        (!is_needed).then_some(lock)
    }

    pub fn is_in_use(&self) -> bool {
        self.lock().is_none()
    }

    /// False if it is in use. Each part is moved aside whole, so that a crash leaves nothing half
    /// there. The folder stays, since it is what others wait on.
    pub fn remove(&self) -> Result<bool> {
        let Some(_lock) = self.lock() else {
            return Ok(false);
        };
        let trash = self.folder.join(TRASH);
        folders::remove(&trash)?;
        let mut names = self.parts();
        names.sort_by_key(|name| RECEIPTS.iter().all(|it| name != it));
        for name in names {
            std::fs::rename(self.folder.join(name), &trash)?;
            folders::remove(&trash)?;
        }
        Ok(true)
    }
}
