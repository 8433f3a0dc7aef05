//! Lists a folder's files with their sizes and times. Two such listings show what changed between
//! them, without any file being read.

use crate::bundle::cache_warmth;
use crate::bundle::layout::BUILD_RECEIPT;
use crate::remote::job::wire::WirePath;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;
use walkdir::WalkDir;

/// The files in a side's folder that describe this machine and this copy. They are never listed.
const BOOKKEEPING: [&str; 4] = [
    BUILD_RECEIPT,
    super::history::LISTING_FILE,
    super::history::NOTES_FILE,
    super::stored_copy::FILE_NAME,
];

/// The entries of a folder, without its sockets and pipes. Each folder comes before what it holds.
pub type Listing = Vec<FileEntry>;

/// One folder, file or symbolic link in a listing.
#[derive(Serialize, Deserialize)]
pub struct FileEntry {
    path: WirePath,
    pub kind: FileKind,
    pub mode: u32,
    pub modified: SystemTime,
}

/// The type of a listed entry, with a file's size or a link's target.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum FileKind {
    Folder,
    File { size: u64 },
    Link(WirePath),
}

impl FileEntry {
    /// Returns the path relative to the listed folder.
    pub fn path(&self) -> &Path {
        self.path.as_path()
    }

    /// Gives a file the size of `source`, which may be another copy of it.
    pub(super) fn with_size_of(mut self, source: &Path) -> Result<FileEntry> {
        if let FileKind::File { size } = &mut self.kind {
            *size = source.metadata()?.len();
        }
        Ok(self)
    }
}

/// Lists those of the files and folders `names` that are in `folder`, with all that they hold.
pub fn list_parts(folder: &Path, names: &[&str]) -> Result<Listing> {
    let mut listing = Listing::new();
    for part in names
        .iter()
        .map(|it| folder.join(it))
        .filter(|it| it.exists())
    {
        listing.extend(list(folder, &part, |_| true)?);
    }
    Ok(listing)
}

/// Lists the side in the folder `side`, and looks only into the folders that `should_enter`.
pub(super) fn list_side(side: &Path, should_enter: impl Fn(&Path) -> bool) -> Result<Listing> {
    let mut listing = list(side, side, should_enter)?;
    listing.retain(|entry| BOOKKEEPING.iter().all(|it| entry.path().as_os_str() != *it));
    Ok(listing)
}

pub(super) fn was_launched(side: &Path) -> bool {
    side.join(cache_warmth::FILE_NAME).exists()
}

/// Lists what was built in a side that has no saved listing. If an earlier release has launched it,
/// that can only be estimated: the files in its home and temporary folder that are newer than its
/// receipt are left out.
pub(super) fn list_first(side: &Path) -> Result<Listing> {
    let mut listing = list_side(side, |_| true)?;
    if was_launched(side) {
        tracing::warn!(
            "an earlier bench launched {}, so what that wrote into its tree counts as built; \
             `bench prepare` makes a clean bundle",
            side.display()
        );
        let receipt = side.join(BUILD_RECEIPT).metadata();
        let built_at = receipt.and_then(|it| it.modified()).ok();
        listing.retain(|entry| {
            let is_cache = (entry.path().starts_with("home") || entry.path().starts_with("tmp"))
                && entry.kind != FileKind::Folder
                && Some(entry.modified) > built_at;
            !is_cache && entry.path().as_os_str() != cache_warmth::FILE_NAME
        });
    }
    Ok(listing)
}

/// Lists `part`, with paths that are relative to `folder`.
fn list(folder: &Path, part: &Path, should_enter: impl Fn(&Path) -> bool) -> Result<Listing> {
    let mut listing = Listing::new();
    // With a trailing slash, a link to a folder is listed as that folder.
    let start = if part.is_dir() { &part.join("") } else { part };
    let mut walk = WalkDir::new(start).into_iter();
    while let Some(item) = walk.next() {
        let item = item?;
        let (path, metadata) = (item.path().strip_prefix(folder)?, item.metadata()?);
        let kind = if metadata.is_dir() {
            if !should_enter(path) {
                walk.skip_current_dir();
            }
            FileKind::Folder
        } else if metadata.is_symlink() {
            FileKind::Link(item.path().read_link()?.into())
        } else if metadata.is_file() {
            let size = metadata.len();
            FileKind::File { size }
        } else {
            continue;
        };
        listing.push(FileEntry {
            path: path.to_owned().into(),
            kind,
            mode: metadata.mode(),
            modified: metadata.modified()?,
        });
    }
    Ok(listing)
}
