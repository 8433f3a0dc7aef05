//! Knows how Cargo lays out its target folder: which files belong to each unit, and how to copy a
//! unit from one build to another. A unit is one run of rustc or of a build script.

use crate::build::reuse::build_path::{BuildPath, PathInCode};
use anyhow::{Context, Result};
use bench_core::{folders, regex};
use bench_runner::bundle::build_site::{KEPT_FOLDER, SIDE_FOLDER};
use bench_runner::bundle::{TREE, relocation};
use bench_runner::watch::{Footprint, WatchedProgram};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

const FINGERPRINT_FOLDER: &str = ".fingerprint";

/// Names the unit of a program that Cargo has started, by the hash that Cargo gives the unit's files.
pub fn unit_of(program: &WatchedProgram) -> Option<String> {
    let mut arguments = program.arguments.iter().filter_map(|it| it.to_str());
    let of_rustc = arguments.find_map(|it| it.strip_prefix("extra-filename=-"));
    let of_build_script = || {
        let (_, folder) = program
            .environment
            .iter()
            .find(|(name, _)| name == "OUT_DIR")?;
        let is_a_script = program.path.parent()?.parent()?.ends_with("build");
        let (_, hash) = folder.to_str()?.strip_suffix("/out")?.rsplit_once('-')?;
        is_a_script.then_some(hash)
    };
    of_rustc.or_else(of_build_script).map(String::from)
}

/// The files that one unit has left in a target folder.
#[derive(Serialize, Deserialize)]
pub struct CargoUnit {
    /// The profile's folder, such as `target/release`, relative to the tree.
    pub profile: String,
    /// The unit's files and folders, relative to the profile's folder. The fingerprint folder comes
    /// last, because Cargo trusts the others once it exists.
    artefacts: Vec<String>,
    pub is_a_library: bool,
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|it| it.file_name().into_string().ok())
        .collect()
}

impl CargoUnit {
    /// Returns the units that Cargo looked at in the build of `entry`, by their names.
    pub fn all_needed(footprint: &Footprint, entry: &Path) -> BTreeMap<String, CargoUnit> {
        let tree = entry.join(SIDE_FOLDER).join(TREE);
        let in_tree = footprint
            .accesses
            .iter()
            .filter(|it| it.program.ends_with("cargo"));
        let in_tree = in_tree.filter_map(|it| it.path.strip_prefix(&tree).ok()?.to_str());
        let fingerprint = regex!(r"^(.+)/\.fingerprint/([^/]+-([0-9a-f]{16}))/");
        let (mut units, mut outputs) = (BTreeMap::new(), HashMap::new());
        for (_, [profile, name, hash]) in
            in_tree.filter_map(|it| Some(fingerprint.captures(it)?.extract()))
        {
            units.entry(hash.to_owned()).or_insert_with(|| {
                let folder = tree.join(profile);
                let outputs = outputs
                    .entry(profile)
                    .or_insert_with(|| names_in(&folder.join("deps")));
                let outputs = outputs
                    .iter()
                    .filter(|it| it.contains(hash))
                    .map(|it| format!("deps/{it}"));
                let [build, fingerprint] =
                    ["build", FINGERPRINT_FOLDER].map(|it| format!("{it}/{name}"));
                CargoUnit {
                    profile: profile.to_owned(),
                    is_a_library: names_in(&folder.join(&fingerprint))
                        .iter()
                        .any(|it| it.starts_with("lib-")),
                    artefacts: outputs
                        .chain(folder.join(&build).is_dir().then_some(build))
                        .chain([fingerprint])
                        .collect(),
                }
            });
        }
        units
    }

    /// Whether `path` lies where Cargo keeps the units of the profile whose folder is `profile`.
    pub fn is_among_outputs(path: &Path, profile: &Path) -> bool {
        let folders = [
            "deps",
            "build",
            "examples",
            "incremental",
            FINGERPRINT_FOLDER,
        ];
        path.strip_prefix(profile)
            .is_ok_and(|inside| folders.iter().any(|it| inside.starts_with(it)))
    }

    /// Removes the unit from the build in `entry`, the fingerprint first.
    pub fn remove(&self, entry: &Path) {
        let profile = entry.join(SIDE_FOLDER).join(TREE).join(&self.profile);
        for artefact in self.artefacts.iter().rev() {
            let _ = folders::remove(&profile.join(artefact));
        }
    }
}

/// Copies units from a stored build into one that is running.
pub struct UnitCopier<'a> {
    from: &'a Path,
    to: &'a Path,
    /// The files of the stored build that hold its path.
    files_with_old_path: HashSet<PathBuf>,
    /// The time that all copies get. Cargo then takes them for newer than their sources, and for
    /// older than whatever it compiles next.
    time: SystemTime,
}

