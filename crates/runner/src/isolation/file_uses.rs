//! Sums up a footprint file by file: whether a side read what was there, wrote it, or both. The
//! summary of a build is stored with the side, so that its launches can be judged on any machine.

use super::downloads::DownloadTracker;
use crate::bundle::TREE;
use crate::bundle::build_site::{BuildSite, SIDE_FOLDER};
use crate::watch::{AccessKind, FileStamp, Footprint, PathKind, any_path};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// The name of the file in a side's folder that says what the side's build read there, and what it
/// wrote elsewhere. A side whose build was not watched has none.
pub const FOOTPRINT_FILE: &str = "footprint.json";

/// What one build or launch did with one file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FileUse {
    /// The real path. For a file of the side's own, it is relative to the side's folder.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// The path by which a file outside the side was first read. It is empty if that is `path`.
    #[serde(with = "any_path", skip_serializing_if = "is_default")]
    spelling: PathBuf,
    /// The position of the first access in the footprint.
    #[serde(skip_serializing_if = "is_default")]
    pub order: usize,
    /// The programs that read or executed it.
    #[serde(skip_serializing_if = "is_default")]
    pub readers: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub was_executed: bool,
    /// It was read before it was written, so its content came from somewhere else.
    #[serde(skip_serializing_if = "is_default")]
    pub was_read_first: bool,
    #[serde(skip)]
    pub was_read_after_writing: bool,
    /// A program tried to read it when it did not exist.
    #[serde(skip)]
    pub was_sought: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub was_written: bool,
    /// It was opened for update, which no guard can judge beforehand, and its content has changed.
    #[serde(skip_serializing_if = "is_default")]
    pub was_changed_in_place: bool,
    /// It was not empty when it was read, as a lock is.
    #[serde(skip)]
    pub had_content: bool,
    /// It was written, and did not exist before.
    #[serde(skip)]
    pub is_new: bool,
    /// What was written came from a server, and not from the side's files.
    #[serde(skip_serializing_if = "is_default")]
    pub is_download: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl FileUse {
    pub fn is_own(&self) -> bool {
        self.path.is_relative()
    }

    pub fn spelling(&self) -> &Path {
        match self.spelling.as_os_str().is_empty() {
            true => &self.path,
            false => &self.spelling,
        }
    }

    pub fn was_read(&self) -> bool {
        !self.readers.is_empty()
    }

    /// Whether only git read it, which it does to see whether a file has been edited.
    pub fn was_only_read_by_git(&self) -> bool {
        self.was_read() && self.readers.iter().all(|it| it.ends_with("/git"))
    }
}

/// What one build or launch did with files.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileUses {
    /// The files, sorted by path.
    files: Vec<FileUse>,
    /// The folders outside the side that a program made sure to exist, as it does for a cache.
    #[serde(skip)]
    pub ensured_folders: BTreeSet<PathBuf>,
}

impl FileUses {
    pub fn of_build(footprint: &Footprint, side: &Path) -> FileUses {
        FileUses::of(footprint, side, false)
    }

    pub fn of_launch(footprint: &Footprint, side: &Path) -> FileUses {
        FileUses::of(footprint, side, true)
    }

    fn of(footprint: &Footprint, side: &Path, is_a_launch: bool) -> FileUses {
        let built_in = BuildSite::read(side).map(|site| site.folder.join(SIDE_FOLDER));
        let shorten = |path: &Path| {
            let mut roots = [side].into_iter().chain(built_in.as_deref());
            let inside = roots.find_map(|root| path.strip_prefix(root).ok());
            inside.unwrap_or(path).to_owned()
        };
        let mut files: BTreeMap<PathBuf, FileUse> = BTreeMap::new();
        let (mut downloads, mut ensured) = (
            DownloadTracker::new(footprint, is_a_launch),
            BTreeSet::new(),
        );
        for (order, access) in footprint.accesses.iter().enumerate() {
            if access.path != access.real && !access.kind.may_write() {
                // Following a link that was written outside the side is reading that link.
                for link in access.path.ancestors() {
                    if let Some(link) = files.get_mut(link).filter(|it| it.was_written) {
                        link.readers.insert(access.program.display().to_string());
                        link.had_content = true;
                    }
                }
            }
            let paths = match access.kind {
                AccessKind::Look | AccessKind::List | AccessKind::Remove => continue,
                AccessKind::Connect => {
                    downloads.on_connect(access);
                    continue;
                }
                AccessKind::MakeFolder if !access.real.starts_with(side) => {
                    ensured.insert(access.real.clone());
                    continue;
                }
                AccessKind::MakeFolder if access.found.is_some() => continue,
                AccessKind::Update | AccessKind::Append if !access.has_changed_the_file() => {
                    continue;
                }
                // A cache is often filled in a temporary folder, which is then renamed.
                AccessKind::Replace if !access.real.starts_with(side) => files_at(&access.real),
                // A symbolic link in the tree was used too, and not only what it leads to.
                AccessKind::Read | AccessKind::Execute if shorten(&access.path).is_relative() => {
                    vec![access.real.clone(), access.path.clone()]
                }
                _ => vec![access.real.clone()],
            };
            for path in paths.iter().map(|it| shorten(it)) {
                let file = files.entry(path.clone()).or_insert(FileUse {
                    path,
                    order,
                    ..FileUse::default()
                });
                if !access.kind.reads_content() {
                    file.is_new |= !file.was_written && access.found.is_none();
                    file.was_written = true;
                    file.was_changed_in_place |= access.kind == AccessKind::Update && !file.is_new;
                    file.is_download = downloads.is_download(access);
                } else if access.found.is_none() {
                    file.was_sought = true;
                } else {
                    if !file.was_read() && !file.is_own() && access.path != file.path {
                        file.spelling = access.path.clone();
                    }
                    file.readers.insert(access.program.display().to_string());
                    file.had_content |= access.found.is_some_and(|it| it.size > 0);
                    file.was_executed |= access.kind == AccessKind::Execute;
                    file.was_read_first |= !file.was_written;
                    file.was_read_after_writing |= file.was_written;
                    downloads.on_read(access, file.is_download, file.is_own());
                }
            }
        }
        // `mkdir -p` also tries every folder on the way.
        let on_the_way =
            HashSet::<&Path>::from_iter(ensured.iter().flat_map(|it| it.ancestors().skip(1)));
        FileUses {
            files: files.into_values().collect(),
            ensured_folders: (ensured
                .iter()
                .filter(|it| !on_the_way.contains(it.as_path())))
            .cloned()
            .collect(),
        }
    }

