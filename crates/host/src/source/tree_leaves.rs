//! Lists the files, symbolic links and submodules of a commit's tree.

use anyhow::Result;
use git2::{IndexEntry, IndexTime, Oid, Repository};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A file, symbolic link or submodule in a commit's tree, with its git object id and mode.
#[derive(Clone, PartialEq)]
pub struct GitTreeLeaf {
    pub path: PathBuf,
    pub id: Oid,
    pub mode: u32,
}

impl GitTreeLeaf {
    pub fn is_submodule(&self) -> bool {
        self.mode == 0o160000
    }

    pub(super) fn is_regular_file(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }

    /// Returns an entry for this leaf in a git index, which says nothing about a file on disk.
    pub(super) fn index_entry(&self) -> IndexEntry {
        IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: self.mode,
            uid: 0,
            gid: 0,
            file_size: 0,
            id: self.id,
            flags: 0,
            flags_extended: 0,
            path: self.path.as_os_str().as_bytes().to_vec(),
        }
    }
}

/// Returns the leaves of `commit` at or below the path `wanted`, which is empty for all of them.
pub(super) fn leaves_under(
    objects: &Repository,
    commit: Oid,
    wanted: &Path,
) -> Result<Vec<GitTreeLeaf>> {
    let mut found = Vec::new();
    let mut trees = vec![(PathBuf::new(), objects.find_commit(commit)?.tree_id())];
    while let Some((folder, tree)) = trees.pop() {
        for entry in &objects.find_tree(tree)? {
            let path = folder.join(OsStr::from_bytes(entry.name_bytes()));
            let is_inside = path.starts_with(wanted);
            if entry.kind() != Some(git2::ObjectType::Tree) {
                let (id, mode) = (entry.id(), entry.filemode() as u32);
                if is_inside {
                    found.push(GitTreeLeaf { path, id, mode });
                }
            } else if is_inside || wanted.starts_with(&path) {
                trees.push((path, entry.id()));
            }
        }
    }
    Ok(found)
}
