//! Finds the source files outside a side that stand in for its own: copies of a file in which the
//! sides differ, and installed copies of the project's Python packages and commands.

use super::file_uses::FileUse;
use super::foreign_code::SideEvidence;
use super::likeness::{self, have_the_same_bytes};
use super::namesakes::{self, OwnNamesakes};
use super::violation::{Violation, ViolationKind};
use super::zones;
use crate::bundle::TREE;
use crate::bundle::python::{PROJECT_FILES, SidePhase};
use crate::watch::FileStamp;
use bench_core::{regex, text};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// A smaller file, such as one that holds a number, may equal a changed file by chance.
const MIN_TELLING_BYTES: u64 = 16;
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub fn find(side: &SideEvidence, namesakes: &OwnNamesakes) -> Vec<Violation> {
    let mut modules = OwnModules::of(side);
    let violation = |(file, _): &(&FileUse, _)| {
        let kind = match zones::split_at_package_folder(&file.path) {
            Some((folder, module)) => {
                let own = modules.original_of(side, folder, module)?;
                ViolationKind::InstalledPackage(Path::new(TREE).join(own))
            }
            // Some projects, such as tomli, have been taken into Python's standard library.
            None if zones::is_in_pythons_library(&file.path) => return None,
            None => {
                let own = changed_original(side, file)
                    .or_else(|| changed_entry_point(side, file))
                    .or_else(|| built_original(side, file, namesakes))?;
                ViolationKind::CopyOfChangedFile(Path::new(TREE).join(own))
            }
        };
        Some(kind.at(&file.path))
    };
    side.suspects.iter().filter_map(violation).collect()
}

/// Returns the changed file of which `file` is another revision than the side's own. A side that
/// lacks the file may use any, as when a change starts or stops vendoring a library.
fn changed_original<'a>(side: &SideEvidence<'a>, file: &FileUse) -> Option<&'a Path> {
    let copy = &file.path;
    let size = FileStamp::of(copy)
        .filter(|it| it.size > 0 && !file.was_written)?
        .size;
    let differs_from_own = |changed: &&Path| {
        let own = side.tree().join(changed);
        // A build may prefer the distribution's copy of a library to the one that the tree vendors.
        let is_vendored =
            regex!(r"(?i)(^|/)(third.?party|3rd.?party|vendor\w*|extern\w*|deps|compat|contrib)/")
                .is_match(&changed.to_string_lossy());
        own.is_file()
            && !have_the_same_bytes(copy, &own)
            && !(is_vendored && zones::is_packaged(copy))
    };
    let is_another_sides = |changed: &&Path| {
        let is_telling = size >= MIN_TELLING_BYTES
            || copy.file_name() == changed.file_name()
            || side.is_in_a_cache(copy);
        is_telling
            && side
                .changes
                .versions(changed)
                .any(|it| have_the_same_bytes(copy, &it))
    };
    // If the side read its own as well, a mere likeness may be that of a file that it once copied.
    // An installed copy, though, keeps the name of its folder.
    let is_used_instead = |changed: &&Path| {
        let [folder, own_folder] =
            [copy.as_path(), changed].map(|it| it.parent().and_then(Path::file_name));
        let is_installed = folder == own_folder && !zones::is_packaged(copy);
        (is_installed || !side.uses.has_read_in_tree(changed))
            && is_a_revision_of_any(side, copy, changed)
    };
    let exact = side.changes.with_size(size).filter(is_another_sides);
    let alike = side.changes.named_like(copy).filter(is_used_instead);
    exact.chain(alike).find(differs_from_own)
}

fn is_a_revision_of_any(side: &SideEvidence, copy: &Path, changed: &Path) -> bool {
    let mut versions = side.changes.versions(changed);
    versions.any(|it| have_the_same_bytes(copy, &it) || likeness::is_a_revision_of(copy, &it))
}

/// Returns the file that the sides' builds made differently, such as a compiled kernel or a plug-in,
/// and in whose place a launch read `file`.
fn built_original<'a>(
    side: &SideEvidence,
    file: &FileUse,
    namesakes: &'a OwnNamesakes,
) -> Option<&'a Path> {
    // Like the system's libraries, conda's are judged by who loads them.
    let is_condas_library = namesakes::is_a_library(file)
        && (file.path.ancestors().nth(2)).is_some_and(zones::is_environment);
    let may_be_a_copy = matches!(side.phase, SidePhase::Run)
        && !is_condas_library
        && !file.was_written
        && !zones::is_packaged(&file.path);
    let same_name = namesakes
        .of_file(file)
        .iter()
        .filter(|own| may_be_a_copy && own.file_name() == file.spelling().file_name());
    let mut in_tree = same_name.filter_map(|own| own.strip_prefix(TREE).ok());
    in_tree.find(|built| {
        let own = side.tree().join(built);
        !side.changes.paths.contains(built)
            && !side.uses.has_read_in_tree(built)
            && (side.changes.versions(built))
                .any(|it| it != own && it.exists() && !have_the_same_bytes(&it, &own))
            && !have_the_same_bytes(&file.path, &own)
            && (is_packed(&file.path) || is_a_revision_of_any(side, &file.path, built))
    })
}

