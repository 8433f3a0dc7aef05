//! Knows the files in which a bundle's sides differ, and where each side's version lies. A side
//! must read its own version of these, and a comparison in which nothing reads any is empty.

use crate::bundle::{TREE, side_folder};
use crate::watch::FileStamp;
use bench_core::model::BundleManifest;
use bench_core::regex;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The name of the file in a side's folder that lists the changed files which its launches have
/// read. A launch with warm caches may not read again what an earlier one compiled.
pub const READ_CHANGES_FILE: &str = "used";

/// Returns what `READ_CHANGES_FILE` lists for the side in the folder `side`.
pub fn changes_read_earlier(side: &Path) -> BTreeSet<String> {
    let json = std::fs::read(side.join(READ_CHANGES_FILE)).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

/// The files in which any candidate differs from the baseline, as paths inside a tree.
pub struct ChangedFiles<'a> {
    pub paths: BTreeSet<&'a Path>,
    trees: Vec<PathBuf>,
    by_stem: HashMap<&'a OsStr, Vec<&'a Path>>,
    /// The files that have a given size in some side.
    by_size: HashMap<u64, BTreeSet<&'a Path>>,
}

impl<'a> ChangedFiles<'a> {
    pub fn of(root: &Path, manifest: &'a BundleManifest) -> ChangedFiles<'a> {
        let sides = manifest.sides.keys();
        let mut changes = ChangedFiles {
            paths: manifest
                .changed_files
                .iter()
                .flatten()
                .map(Path::new)
                .collect(),
            trees: sides
                .map(|it| root.join(side_folder(it)).join(TREE))
                .collect(),
            by_stem: HashMap::new(),
            by_size: HashMap::new(),
        };
        for &path in &changes.paths {
            let stem = path.file_stem().unwrap_or_default();
            changes.by_stem.entry(stem).or_default().push(path);
            for tree in &changes.trees {
                if let Some(stamp) = FileStamp::of(&tree.join(path)).filter(FileStamp::is_file) {
                    changes.by_size.entry(stamp.size).or_default().insert(path);
                }
            }
        }
        changes
    }

    /// Returns the changed files that code may be made from. Documents, tests and the settings of
    /// tools are left out.
    pub fn sources(&self) -> impl Iterator<Item = &'a Path> {
        let other = regex!(
            r"(?ix) (^|/) (\.[^/]+|docs?|tests?|(readme|licen[cs]e|changelog|authors)[^/]*) (/|$)
            | \.(md|rst|adoc|png|jpe?g|svg|pdf)$"
        );
        let paths = self.paths.iter().copied();
        paths.filter(move |it| !other.is_match(&it.to_string_lossy()))
    }

    /// Returns where each side's version of `path` lies, whether or not the side has one.
    pub fn versions(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        self.trees.iter().map(move |tree| tree.join(path))
    }

    pub fn with_size(&self, size: u64) -> impl Iterator<Item = &'a Path> {
        self.by_size.get(&size).into_iter().flatten().copied()
    }

    /// Returns the changed files that have the name of `other`. A script may have lost its
    /// extension when it was installed, and a Python module may have become bytecode.
    pub fn named_like(&self, other: &Path) -> impl Iterator<Item = &'a Path> {
        let with_stem = other.file_stem().and_then(|it| self.by_stem.get(it));
        let paths = with_stem.into_iter().flatten().copied();
        paths.filter(|path| {
            other
                .extension()
                .map(|it| if it == "pyc" { "py".as_ref() } else { it })
                .is_none_or(|it| Some(it) == path.extension())
        })
    }
}
