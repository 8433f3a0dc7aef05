//! The working tree as a commit on top of HEAD. Its objects go to a folder of our own, so the user's
//! repository is only read, and later edits cannot reach it.

use super::repository::Source;
use crate::refuse;
use anyhow::{Context, Result};
use git2::{Delta, DiffOptions, IndexEntryFlag, ObjectType, Odb, Oid, Repository};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The revision that names it.
pub const WORKING_TREE: &str = ".";
const MOST_BYTES: u64 = 1 << 30;
const SUBMODULE: u32 = 0o160000;
const SKIPPED: u16 = git2::IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
/// Of an index entry's flags, those that only the sides of a conflict have.
const STAGE: u16 = 0x3000;

/// By path: a mode and an object.
type Entries = BTreeMap<Vec<u8>, (u32, Oid)>;

pub struct Snapshot {
    /// HEAD itself, if nothing has changed. The same changes always give the same id.
    pub commit: Oid,
    /// Files that git does not track, and that it holds.
    pub untracked: Vec<PathBuf>,
}

struct Taker<'a> {
    store: Odb<'a>,
    root: &'a Path,
    /// Untracked files here are not taken.
    left_out: &'a [PathBuf],
    untracked: Vec<PathBuf>,
    bytes: u64,
}

impl Source {
    /// What the working tree starts from.
    pub fn head(&self) -> Result<Oid> {
        let Some(repository) = self.own_repository().filter(|_| self.checkout().is_some()) else {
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

    pub fn snapshot(&mut self, left_out: &[PathBuf]) -> Result<Snapshot> {
        let folder = tempfile::Builder::new()
            .prefix("bench-snapshot-")
            .tempdir()?;
        let store = Repository::init_bare(folder.path())?;
        let repository = self.own_repository().context("there is no checkout")?;
        let root = self.checkout().context("there is no checkout")?;
        let mut taker = Taker {
            store: store.odb()?,
            root,
            left_out,
            untracked: Vec::new(),
            bytes: 0,
        };
        let commit = taker.commit(repository, root)?;
        let untracked = std::mem::take(&mut taker.untracked);
        drop(taker);
        self.snapshots = Some(folder);
        Ok(Snapshot { commit, untracked })
    }

    pub(super) fn snapshot_objects(&self) -> Option<String> {
        Some(
            self.snapshots
                .as_ref()?
                .path()
                .join("objects")
                .display()
                .to_string(),
        )
    }
}

impl Taker<'_> {
    fn commit(&mut self, repository: &Repository, folder: &Path) -> Result<Oid> {
        let head = repository.head()?.peel_to_commit()?;
        let entries = self.entries(repository, folder)?;
        let entries = Vec::from_iter(entries.iter().map(|(path, entry)| (&path[..], *entry)));
        let tree = self.tree(&entries)?;
        if tree == head.tree_id() {
            return Ok(head.id());
        }
        let (parent, author) = (
            head.id(),
            format!("bench <> {} +0000", head.time().seconds()),
        );
        let text = format!(
            "tree {tree}\nparent {parent}\nauthor {author}\ncommitter {author}\n\nThe working tree\n"
        );
        Ok(self.store.write(ObjectType::Commit, text.as_bytes())?)
    }

    fn entries(&mut self, repository: &Repository, folder: &Path) -> Result<Entries> {
        let on_disk = |path: &[u8]| folder.join(OsStr::from_bytes(path));
        let index = repository.index()?;
        let (mut entries, mut to_read) = (Entries::new(), BTreeSet::new());
        for entry in index.iter() {
            // git does not look at a file that is assumed unchanged, or that a sparse checkout leaves out.
            let is_unwatched = entry.flags & IndexEntryFlag::VALID.bits() != 0
                || entry.flags_extended & SKIPPED != 0;
            let is_in_conflict = entry.flags & STAGE != 0;
            if is_in_conflict
                || ((is_unwatched || entry.mode == SUBMODULE)
                    && on_disk(&entry.path).symlink_metadata().is_ok())
            {
                to_read.insert(entry.path.clone());
            }
            entries.insert(entry.path, (entry.mode, entry.id));
        }
        let mut options = DiffOptions::new();
        options
            .include_untracked(true)
            .recurse_untracked_dirs(true)
            .include_typechange(true)
            .ignore_submodules(true);
        for delta in repository
            .diff_index_to_workdir(Some(&index), Some(&mut options))?
            .deltas()
        {
            let path = delta
                .new_file()
                .path_bytes()
                .context("a change has no path")?;
            if delta.status() == Delta::Untracked {
                let inside = on_disk(path).strip_prefix(self.root)?.to_owned();
                if self.left_out.iter().any(|it| inside.starts_with(it)) {
                    continue;
                } else if path.ends_with(b"/") {
                    tracing::warn!(
                        "{} is a repository that is no submodule, and takes no part",
                        inside.display()
                    );
                    continue;
                }
                self.untracked.push(inside);
            }
            let is_sparse = delta.status() == Delta::Deleted
                && index
                    .get_path(Path::new(OsStr::from_bytes(path)), 0)
                    .is_some_and(|it| it.flags_extended & SKIPPED != 0);
            to_read.extend((!is_sparse).then(|| path.to_vec()));
        }
        let trusts_modes = repository
            .config()?
            .get_bool("core.filemode")
            .unwrap_or(true);
        for path in to_read {
            let known = entries.remove(&path);
            let file = on_disk(&path);
            let entry = self
                .entry(&file, known, trusts_modes)
                .with_context(|| format!("cannot read {}", file.display()))?;
            entries.extend(entry.map(|entry| (path, entry)));
        }
        Ok(entries)
    }

    /// `None` for what is gone. `known` is what the index says.
    fn entry(
        &mut self,
        file: &Path,
        known: Option<(u32, Oid)>,
        trusts_modes: bool,
    ) -> Result<Option<(u32, Oid)>> {
        let Ok(metadata) = file.symlink_metadata() else {
            return Ok(None);
        };
        let (mode, content) = match known {
            Some((SUBMODULE, commit)) if metadata.is_dir() => {
                let commit =
                    Repository::open(file).map_or(Ok(commit), |inner| self.commit(&inner, file))?;
                return Ok(Some((SUBMODULE, commit)));
            }
            _ if metadata.is_symlink() => (0o120000, file.read_link()?.into_os_string().into_vec()),
            _ if !metadata.is_file() => return Ok(None),
            _ => {
                self.bytes += metadata.len();
                if self.bytes > MOST_BYTES {
                    refuse!(
                        "the changed and untracked files pass the limit of 1 GiB here; ignore the large ones, or list them under `inputs`"
                    );
                }
                let own = if metadata.permissions().mode() & 0o100 == 0 {
                    0o100644
                } else {
                    0o100755
                };
                (
                    known
                        .filter(|_| !trusts_modes)
                        .map_or(own, |(mode, _)| mode),
                    std::fs::read(file)?,
                )
            }
        };
        Ok(Some((mode, self.store.write(ObjectType::Blob, &content)?)))
    }

    /// Paths in the order of their bytes are in the order that a tree wants. libgit2's own builder would
    /// need the user's objects in our store, and would then touch their files.
    fn tree(&self, entries: &[(&[u8], (u32, Oid))]) -> Result<Oid> {
        let folder_of =
            |path: &[u8]| Some(path[..path.iter().position(|byte| *byte == b'/')?].to_vec());
        let mut tree = Vec::new();
        for part in entries.chunk_by(|(one, _), (next, _)| {
            folder_of(one).is_some_and(|it| Some(it) == folder_of(next))
        }) {
            let (name, (mode, id)) = match folder_of(part[0].0) {
                Some(folder) => {
                    let inside = Vec::from_iter(
                        part.iter()
                            .map(|(path, entry)| (&path[folder.len() + 1..], *entry)),
                    );
                    (folder, (0o40000, self.tree(&inside)?))
                }
                None => (part[0].0.to_vec(), part[0].1),
            };
            tree.extend([format!("{mode:o} ").as_bytes(), &name, b"\0", id.as_bytes()].concat());
        }
        Ok(self.store.write(ObjectType::Tree, &tree)?)
    }
}
