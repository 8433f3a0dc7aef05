//! Writes a commit's tree to disk, with its submodules, symbolic links, executable bits and Git LFS
//! content. The tree may come from an untrusted pull request, so nothing in it can make the export
//! write outside the target folder.

use super::chunks::for_each_chunk;
use super::lfs_pointer::{LfsPointer, lfs_files};
use super::lfs_store::LfsStore;
use super::loose_object::LooseBlobWriter;
use super::minimal_git::{self, GitDescribeHistory, TagTargets, tags_of};
use super::repository::GitSource;
use super::submodules::{MayFetch, NestedRepository};
use anyhow::{Context, Result, ensure};
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::likeness::is_lfs_pointer;
use git2::{Oid, Repository};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A file of this size or more is streamed where possible, and git in the build never hashes it.
const LARGE_FILE_BYTES: u64 = 1 << 20;

/// What the caller needs to know about a commit's tree after it has been written to disk.
#[derive(Debug, Default)]
pub struct ExportedTree {
    /// The files that hold only a Git LFS pointer instead of their content, relative to the tree.
    pub lfs_pointers: Vec<PathBuf>,
    /// The folders that were given a `.git`: the tree and its submodules. Empty if no history was
    /// asked for.
    pub folders_given_dot_git: Vec<PathBuf>,
}

/// Writes one commit of one repository or submodule to disk.
struct TreeExporter<'a> {
    repository: &'a NestedRepository<'a>,
    commit: Oid,
    target: &'a Path,
    /// The tags to write into the exported tree's `.git`, or `None` if it gets no `.git`.
    tags: Option<TagTargets>,
    lfs_files: BTreeMap<PathBuf, LfsPointer>,
    lfs_store: LfsStore,
    /// The time that all files get, so that make never considers a generated file stale.
    file_time: SystemTime,
    /// The files that git in the build must take for unchanged without reading them.
    assumed_unchanged: Vec<PathBuf>,
    /// The submodules to leave as empty folders, by their paths in this repository.
    skipped: &'a [String],
    exported: &'a mut ExportedTree,
    interrupt: &'a Interrupt,
}

impl GitSource {
    /// Writes the tree of `commit` to `target`, which must not exist yet. If `with_history` is set,
    /// the tree also gets a minimal `.git`. The submodules at the paths `skipped` stay empty.
    pub fn export(
        &self,
        commit: Oid,
        target: &Path,
        with_history: bool,
        skipped: &[String],
        interrupt: &Interrupt,
    ) -> Result<ExportedTree> {
        let repository = NestedRepository::top_level(self)?;
        let tags = with_history.then(|| self.tags());
        let mut exported = ExportedTree::default();
        TreeExporter::new(&repository, commit, target, tags, &mut exported, interrupt)
            .and_then(|exporter| {
                TreeExporter {
                    skipped,
                    ..exporter
                }
                .export()
            })
            .with_context(|| format!("cannot export {commit:.7} to {}", target.display()))?;
        for path in &mut exported.lfs_pointers {
            *path = path.strip_prefix(target).unwrap_or(path).to_owned();
        }
        Ok(exported)
    }
}

