//! Turns a flat list of files into git's tree objects. It never asks the user's repository to store
//! an object, because git and git2 then update the timestamp of one that it already has.

use crate::source::tree_leaves::GitTreeLeaf;
use anyhow::Result;
use git2::{ObjectType, Odb, Oid, Repository};
use std::os::unix::ffi::OsStrExt;

/// Returns the id of the tree that holds `leaves`. The trees that `existing` lacks go to `store`.
pub fn write(
    mut leaves: Vec<GitTreeLeaf>,
    existing: &Repository,
    store: &Repository,
) -> Result<Oid> {
    // Sorting whole paths by their bytes gives the order that git requires within each tree.
    leaves.sort_by(|one, other| path_of(one).cmp(path_of(other)));
    write_folder(&leaves, 0, &existing.odb()?, &store.odb()?)
}

fn path_of(leaf: &GitTreeLeaf) -> &[u8] {
    leaf.path.as_os_str().as_bytes()
}

/// Writes the tree of the folder whose path, with its slash, is the first `prefix` bytes of every
/// path in `leaves`.
fn write_folder(
    mut leaves: &[GitTreeLeaf],
    prefix: usize,
    existing: &Odb,
    store: &Odb,
) -> Result<Oid> {
    let mut tree = Vec::new();
    while let Some(first) = leaves.first() {
        let rest = &path_of(first)[prefix..];
        let (name, mode, id, count) = match memchr::memchr(b'/', rest) {
            Some(slash) => {
                let folder = &path_of(first)[..=prefix + slash];
                let count = leaves.partition_point(|leaf| path_of(leaf).starts_with(folder));
                let id = write_folder(&leaves[..count], folder.len(), existing, store)?;
                (&rest[..slash], 0o040000, id, count)
            }
            None => (rest, first.mode, first.id, 1),
        };
        tree.extend([format!("{mode:o} ").as_bytes(), name, b"\0", id.as_bytes()].concat());
        leaves = &leaves[count..];
    }
    let id = Oid::hash_object(ObjectType::Tree, &tree)?;
    if !existing.exists(id) {
        store.write(ObjectType::Tree, &tree)?;
    }
    Ok(id)
}
