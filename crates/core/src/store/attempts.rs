//! Keeps the uncommitted changes that have been measured, as patches in bench's data folder. A record
//! holds only the id of its working tree's snapshot, so sharing the record does not share the changes.

use super::records;
use crate::folders;
use crate::model::Record;
use anyhow::Result;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

/// What stands before a label, or before the start of a run's id, to name a saved run's candidate.
pub const PREFIX: &str = "attempt/";
/// The first line of a patch starts with this, and names the commit that it applies to.
pub const BASE_LINE: &str = "base-commit: ";
const MIN_ID_LENGTH: usize = 6;

fn folder() -> PathBuf {
    folders::data().join("attempts")
}

fn path_of(commit: &str) -> Option<PathBuf> {
    (crate::regex!("^[0-9a-f]{40}$").is_match(commit))
        .then(|| folder().join(format!("{commit}.patch")))
}

/// Saves the patch of the snapshot `commit`, where only its owner can read it.
pub fn save_patch(commit: &str, patch: &[u8]) -> Result<()> {
    std::fs::create_dir_all(folders::data())?;
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder())?;
    folders::replace_file(&path_of(commit).expect("git gives whole ids"), patch)
}

/// Returns the patch of the snapshot `commit`, if it was taken on this machine.
pub fn patch_of(commit: &str) -> Option<Vec<u8>> {
    std::fs::read(path_of(commit)?).ok()
}

/// Returns the newest record of a repository with one of these `addresses` that is labelled `name`, or
/// else whose id starts with it.
pub fn find(name: &str, addresses: &[String]) -> Option<(PathBuf, Record)> {
    let mut by_id = None;
    for path in records::saved_paths(&folders::data()).into_iter().rev() {
        let Some(record) = records::open(&path).filter(|it| records::is_of_any(it, addresses))
        else {
            continue;
        };
        if record.plan().spec.label.as_deref() == Some(name) {
            return Some((path, record));
        }
        if by_id.is_none() && name.len() >= MIN_ID_LENGTH && record.plan().id.starts_with(name) {
            by_id = Some((path, record));
        }
    }
    by_id
}
