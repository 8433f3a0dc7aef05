//! Compares a checkout's index with the disk, by the files' metadata alone. git's own comparison
//! would run clean filters, and would skip the files that are marked `assume-unchanged`.

use super::checkout_git::CheckoutGit;
use crate::source::tree_leaves::GitTreeLeaf;
use anyhow::{Context, Result};
use git2::{IndexEntry, IndexEntryExtendedFlag, IndexTime, Oid, Repository};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const SYMLINK_MODE: u32 = 0o120000;
/// The bits of an index entry's flags that are set for each version of a file in conflict.
const STAGE_MASK: u16 = 0x3000;

/// A file or symbolic link in a checkout.
pub struct DiskFile {
    pub path: PathBuf,
    /// The mode that git would record for it.
    pub mode: u32,
    pub size: u64,
    pub is_link: bool,
    pub is_tracked: bool,
    /// The blob in the index, if the file has not been touched since git recorded that.
    pub added_as: Option<Oid>,
}

/// Everything that a checkout's snapshot will hold.
#[derive(Default)]
pub struct DiskState {
    pub files: Vec<DiskFile>,
    /// The submodules, each with its commit in the index.
    pub submodules: Vec<GitTreeLeaf>,
    /// The tracked files that are missing only because the checkout is sparse.
    pub left_out: Vec<GitTreeLeaf>,
}

impl DiskState {
    /// Looks at the tracked files and the `untracked` ones in `folder`.
    pub fn read(
        repository: &Repository,
        folder: &Path,
        git: &CheckoutGit,
        untracked: &[PathBuf],
    ) -> Result<DiskState> {
        let config = repository.config()?;
        let disk_has_modes = config.get_bool("core.fileMode").unwrap_or(true);
        let disk_has_links = config.get_bool("core.symlinks").unwrap_or(true);
        let describe = |path, metadata: &Metadata, entry: Option<&IndexEntry>| DiskFile {
            path,
            mode: match entry.map(|it| it.mode) {
                _ if metadata.is_symlink() => SYMLINK_MODE,
                Some(SYMLINK_MODE) if !disk_has_links => SYMLINK_MODE,
                Some(0o100755) if !disk_has_modes => 0o100755,
                _ if disk_has_modes && metadata.mode() & 0o100 != 0 => 0o100755,
                _ => 0o100644,
            },
            size: metadata.len(),
            is_link: metadata.is_symlink(),
            is_tracked: entry.is_some(),
            added_as: entry
                .filter(|entry| is_untouched(entry, metadata, git.index_time))
                .map(|entry| entry.id),
        };
        let mut entries = Vec::from_iter(git.index.iter());
        entries.dedup_by(|one, other| one.path == other.path);
        let mut state = DiskState::default();
        let mut replaced_folders = HashMap::new();
        for entry in entries {
            let path = PathBuf::from(OsStr::from_bytes(&entry.path));
            if is_in_replaced_folder(folder, &path, &mut replaced_folders) {
                continue;
            }
            let is_sparse =
                IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree();
            let (id, mode) = (entry.id, entry.mode);
            let leaf = GitTreeLeaf { path, id, mode };
            match metadata_if_present(&folder.join(&leaf.path))? {
                Some(it) if it.is_file() || it.is_symlink() => {
                    state.files.push(describe(leaf.path, &it, Some(&entry)));
                }
                Some(_) if leaf.is_submodule() => state.submodules.push(leaf),
                None if is_sparse => state.left_out.push(leaf),
                _ => {}
            }
        }
        for path in untracked {
            if let Some(metadata) = metadata_if_present(&folder.join(path))? {
                state.files.push(describe(path.clone(), &metadata, None));
            }
        }
        Ok(state)
    }
}

fn metadata_if_present(file: &Path) -> Result<Option<Metadata>> {
    match file.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        found => (found.map(Some)).with_context(|| format!("cannot read {}", file.display())),
    }
}

/// Whether a file or a symbolic link now stands in place of one of the folders above `path`.
/// `known` remembers the answer for each folder.
fn is_in_replaced_folder(root: &Path, path: &Path, known: &mut HashMap<PathBuf, bool>) -> bool {
    let Some(folder) = path.parent().filter(|it| !it.as_os_str().is_empty()) else {
        return false;
    };
    if let Some(is_replaced) = known.get(folder) {
        return *is_replaced;
    }
    let is_replaced = is_in_replaced_folder(root, folder, known)
        || (root.join(folder).symlink_metadata()).is_ok_and(|it| !it.is_dir());
    known.insert(folder.to_owned(), is_replaced);
    is_replaced
}

/// Whether the file is as git recorded it in `entry`. A file that is no older than the index may
/// have been edited again within the same tick of the clock, so it does not count.
fn is_untouched(entry: &IndexEntry, file: &Metadata, index_time: SystemTime) -> bool {
    let time = |seconds: i64, nanoseconds: i64| IndexTime::new(seconds as i32, nanoseconds as u32);
    entry.flags & STAGE_MASK == 0
        && entry.mtime == time(file.mtime(), file.mtime_nsec())
        && entry.ctime == time(file.ctime(), file.ctime_nsec())
        && (entry.ino, entry.file_size) == (file.ino() as u32, file.len() as u32)
        && file.modified().is_ok_and(|modified| modified < index_time)
}