impl<'a> TreeExporter<'a> {
    fn new(
        repository: &'a NestedRepository<'a>,
        commit: Oid,
        target: &'a Path,
        tags: Option<TagTargets>,
        exported: &'a mut ExportedTree,
        interrupt: &'a Interrupt,
    ) -> Result<TreeExporter<'a>> {
        Ok(TreeExporter {
            repository,
            commit,
            target,
            tags,
            lfs_files: lfs_files(&repository.objects, commit)?,
            lfs_store: LfsStore::of(repository),
            file_time: SystemTime::now(),
            assumed_unchanged: Vec::new(),
            skipped: &[],
            exported,
            interrupt,
        })
    }

    fn export(mut self) -> Result<()> {
        let objects = &self.repository.objects;
        let mut trees = vec![(PathBuf::new(), objects.find_commit(self.commit)?.tree_id())];
        while let Some((folder, tree)) = trees.pop() {
            // The export never follows or replaces an existing path, so a symbolic link in the tree
            // cannot redirect a write outside it.
            std::fs::create_dir(self.target.join(&folder))?;
            for entry in &objects.find_tree(tree)? {
                let name = entry.name_bytes();
                let is_safe =
                    !name.contains(&b'/') && name != b".." && !name.eq_ignore_ascii_case(b".git");
                ensure!(
                    is_safe,
                    "the tree holds the unsafe name `{}`",
                    String::from_utf8_lossy(name)
                );
                let path = folder.join(OsStr::from_bytes(name));
                match entry.filemode() {
                    0o040000 => trees.push((path, entry.id())),
                    0o160000 => self
                        .export_submodule(&path, entry.id())
                        .with_context(|| format!("cannot get the submodule {0} (to leave it out, put skip_submodules = [\"{0}\"] in the recipe)", path.display()))?,
                    0o120000 => {
                        let mut link = Vec::new();
                        self.copy_blob(entry.id(), &mut link)?;
                        let link = self.retarget_link(Path::new(OsStr::from_bytes(&link)), &folder);
                        std::os::unix::fs::symlink(link, self.target.join(path))?
                    }
                    mode => self
                        .export_file(&path, entry.id(), mode as u32)
                        .with_context(|| format!("cannot write {}", path.display()))?,
                }
            }
        }
        if let Some(tags) = self.tags {
            let history = GitDescribeHistory::of(objects, self.commit, tags)?;
            history.write(objects, self.target, &self.assumed_unchanged)?;
            (self.exported.folders_given_dot_git).push(self.target.to_owned());
        }
        Ok(())
    }

    fn export_file(&mut self, path: &Path, blob: Oid, mode: u32) -> Result<()> {
        let destination = self.target.join(path);
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode & 0o777)
            .open(&destination)?;
        if self.fill_from_lfs(path, &mut file)? {
            self.copy_blob(blob, &mut std::io::sink())?;
            self.assumed_unchanged.push(path.to_owned());
        } else {
            let copied = self.copy_blob(blob, &mut file)?;
            if copied.is_lfs_pointer {
                self.exported.lfs_pointers.push(destination);
            }
            if copied.size >= LARGE_FILE_BYTES {
                self.assumed_unchanged.push(path.to_owned());
            }
        }
        Ok(file.set_modified(self.file_time)?)
    }

    /// Writes the Git LFS content of `path` to `file`. Returns false, and leaves the file empty, if
    /// it is no LFS file or its content is not on this machine.
    fn fill_from_lfs(&self, path: &Path, file: &mut File) -> Result<bool> {
        let Some(pointer) = self.lfs_files.get(path) else {
            return Ok(false);
        };
        let is_filled = (self.lfs_store).copy_content(path, pointer, file, self.interrupt)?;
        if !is_filled {
            file.set_len(0)?;
            file.rewind()?;
        }
        Ok(is_filled)
    }

    /// Writes the blob `id` to `output`, and in the same pass into the tree's `.git` if it has one.
    fn copy_blob(&self, id: Oid, output: &mut dyn Write) -> Result<CopiedBlob> {
        let database = self.repository.objects.odb()?;
        let whole;
        // git2 can stream only a loose object. One in a pack is loaded whole.
        let (content, size): (Box<dyn Read>, u64) = match database.reader(id) {
            Ok((stream, size, _)) if size as u64 >= LARGE_FILE_BYTES => {
                (Box::new(stream), size as u64)
            }
            _ => {
                whole =
                    (database.read(id)).context("a file is missing; is this a partial clone?")?;
                (Box::new(whole.data()), whole.len() as u64)
            }
        };
        let mut object = match self.tags {
            Some(_) => LooseBlobWriter::create(&minimal_git::object_folder(self.target), id, size)?,
            None => None,
        };
        let mut starts_as_pointer = None;
        let is_complete = for_each_chunk(content, size, self.interrupt, |chunk| {
            starts_as_pointer.get_or_insert_with(|| is_lfs_pointer(chunk));
            if let Some(object) = &mut object {
                object.write_all(chunk)?;
            }
            Ok(output.write_all(chunk)?)
        })?;
        ensure!(is_complete, "the object {id} is damaged; run `git fsck`");
        object.map(LooseBlobWriter::finish).transpose()?;
        Ok(CopiedBlob {
            size,
            is_lfs_pointer: starts_as_pointer == Some(true),
        })
    }

    /// Returns the target to write for a symbolic link in `folder`. An absolute link to a tracked
    /// path in the user's checkout is made relative to the exported tree, because otherwise every
    /// compared revision would see the same file.
    fn retarget_link(&self, link: &Path, folder: &Path) -> PathBuf {
        match self
            .repository
            .checkout
            .as_ref()
            .and_then(|checkout| link.strip_prefix(checkout).ok())
        {
            Some(inside) if self.tracks(inside) => Path::new(".")
                .join("../".repeat(folder.components().count()))
                .join(inside),
            _ => link.to_owned(),
        }
    }

    /// Whether `path` exists in the HEAD commit of the user's checkout.
    fn tracks(&self, path: &Path) -> bool {
        let Some(repository) = self
            .repository
            .checkout
            .as_ref()
            .and_then(|it| Repository::open(it).ok())
        else {
            return false;
        };
        let tree = repository.head().and_then(|head| head.peel_to_tree());
        tree.is_ok_and(|tree| tree.get_path(path).is_ok())
    }

    fn export_submodule(&mut self, path: &Path, commit: Oid) -> Result<()> {
        let target = self.target.join(path);
        if self
            .skipped
            .iter()
            .any(|it| Path::new(it.trim_start_matches("./")) == path)
        {
            return Ok(std::fs::create_dir(target)?);
        }
        let submodule = (self.repository).submodule(self.commit, path, commit, MayFetch::Yes)?;
        let Some(submodule) = submodule else {
            // Like git, leave an empty folder for a submodule that .gitmodules does not list.
            return Ok(std::fs::create_dir(target)?);
        };
        let tags = self.tags.as_ref().map(|_| tags_of(&submodule.objects));
        TreeExporter::new(
            &submodule,
            commit,
            &target,
            tags,
            self.exported,
            self.interrupt,
        )?
        .export()
    }
}

/// What was seen of a blob while it was copied.
struct CopiedBlob {
    size: u64,
    is_lfs_pointer: bool,
}
