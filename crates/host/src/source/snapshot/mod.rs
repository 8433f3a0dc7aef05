//! Snapshots the working tree as a commit that holds each edited or untracked file as it is on
//! disk, whatever `git add` would make of it. The new objects go to a temporary folder, so the
//! user's repository is untouched and later edits cannot change the snapshot.
//!
//! A file that is exactly what a checkout of HEAD would write is not edited, even if git converts
//! it on the way. It keeps HEAD's blob, so that it is the same in `.` as in a commit.

mod attempts;
mod checkout_git;
mod disk_state;
mod plain_folder;
mod tree_writer;

use super::lfs_pointer::LfsPointer;
use super::loose_object::LooseBlobWriter;
use super::repository::GitSource;
use super::tree_leaves::{GitTreeLeaf, leaves_under};
use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::refuse;
use bench_runner::cleanup::{self, CleanupItem, CleanupRegistration};
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::likeness;
use checkout_git::{CheckoutGit, Conversion};
use disk_state::{DiskFile, DiskState};
use git2::{ObjectType, Oid, Repository};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The revision name that stands for the working tree.
pub const WORKING_TREE: &str = ".";
/// The limit on the total size of the modified and untracked files in a snapshot.
const MAX_SNAPSHOT_BYTES: u64 = 1 << 30;

/// The temporary folder with a snapshot's objects. It is removed even if bench is interrupted while
/// another thread holds this.
pub(super) struct SnapshotStore {
    folder: tempfile::TempDir,
    _cleanup: CleanupRegistration,
}

impl SnapshotStore {
    fn get_or_make(slot: &mut Option<SnapshotStore>) -> Result<&SnapshotStore> {
        if let Some(store) = slot {
            return Ok(store);
        }
        let folder = folders::private_scratch("bench-snapshot-")?;
        let cleanup = cleanup::register(CleanupItem::Folder(folder.path().to_owned()));
        Repository::init_bare(folder.path())?;
        Ok(slot.insert(SnapshotStore {
            folder,
            _cleanup: cleanup,
        }))
    }
}

/// Writes the commit of `tree` on top of `head`. Its id depends on nothing else.
fn commit_working_tree(store: &Repository, tree: Oid, head: &git2::Commit) -> Result<Oid> {
    let (parent, author) = (
        head.id(),
        format!("bench <> {} +0000", head.time().seconds()),
    );
    let commit = format!(
        "tree {tree}\nparent {parent}\nauthor {author}\ncommitter {author}\n\nThe working tree\n"
    );
    Ok(store.odb()?.write(ObjectType::Commit, commit.as_bytes())?)
}

/// The files in which the working tree differs from HEAD. Each list is sorted by modification time,
/// oldest first, except that untracked native code comes before all else.
#[derive(Default)]
pub struct WorkingTreeChanges {
    pub untracked: Vec<PathBuf>,
    pub edited: Vec<PathBuf>,
}

/// Writes a checkout's working tree, submodules included, as a commit in a temporary repository.
struct SnapshotWriter<'a> {
    /// The temporary bare repository that receives the new objects.
    temporary_repository: &'a Repository,
    /// The root of the user's checkout.
    root: &'a Path,
    /// Returns true for an untracked file that must be left out of the snapshot.
    is_excluded: &'a dyn Fn(&Path) -> bool,
    changes: WorkingTreeChanges,
    /// The total size of the modified and untracked files seen so far.
    changed_bytes: u64,
}

impl GitSource {
    /// Returns the commit at the checkout's HEAD, on which the working tree is based.
    pub fn head(&self) -> Result<Oid> {
        let Some(repository) = self.user_repository().filter(|_| self.checkout().is_some()) else {
            refuse!(
                "`.` is the working tree, and {} has none; name a revision",
                self.address
            )
        };
        match repository.head().and_then(|head| head.peel_to_commit()) {
            Ok(commit) => Ok(commit.id()),
            Err(_) => refuse!("this checkout has no commit yet; commit the baseline first"),
        }
    }

    /// Snapshots the working tree as a commit, without the untracked files that `is_excluded`
    /// selects. Returns HEAD itself if nothing has changed. The same changes always give the same
    /// commit id.
    pub fn snapshot(
        &mut self,
        is_excluded: &dyn Fn(&Path) -> bool,
    ) -> Result<(Oid, WorkingTreeChanges)> {
        let store = SnapshotStore::get_or_make(&mut self.snapshot_store)?;
        let store = Repository::open(store.folder.path())?;
        let root = self.checkout().context("there is no checkout")?;
        let mut writer = SnapshotWriter {
            temporary_repository: &store,
            root,
            is_excluded,
            changes: WorkingTreeChanges::default(),
            changed_bytes: 0,
        };
        let commit = match self.is_a_plain_folder() {
            true => writer.snapshot_plain_folder()?,
            false => writer.snapshot_checkout(root)?,
        };
        let mut changes = writer.changes;
        for files in [&mut changes.untracked, &mut changes.edited] {
            files.sort_by_cached_key(|file| {
                root.join(file)
                    .symlink_metadata()
                    .and_then(|it| it.modified())
                    .ok()
            });
        }
        // Compiled files must look older than their sources, so that each side's build makes its own.
        (changes.untracked).sort_by_cached_key(|it| !likeness::is_native_code(&root.join(it)));
        Ok((commit, changes))
    }