    pub fn get(&self, path: &Path) -> Option<&FileUse> {
        let index = self
            .files
            .binary_search_by(|it| it.path.as_path().cmp(path));
        Some(&self.files[index.ok()?])
    }

    pub fn own(&self) -> impl Iterator<Item = &FileUse> {
        self.files.iter().filter(|file| file.is_own())
    }

    pub fn outside(&self) -> impl Iterator<Item = &FileUse> {
        self.files.iter().filter(|file| !file.is_own())
    }

    /// Whether the file `path` of the side's tree was read, or anything inside it if it is a folder.
    pub fn has_read_in_tree(&self, path: &Path) -> bool {
        let path = Path::new(TREE).join(path);
        let from_there = &self.files[self.files.partition_point(|it| it.path < path)..];
        let mut inside = from_there
            .iter()
            .take_while(|it| it.path.starts_with(&path));
        inside.any(|file| file.was_read_first && !file.was_only_read_by_git())
    }

    /// Drops what no check of a finished build needs: the files that it made and used on its way.
    pub fn without_intermediate_files(mut self, side: &Path) -> FileUses {
        self.files.retain(|file| {
            let stamp = FileStamp::of(&side.join(&file.path));
            let is_a_product = stamp.is_some_and(|it| it.kind == PathKind::Executable)
                || file
                    .path
                    .extension()
                    .is_some_and(|it| it == "a" || it == "so");
            let is_kept = file.was_read_first || is_a_product || !file.is_own();
            stamp.is_some() && is_kept
        });
        self
    }

    /// Drops the files whose paths are not `wanted`.
    pub fn only(mut self, wanted: impl Fn(&Path) -> bool) -> FileUses {
        self.files.retain(|file| wanted(&file.path));
        self
    }

    /// Writes the part of a build's summary that launches need into the side's folder. It travels
    /// with the side, so it names no file of this machine that was only read.
    pub fn save_for_launches(&self, side: &Path) -> Result<()> {
        let is_needed = |file: &&FileUse| match file.is_own() {
            true => file.was_read_first && !file.was_only_read_by_git(),
            false => file.was_written,
        };
        let without_programs = |file: &FileUse| FileUse {
            readers: BTreeSet::new(),
            spelling: PathBuf::new(),
            order: 0,
            ..file.clone()
        };
        let needed = FileUses {
            files: self
                .files
                .iter()
                .filter(is_needed)
                .map(without_programs)
                .collect(),
            ..FileUses::default()
        };
        Ok(std::fs::write(
            side.join(FOOTPRINT_FILE),
            serde_json::to_vec(&needed)?,
        )?)
    }

    /// Reads what `save_for_launches` wrote.
    pub fn saved_in(side: &Path) -> Option<FileUses> {
        serde_json::from_slice(&std::fs::read(side.join(FOOTPRINT_FILE)).ok()?).ok()
    }
}

/// Returns the files in the folder `path`, or else `path` itself.
fn files_at(path: &Path) -> Vec<PathBuf> {
    if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        return vec![path.to_owned()];
    }
    let entries = walkdir::WalkDir::new(path).into_iter().flatten();
    let files = entries.filter(|entry| !entry.file_type().is_dir());
    files.map(walkdir::DirEntry::into_path).collect()
}