/// Whether the file is compressed by gzip, zip, xz or zstd, so that only its name tells what it is.
fn is_packed(path: &Path) -> bool {
    [b"\x1f\x8b", b"PK", b"\xfd7", b"\x28\xb5"]
        .iter()
        .any(|it| likeness::start_of(path, 2) == *it)
}

/// Returns the project file that no longer declares the function which the installed command `file`
/// calls, although another side's does.
fn changed_entry_point<'a>(side: &SideEvidence<'a>, file: &FileUse) -> Option<&'a Path> {
    let read = |path: &Path| text::decode(&likeness::start_of(path, MAX_SCRIPT_BYTES));
    let names = PROJECT_FILES.iter().filter(|_| file.was_executed);
    let mut project_files = names.flat_map(|it| side.changes.named_like(Path::new(it)));
    project_files.find(|project_file| {
        let script = read(&file.path);
        let call = regex!(r"(?s)^#!.*\nfrom (\S+) import (\w+)\n.*sys\.exit\(").captures(&script);
        call.is_some_and(|call| {
            let declares =
                |path: PathBuf| read(&path).contains(&format!("{}:{}", &call[1], &call[2]));
            !declares(side.tree().join(project_file))
                && side.changes.versions(project_file).any(declares)
        })
    })
}

/// The top-level Python packages and modules of a side's tree.
struct OwnModules {
    /// For each package's or module's name, the folders of the tree that hold one of that name.
    folders: HashMap<OsString, Vec<PathBuf>>,
    /// For each installed package that has been looked at, the package of which it is a copy.
    originals: HashMap<PathBuf, Option<PathBuf>>,
}

impl OwnModules {
    /// Looks in the projects that contain a changed file, since only those can matter.
    fn of(side: &SideEvidence) -> OwnModules {
        let tree = side.tree();
        let is_a_project = |folder: &Path| {
            folder == Path::new("")
                || PROJECT_FILES
                    .iter()
                    .any(|it| tree.join(folder).join(it).is_file())
        };
        let around_changes = side
            .changes
            .paths
            .iter()
            .flat_map(|it| it.ancestors().skip(1));
        let mut sources = BTreeSet::new();
        for folder in BTreeSet::from_iter(around_changes.chain([Path::new("")])) {
            if is_a_project(folder) {
                sources.extend(["", "src", "python", "lib"].map(|it| folder.join(it)));
            } else if folder.parent().is_some_and(is_a_project) && !folder.ends_with("tests") {
                sources.insert(folder.to_owned());
            }
        }
        let mut folders: HashMap<_, Vec<_>> = HashMap::new();
        for source in sources
            .iter()
            .filter(|it| !tree.join(it).join("__init__.py").exists())
        {
            for entry in std::fs::read_dir(tree.join(source))
                .into_iter()
                .flatten()
                .flatten()
            {
                folders
                    .entry(entry.file_name())
                    .or_default()
                    .push(source.clone());
            }
        }
        OwnModules {
            folders,
            originals: HashMap::new(),
        }
    }

    /// Returns the side's own version of `module`, which is installed in the folder `packages`.
    fn original_of(
        &mut self,
        side: &SideEvidence,
        packages: &Path,
        module: &Path,
    ) -> Option<PathBuf> {
        let installed = packages.join(module);
        let module = &source_of(module);
        let top: &OsStr = module.iter().next()?;
        let sources = self.folders.get(top)?;
        let mut same_name = sources.iter().map(|source| source.join(module));
        let is_changed = |own: &PathBuf| {
            side.changes.paths.contains(own.as_path())
                && side.tree().join(own).exists()
                && is_a_revision_of_any(side, &installed, own)
        };
        if let Some(own) = same_name.find(is_changed) {
            return Some(own);
        }
        let find_package = || {
            let installed = modules_in(&packages.join(top));
            sources.iter().map(|source| source.join(top)).find(|own| {
                let common = installed
                    .intersection(&modules_in(&side.tree().join(own)))
                    .count();
                common > 1 && 2 * common > installed.len()
            })
        };
        self.originals
            .entry(packages.join(top))
            .or_insert_with(find_package)
            .clone()
    }
}

/// Returns the path of the source of a module that may be installed only as bytecode.
fn source_of(module: &Path) -> PathBuf {
    match module.extension().is_some_and(|it| it == "pyc") {
        true => module.with_extension("py"),
        false => module.to_owned(),
    }
}

fn modules_in(package: &Path) -> HashSet<PathBuf> {
    let entries = WalkDir::new(package).into_iter();
    let entries = entries.filter_entry(|it| it.file_name() != "__pycache__");
    (entries.flatten())
        .filter_map(|it| Some(source_of(it.path().strip_prefix(package).ok()?)))
        .filter(|it| it.extension().is_some_and(|it| it == "py"))
        .collect()
}