impl<'a> UnitCopier<'a> {
    pub fn between(from: &'a Path, to: &'a Path) -> Result<UnitCopier<'a>> {
        let files = relocation::files_embedding_build_path(&from.join(KEPT_FOLDER))?;
        Ok(UnitCopier {
            from,
            to,
            files_with_old_path: files.into_iter().collect(),
            time: SystemTime::now(),
        })
    }

    /// Copies the unit's files. Returns false, leaving none of them behind, if the unit is of use
    /// only where it was built.
    pub fn copy(&self, unit: &CargoUnit) -> Result<bool> {
        let from = self.from.join(KEPT_FOLDER).join(TREE).join(&unit.profile);
        let tree = self.to.join(SIDE_FOLDER).join(TREE);
        let passes_through_link = Path::new(&unit.profile)
            .ancestors()
            .any(|it| tree.join(it).is_symlink());
        let to = tree.join(&unit.profile);
        if passes_through_link
            || unit
                .artefacts
                .iter()
                .any(|it| to.join(it).exists() || !from.join(it).exists())
        {
            return Ok(false);
        }
        for entry in unit
            .artefacts
            .iter()
            .flat_map(|it| WalkDir::new(from.join(it)))
        {
            let entry = entry?;
            if !self.copy_file(entry.path(), &to.join(entry.path().strip_prefix(&from)?))? {
                unit.remove(self.to);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn copy_file(&self, from: &Path, to: &Path) -> Result<bool> {
        let original = from.symlink_metadata()?;
        if original.is_dir() {
            fs::create_dir_all(to)?;
            return Ok(true);
        }
        fs::create_dir_all(to.parent().context("a file has a folder")?)?;
        if let Ok(target) = from.read_link() {
            return Ok(
                !target.starts_with(self.from) && std::os::unix::fs::symlink(target, to).is_ok()
            );
        }
        if self.files_with_old_path.contains(from) {
            let Some(bytes) = self.for_new_path(from, fs::read(from)?) else {
                return Ok(false);
            };
            fs::write(to, bytes)?;
            fs::set_permissions(to, original.permissions())?;
        } else {
            fs::copy(from, to)?;
        }
        File::open(to)?.set_modified(self.time)?;
        Ok(true)
    }

    /// Returns what the new build would have in place of `file`, whose `bytes` hold the old path.
    fn for_new_path(&self, file: &Path, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let old = BuildPath::of(self.from);
        let Some(text) = std::str::from_utf8(&bytes)
            .ok()
            .filter(|it| !it.contains('\0'))
        else {
            let is_harmless =
                old.in_code_of(&bytes) == PathInCode::Absent || self.only_names_sources(&bytes);
            return is_harmless.then_some(bytes);
        };
        // Code that was given the path, by `env!` or by a build script, may do anything with it.
        let gives_path = |line: &str| {
            line.starts_with("# env-dep:")
                && !line.starts_with("# env-dep:OUT_DIR=")
                && old.occurs_in(line.as_bytes())
        };
        let is_code = file.extension().is_some_and(|it| it == "rs");
        (!is_code && !text.lines().any(gives_path))
            .then(|| BuildPath::of(self.to).unmasked(&old.masked(&bytes)))
    }

    /// Whether compiled code holds the old path only as that of its source files and their folders.
    /// rustc records those for its messages and for panics.
    fn only_names_sources(&self, bytes: &[u8]) -> bool {
        let built_in = self.from.join(SIDE_FOLDER).join("");
        let (prefix, kept) = (built_in.as_os_str().as_bytes(), self.from.join(KEPT_FOLDER));
        let is_source = |path: &[u8]| {
            let as_path = |path: &[u8]| kept.join(OsStr::from_bytes(path));
            let mut files = memmem::find_iter(path, b".rs").map(|at| as_path(&path[..at + 3]));
            let names = || names_in(&as_path(path)).into_iter();
            files.any(|it| it.is_file())
                || names().any(|it| it.ends_with(".rs") || it == "Cargo.toml")
        };
        let mut rest = Vec::new();
        let mut done = 0;
        for at in memmem::find_iter(bytes, prefix) {
            let after = &bytes[at + prefix.len()..];
            let length = after.iter().take_while(|it| it.is_ascii_graphic()).count();
            if !is_source(&after[..length]) {
                return false;
            }
            rest.extend(&bytes[done..at]);
            done = at + prefix.len();
        }
        rest.extend(&bytes[done..]);
        !BuildPath::of(self.from).occurs_in(&rest)
    }
}
