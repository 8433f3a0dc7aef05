//! Lets a folder outside git stand in for a repository, for sides that differ only in their packages,
//! commands or variables. It is treated as a working tree whose only commit is empty.

use super::{
    SnapshotStore, SnapshotWriter, commit_working_tree, leave_out_build_folders, tree_writer,
};
use crate::source::repository::GitSource;
use crate::source::tree_leaves::GitTreeLeaf;
use anyhow::{Context, Result};
use bench_core::refuse;
use git2::{Oid, Repository, Signature, Time};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use walkdir::{DirEntry, WalkDir};

const MAX_FILES: usize = 50_000;

impl GitSource {
    pub fn of_plain_folder(folder: &Path) -> Result<GitSource> {
        let mut snapshot_store = None;
        let repository = Repository::open(
            SnapshotStore::get_or_make(&mut snapshot_store)?
                .folder
                .path(),
        )?;
        let author = Signature::new("bench", "bench", &Time::new(0, 0))?;
        let empty = repository.find_tree(repository.treebuilder(None)?.write()?)?;
        repository.commit(Some("HEAD"), &author, &author, "Nothing", &empty, &[])?;
        drop(empty);
        Ok(GitSource {
            address: folder.display().to_string(),
            name: folder
                .file_name()
                .unwrap_or("root".as_ref())
                .to_string_lossy()
                .into_owned(),
            local: Some(repository),
            url: None,
            mirror: None,
            bypassed_checkout: None,
            snapshot_store,
            plain_folder: Some(folder.to_owned()),
        })
    }

    pub fn is_a_plain_folder(&self) -> bool {
        self.plain_folder.is_some()
    }
}

/// Whether a .gitignore would usually leave this out: hidden files, environments and caches.
fn is_left_out(entry: &DirEntry) -> bool {
    let name = entry.file_name().as_encoded_bytes();
    let marks = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];
    let is_generated =
        || name == b"__pycache__" || marks.iter().any(|it| entry.path().join(it).exists());
    entry.depth() > 0 && (name.starts_with(b".") || (entry.file_type().is_dir() && is_generated()))
}

impl SnapshotWriter<'_> {
    pub(super) fn snapshot_plain_folder(&mut self) -> Result<Oid> {
        let (root, store) = (self.root, self.temporary_repository);
        let is_wanted = |it: &DirEntry| {
            !is_left_out(it)
                && it
                    .path()
                    .strip_prefix(root)
                    .is_ok_and(|it| !(self.is_excluded)(it))
        };
        let mut paths = Vec::new();
        for entry in WalkDir::new(root).into_iter().filter_entry(is_wanted) {
            let entry = entry?;
            if entry.file_type().is_file() || entry.path_is_symlink() {
                paths.push(entry.path().strip_prefix(root)?.to_owned());
            }
            if paths.len() > MAX_FILES {
                refuse!(
                    "each side gets a copy of {}, which holds over {MAX_FILES} files; run bench in a \
                     folder that holds only the benchmark",
                    root.display()
                );
            }
        }
        leave_out_build_folders(&mut paths, root, &git2::Index::new()?);
        let mut leaves = Vec::new();
        for path in &paths {
            let file = root.join(path);
            let mode = match file.symlink_metadata()? {
                it if it.is_symlink() => 0o120000,
                it if it.mode() & 0o100 != 0 => 0o100755,
                _ => 0o100644,
            };
            let id = (self.store_file(&file))
                .with_context(|| format!("cannot take {}", path.display()))?;
            leaves.push(GitTreeLeaf {
                path: path.clone(),
                id,
                mode,
            });
        }
        self.changes.untracked = paths;
        let tree = tree_writer::write(leaves, store, store)?;
        commit_working_tree(store, tree, &store.head()?.peel_to_commit()?)
    }
}