    /// Returns the path of the object folder that holds the working tree's snapshot, if one was
    /// taken.
    pub(super) fn snapshot_objects(&self) -> Option<String> {
        Some(
            self.snapshot_store
                .as_ref()?
                .folder
                .path()
                .join("objects")
                .display()
                .to_string(),
        )
    }
}

/// Removes what CMake has generated from the `untracked` files of `checkout`. Its cache names the
/// checkout, so CMake would refuse to build a copy. A folder that also holds sources loses only the cache.
fn leave_out_build_folders(untracked: &mut Vec<PathBuf>, checkout: &Path, index: &git2::Index) {
    let caches = untracked.iter().filter(|it| it.ends_with("CMakeCache.txt"));
    let generated = Vec::from_iter(caches.flat_map(|cache| {
        let folder = cache.with_file_name("");
        let holds_tracked_sources = index.iter().any(|entry| {
            let inside = Path::new(OsStr::from_bytes(&entry.path)).strip_prefix(&folder);
            inside.is_ok_and(|it| !it.as_os_str().as_bytes().starts_with(b"."))
        });
        match holds_tracked_sources
            || checkout.join(&folder).join("CMakeLists.txt").exists()
            || folder == Path::new("")
        {
            true => vec![cache.clone(), folder.join("CMakeFiles")],
            false => vec![folder],
        }
    }));
    untracked.retain(|path| !generated.iter().any(|it| path.starts_with(it)));
}

impl SnapshotWriter<'_> {
    /// Snapshots the checkout or submodule in `folder`. Returns its HEAD if nothing has changed.
    fn snapshot_checkout(&mut self, folder: &Path) -> Result<Oid> {
        let repository = Repository::open(folder)?;
        let head = repository.head()?.peel_to_commit()?;
        let in_head = leaves_under(&repository, head.id(), Path::new(""))?;
        let in_head = HashMap::from_iter(in_head.iter().map(|leaf| (leaf.path.as_path(), leaf)));
        let git = CheckoutGit::open(&repository, folder, self.temporary_repository.path())?;
        let folder_in_root = folder.strip_prefix(self.root)?;
        let untracked = self.untracked_files(&git, folder_in_root)?;
        let state = DiskState::read(&repository, folder, &git, &untracked)?;

        let mut leaves = state.left_out;
        for mut submodule in state.submodules {
            let commit = self.snapshot_submodule(&folder.join(&submodule.path))?;
            submodule.id = commit.unwrap_or(submodule.id);
            leaves.push(submodule);
        }
        let known_blobs = known_blobs(&repository, folder, &git, &state.files, &in_head)?;
        for file in &state.files {
            let id = match known_blobs.get(file.path.as_path()) {
                Some(id) => *id,
                None => (self.store_file(&folder.join(&file.path)))
                    .with_context(|| format!("cannot take {}", file.path.display()))?,
            };
            let (path, mode) = (file.path.clone(), file.mode);
            let leaf = GitTreeLeaf { path, id, mode };
            if !file.is_tracked {
                self.changes.untracked.push(folder_in_root.join(&file.path));
            } else if in_head.get(file.path.as_path()) != Some(&&leaf) {
                self.changes.edited.push(folder_in_root.join(&file.path));
            }
            leaves.push(leaf);
        }
        let tree = tree_writer::write(leaves, &repository, self.temporary_repository)?;
        if tree == head.tree_id() {
            return Ok(head.id());
        }
        commit_working_tree(self.temporary_repository, tree, &head)
    }

    /// Lists the untracked files that belong in the snapshot.
    fn untracked_files(&self, git: &CheckoutGit, folder_in_root: &Path) -> Result<Vec<PathBuf>> {
        let mut untracked = git.untracked_files()?;
        untracked.retain(|path| !(self.is_excluded)(&folder_in_root.join(path)));
        leave_out_build_folders(&mut untracked, &self.root.join(folder_in_root), &git.index);
        for path in untracked.extract_if(.., |path| path.as_os_str().as_bytes().ends_with(b"/")) {
            tracing::warn!(
                "{} is a repository that is no submodule, and takes no part",
                folder_in_root.join(path).display()
            );
        }
        Ok(untracked)
    }

    /// Stores the bytes of `file`, or the target of a symbolic link, and returns the blob's id.
    fn store_file(&mut self, file: &Path) -> Result<Oid> {
        self.check_size_limit(file)?;
        if let Ok(target) = file.read_link() {
            return Ok((self.temporary_repository).blob(target.as_os_str().as_bytes())?);
        }
        // The id and the object are both made from a copy, since the user may be editing the file.
        let store = self.temporary_repository.path();
        let mut copy = tempfile::NamedTempFile::new_in(store)?;
        let size = std::io::copy(&mut File::open(file)?, copy.as_file_mut())?;
        let id = Oid::hash_file(ObjectType::Blob, copy.path())?;
        if let Some(mut object) = LooseBlobWriter::create(&store.join("objects"), id, size)? {
            std::io::copy(&mut copy.reopen()?, &mut object)?;
            object.finish()?;
        }
        Ok(id)
    }

    /// Adds the size of `file` to the running total, and fails if the snapshot gets too large.
    fn check_size_limit(&mut self, file: &Path) -> Result<()> {
        self.changed_bytes += file.symlink_metadata().map_or(0, |it| it.len());
        if self.changed_bytes > MAX_SNAPSHOT_BYTES {
            refuse!(
                "with {}, the changed and untracked files pass the limit of 1 GiB; ignore the large ones, or list them under `inputs`",
                file.display()
            );
        }
        Ok(())
    }

    /// Snapshots the submodule in `folder`. Returns `None` if it is not checked out.
    fn snapshot_submodule(&mut self, folder: &Path) -> Result<Option<Oid>> {
        if folder.join(".git").exists() {
            return self.snapshot_checkout(folder).map(Some);
        }
        if std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            refuse!(
                "{} holds files, but git takes it for a submodule; run `git rm --cached` on it",
                folder.display()
            );
        }
        Ok(None)
    }
}

