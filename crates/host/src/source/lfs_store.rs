//! Finds the content of Git LFS files on this machine. It only reads what git-lfs has stored or
//! checked out: it never runs git-lfs, and never downloads.

use super::lfs_pointer::{LfsPointer, lfs_files};
use super::repository::GitSource;
use super::submodules::{MayFetch, NestedRepository};
use super::tree_leaves::{GitTreeLeaf, leaves_under};
use anyhow::{Result, ensure};
use bench_runner::interrupt::Interrupt;
use git2::{Oid, Repository};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The places on this machine that may hold the Git LFS content of one repository or submodule.
pub struct LfsStore {
    /// The folders in which git-lfs keeps content under its digest.
    object_folders: Vec<PathBuf>,
    /// The user's working copy. Its files may hold content that has been pruned from the folders.
    checkout: Option<PathBuf>,
}

impl LfsStore {
    pub fn of(repository: &NestedRepository) -> LfsStore {
        LfsStore {
            object_folders: repository.local_clones.iter().map(object_folder).collect(),
            checkout: repository.checkout.clone(),
        }
    }

    fn stored(&self, pointer: &LfsPointer) -> Option<PathBuf> {
        let name = &pointer.sha256;
        let path_in = |folder: &PathBuf| folder.join(&name[..2]).join(&name[2..4]).join(name);
        let mut paths = self.object_folders.iter().map(path_in);
        paths.find(|path| has_size(path, pointer.size))
    }

    fn checked_out(&self, path: &Path, pointer: &LfsPointer) -> Option<PathBuf> {
        Some(self.checkout.as_ref()?.join(path)).filter(|file| has_size(file, pointer.size))
    }

    /// Writes the content of the file `path`, which holds `pointer`, to `output`. Returns false if
    /// the content is not on this machine, and then anything that was written must be discarded.
    pub fn copy_content(
        &self,
        path: &Path,
        pointer: &LfsPointer,
        output: &mut dyn Write,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        if let Some(stored) = self.stored(pointer) {
            ensure!(
                pointer.copy_and_verify(&stored, output, interrupt)?,
                "the Git LFS content of {} is damaged; delete {}, and run `git lfs fetch`",
                path.display(),
                stored.display()
            );
            return Ok(true);
        }
        self.checked_out(path, pointer).map_or(Ok(false), |file| {
            pointer.copy_and_verify(&file, output, interrupt)
        })
    }
}

fn object_folder(repository: &Repository) -> PathBuf {
    let configured = repository
        .config()
        .and_then(|it| it.get_path("lfs.storage"));
    let storage = configured.ok().filter(|it| !it.as_os_str().is_empty());
    let storage = storage.unwrap_or("lfs".into());
    repository.commondir().join(storage).join("objects")
}

fn has_size(file: &Path, size: u64) -> bool {
    file.metadata()
        .is_ok_and(|it| it.is_file() && it.len() == size)
}

impl GitSource {
    /// Returns a string that changes whenever an export of `commit` might fill in other Git LFS
    /// files, for example after `git lfs fetch`. It reads no content, and fetches nothing.
    pub fn lfs_fingerprint(&self, commit: Oid) -> Result<String> {
        list_missing_content(&NestedRepository::top_level(self)?, commit)
    }

    /// Returns the content of these `files` of `commit`, with Git LFS files filled in where their
    /// content is on this machine.
    pub fn read_files(&self, commit: Oid, files: &[GitTreeLeaf]) -> Result<Vec<Vec<u8>>> {
        let repository = NestedRepository::top_level(self)?;
        let pointers = lfs_files(&repository.objects, commit)?;
        let store = LfsStore::of(&repository);
        let read = |file: &GitTreeLeaf| {
            let mut content = Vec::new();
            if let Some(pointer) = pointers.get(&file.path)
                && store.copy_content(&file.path, pointer, &mut content, &Interrupt::default())?
            {
                return Ok(content);
            }
            Ok(repository.objects.find_blob(file.id)?.content().to_vec())
        };
        files.iter().map(read).collect()
    }
}

/// Lists the Git LFS content that `commit` and its submodules need, and that no store holds.
fn list_missing_content(repository: &NestedRepository, commit: Oid) -> Result<String> {
    let objects = &repository.objects;
    let store = LfsStore::of(repository);
    let mut listing = String::new();
    for (path, pointer) in lfs_files(objects, commit)? {
        if store.stored(&pointer).is_none() {
            let checked_out = store.checked_out(&path, &pointer);
            let modified = checked_out.and_then(|file| file.metadata().ok()?.modified().ok());
            listing += &format!("{path:?} {modified:?}\n");
        }
    }
    let root = objects.find_commit(commit)?.tree()?;
    if root.get_name(".gitmodules").is_none() {
        return Ok(listing);
    }
    let leaves = leaves_under(objects, commit, Path::new(""))?;
    for GitTreeLeaf { path, id, .. } in leaves.into_iter().filter(GitTreeLeaf::is_submodule) {
        // A submodule that cannot be read yet is listed itself, since its content cannot be fetched
        // before its commit is. The export reports what is wrong with it, if anything.
        let submodule = repository.submodule(commit, &path, id, MayFetch::No);
        let missing = (submodule.ok().flatten()).and_then(|it| list_missing_content(&it, id).ok());
        if missing.as_deref() != Some("") {
            listing += &format!("{path:?} {missing:?}\n");
        }
    }
    Ok(listing)
}