/// Returns the blob for each of `files` that the user's repository already has one for. The other
/// files must be stored.
fn known_blobs<'f>(
    repository: &Repository,
    folder: &Path,
    git: &CheckoutGit,
    files: &'f [DiskFile],
    in_head: &HashMap<&Path, &GitTreeLeaf>,
) -> Result<HashMap<&'f Path, Oid>> {
    let conversions = git.conversions(files.iter().map(|file| file.path.as_path()))?;
    let database = repository.odb()?;
    let mut known = HashMap::new();
    let mut maybe_converted = Vec::new();
    for file in files {
        let (path, conversion) = (file.path.as_path(), conversions.get(&file.path));
        // A conversion of line endings needs no attribute, but it always changes the size.
        let has_size_of =
            |id: &Oid| (database.read_header(*id)).is_ok_and(|it| it.0 as u64 == file.size);
        if let Some(id) = file
            .added_as
            .filter(|id| conversion.is_none() && has_size_of(id))
        {
            known.insert(path, id);
            continue;
        }
        let committed = in_head.get(path).copied();
        let Some(committed) = committed.filter(|it| it.is_regular_file() && !file.is_link) else {
            continue;
        };
        let on_disk = folder.join(path);
        let is_lfs = conversion == Some(&Conversion::Lfs);
        let is_unedited = (has_size_of(&committed.id)
            && Oid::hash_file(ObjectType::Blob, &on_disk)? == committed.id)
            || (is_lfs && holds_lfs_content(repository, file, &on_disk, committed.id)?);
        if is_unedited {
            known.insert(path, committed.id);
        } else if !is_lfs {
            maybe_converted.push((path, committed));
        }
    }
    let checked_out = git.check_out(maybe_converted.iter().map(|(_, leaf)| *leaf))?;
    for (path, committed) in maybe_converted {
        if have_same_content(&folder.join(path), &checked_out.path().join(path)) {
            known.insert(path, committed.id);
        }
    }
    Ok(known)
}

/// Whether `file`, which is at `on_disk`, holds the content that the pointer in `blob` stands for.
fn holds_lfs_content(
    repository: &Repository,
    file: &DiskFile,
    on_disk: &Path,
    blob: Oid,
) -> Result<bool> {
    let Some(pointer) = LfsPointer::in_blob(repository, blob).filter(|it| it.size == file.size)
    else {
        return Ok(false);
    };
    Ok(file.added_as == Some(blob)
        || pointer.copy_and_verify(on_disk, &mut std::io::sink(), &Interrupt::default())?)
}

fn have_same_content(one: &Path, other: &Path) -> bool {
    let size = |file: &Path| file.metadata().ok().map(|it| it.len());
    let hash = |file| Oid::hash_file(ObjectType::Blob, file).ok();
    size(one) == size(other) && hash(one).is_some_and(|id| hash(other) == Some(id))
}
