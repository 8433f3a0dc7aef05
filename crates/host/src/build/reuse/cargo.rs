//! Copies the libraries that Cargo compiled for the most similar stored build into a new tree, so
//! that Cargo need not compile them again. Cargo trusts timestamps, so a library is copied only if
//! its sources are known to be unchanged.

use super::path_rewriter::StorePathRewriter;
use super::related::RelatedBuilds;
use crate::build::store::{BUILT_SIDE_FOLDER, BuildReceipt};
use anyhow::{Context, Result, ensure};
use bench_core::{folders, regex, text};
use bench_runner::bundle::build_site::SIDE_FOLDER;
use bench_runner::bundle::{TREE, environment, relocation};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

/// The name of the file in a store entry that holds the `SourceDigests` of its tree.
const SOURCE_DIGESTS_FILE: &str = "sources";
const FINGERPRINT_FOLDER: &str = ".fingerprint";

/// Maps the path of each file in a source tree to a digest of its content before the build.
#[derive(serde::Serialize, serde::Deserialize)]
struct SourceDigests(BTreeMap<String, String>);

impl SourceDigests {
    /// Computes the digests of the files in `tree`. Returns `None` if it has no `Cargo.toml`.
    fn of(tree: &Path) -> Result<Option<SourceDigests>> {
        let all = WalkDir::new(tree)
            .into_iter()
            .filter_entry(|it| it.file_name() != ".git");
        let files = Vec::from_iter(all.flatten().filter(|it| !it.file_type().is_dir()));
        if files.iter().all(|it| it.file_name() != "Cargo.toml") {
            return Ok(None);
        }
        let mut digests = BTreeMap::new();
        for file in files {
            let digest = match file.path().read_link() {
                Ok(target) => format!("link {}", text::digest(target.as_os_str().as_bytes())),
                Err(_) => text::digest(fs::read(file.path())?),
            };
            digests.insert(
                file.path()
                    .strip_prefix(tree)?
                    .to_string_lossy()
                    .into_owned(),
                digest,
            );
        }
        Ok(Some(SourceDigests(digests)))
    }

    /// Returns the paths of the files that were added, removed or changed.
    fn differences<'a>(&'a self, other: &'a SourceDigests) -> BTreeSet<&'a str> {
        let names = self.0.keys().chain(other.0.keys());
        names
            .filter(|name| self.0.get(*name) != other.0.get(*name))
            .map(String::as_str)
            .collect()
    }
}

/// One unit of a Cargo build, which is one run of rustc or of a build script, with the files that
/// it left in the target folder.
struct CargoUnit {
    package: String,
    /// The unit's files and folders, relative to the profile's folder such as `target/release`. The
    /// fingerprint folder comes last, because Cargo trusts the others once it exists.
    artefacts: Vec<PathBuf>,
    is_a_library: bool,
    is_a_build_script: bool,
    /// The text of rustc's `.d` file, which lists the files that it read, in make's syntax.
    dep_info_text: Option<String>,
}

impl CargoUnit {
    /// Finds all units in a profile's folder, such as `target/release`.
    fn all_in(profile: &Path) -> Vec<CargoUnit> {
        let names_in = |folder: &Path| {
            let entries = fs::read_dir(profile.join(folder))
                .into_iter()
                .flatten()
                .flatten();
            Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()))
        };
        let outputs = names_in("deps".as_ref());
        let unit = |name: String| {
            let (package, hash) = name.rsplit_once('-')?;
            let [fingerprint, build] =
                [FINGERPRINT_FOLDER, "build"].map(|it| Path::new(it).join(&name));
            let unit_outputs = outputs.iter().filter(|it| it.contains(hash));
            let mut artefacts = Vec::from_iter(unit_outputs.map(|it| Path::new("deps").join(it)));
            let build_files = names_in(&build).into_iter().map(|it| build.join(it));
            let dep_info_file = artefacts
                .iter()
                .cloned()
                .chain(build_files)
                .find(|it| it.extension() == Some("d".as_ref()));
            let is_a_build_script = profile.join(&build).is_dir();
            artefacts.extend(is_a_build_script.then_some(build));
            let is_a_library = names_in(&fingerprint)
                .iter()
                .any(|it| it.starts_with("lib-"));
            artefacts.push(fingerprint);
            Some(CargoUnit {
                package: package.to_owned(),
                artefacts,
                is_a_library,
                is_a_build_script,
                dep_info_text: dep_info_file
                    .and_then(|it| fs::read_to_string(profile.join(it)).ok()),
            })
        };
        names_in(FINGERPRINT_FOLDER.as_ref())
            .into_iter()
            .filter_map(unit)
            .collect()
    }

    /// Whether the unit is a dynamic library, and so may be a procedural macro.
    fn is_dynamic_library(&self) -> bool {
        self.artefacts
            .iter()
            .any(|it| it.extension() == Some(std::env::consts::DLL_EXTENSION.as_ref()))
    }

    /// Returns the source files that rustc read for this unit, the crate's root first.
    fn sources(&self) -> impl Iterator<Item = PathBuf> {
        let lines = self.dep_info_text.iter().flat_map(|it| it.lines());
        let rules = lines
            .filter(|it| !it.starts_with('#'))
            .filter_map(|it| it.strip_suffix(':'));
        rules.map(|it| it.replace("\\ ", " ").into())
    }
}

/// Copies Cargo's compiled libraries from a stored build (`from`) into the store entry that is
/// about to be built (`to`).
pub struct CargoReuse<'a> {
    from: &'a Path,
    to: &'a Path,
    rewriter: StorePathRewriter,
    /// The files of the stored build that contain its path, and so must be rewritten when copied.
    files_with_old_path: HashSet<PathBuf>,
    old_digests: SourceDigests,
    new_digests: &'a SourceDigests,
    /// The build command does nothing but call Cargo.
    runs_only_cargo: bool,
}

impl CargoReuse<'_> {
    /// Records the digests of the source tree in `entry`, and copies in the reusable libraries of
    /// the most similar related build. Returns how many libraries were copied.
    pub fn copy_from_nearest(entry: &Path, script: &str, related: &RelatedBuilds) -> Result<usize> {
        let Some(new) = SourceDigests::of(&entry.join(SIDE_FOLDER).join(TREE))? else {
            return Ok(0);
        };
        fs::write(entry.join(SOURCE_DIGESTS_FILE), serde_json::to_vec(&new)?)?;
        // Reuse nothing if the script has a command substitution. Its output may differ between
        // commits, and Cargo does not track every variable.
        if regex!(r"\$\(|`").is_match(&script.replace("$(nproc)", "")) {
            return Ok(0);
        }
        // These settings affect build scripts, which Cargo does not always run again when they
        // change.
        let settings_file = regex!(r"(^|/)(\.cargo/|rust-toolchain)");
        let usable_builds = related.entries.iter().filter_map(|from| {
            let receipt_identity = file_identity(&BuildReceipt::path_in(from))?;
            let old: SourceDigests =
                serde_json::from_slice(&fs::read(from.join(SOURCE_DIGESTS_FILE)).ok()?).ok()?;
            let differences = new.differences(&old);
            let has_other_lock_file = differences.iter().any(|it| it.ends_with("Cargo.lock"));
            let distance = (has_other_lock_file, differences.len());
            if differences.iter().any(|it| settings_file.is_match(it)) {
                return None;
            }
            Some((distance, from, old, receipt_identity))
        });
        let Some((_, from, old, receipt_identity)) = usable_builds.min_by_key(|it| it.0) else {
            return Ok(0);
        };
        let mut created = Vec::new();
        let copied = CargoReuse::between([from, entry], old, &new, script)
            .and_then(|reuse| reuse.copy_all_profiles(&mut created));
        // The other entry is not locked, because a launch may hold its lock for a long time.
        // Instead, the copy is discarded if the entry's receipt changed meanwhile.
        match copied {
            Ok(count) if file_identity(&BuildReceipt::path_in(from)) == Some(receipt_identity) => {
                Ok(count)
            }
            outcome => {
                tracing::debug!("{} could not serve: {outcome:?}", from.display());
                for folder in &created {
                    folders::remove(folder)?;
                }
                Ok(0)
            }
        }
    }

    fn between<'a>(
        [from, to]: [&'a Path; 2],
        old_digests: SourceDigests,
        new_digests: &'a SourceDigests,
        script: &str,
    ) -> Result<CargoReuse<'a>> {
        let rewriter =
            StorePathRewriter::between(from, to).context("it has another kind of name")?;
        let files_with_old_path =
            relocation::files_embedding_build_path(&from.join(BUILT_SIDE_FOLDER))?
                .into_iter()
                .collect();
        let cargo_or_cd = regex!(r#"^\s*((\w+=('[^']*'|"[^"]*"|\S*)\s+)*(cargo|cd)\s[^<>|]*)?$"#);
        let runs_only_cargo = script
            .split(['&', ';', '\n'])
            .all(|it| cargo_or_cd.is_match(it));
        Ok(CargoReuse {
            from,
            to,
            rewriter,
            files_with_old_path,
            old_digests,
            new_digests,
            runs_only_cargo,
        })
    }

    fn old_tree(&self) -> PathBuf {
        self.from.join(BUILT_SIDE_FOLDER).join(TREE)
    }

    fn new_tree(&self) -> PathBuf {
        self.to.join(SIDE_FOLDER).join(TREE)
    }

    /// Copies the reusable units of every Cargo profile folder, and returns how many are libraries.
    /// Each folder that it creates is added to `created`, so that the caller can undo the copy.
    fn copy_all_profiles(&self, created: &mut Vec<PathBuf>) -> Result<usize> {
        let (old_tree, mut count) = (self.old_tree(), 0);
        let mut folders = WalkDir::new(&old_tree)
            .into_iter()
            .filter_entry(|it| it.file_type().is_dir());
        while let Some(folder) = folders.next().transpose()? {
            if !folder.path().join(FINGERPRINT_FOLDER).is_dir() {
                continue;
            }
            folders.skip_current_dir();
            let profile = folder.path().strip_prefix(&old_tree)?;
            let passes_through_link = profile
                .ancestors()
                .any(|it| self.new_tree().join(it).is_symlink());
            if !passes_through_link && !self.new_tree().join(profile).exists() {
                created.push(self.new_tree().join(profile));
                count += self.copy_profile(profile)?;
            }
        }
        Ok(count)
    }

    /// Copies the reusable units of one profile folder, and returns how many are libraries.
    fn copy_profile(&self, profile: &Path) -> Result<usize> {
        let units = CargoUnit::all_in(&self.old_tree().join(profile));
        let downloads = ["registry", "git"].map(|it| environment::cargo_home().join(it));
        let is_downloaded = |root: PathBuf| downloads.iter().any(|it| root.starts_with(it));
        let packages_where = |predicate: &dyn Fn(&CargoUnit) -> bool| {
            HashSet::<&str>::from_iter(
                units
                    .iter()
                    .filter(|it| predicate(it))
                    .map(|it| &*it.package),
            )
        };
        let downloaded = packages_where(&|it| it.sources().next().is_some_and(is_downloaded));
        let local = packages_where(&|it| it.sources().next().is_some_and(|it| !is_downloaded(it)));
        let with_build_script = packages_where(&|it| it.is_a_build_script);
        // A change to anything but Rust source is risky: a macro may read any file without telling
        // Cargo, and a shell script may do anything with it.
        let is_only_rust_edited = self.is_only_rust_edited(profile, &units);
        if !self.runs_only_cargo && !is_only_rust_edited {
            return Ok(0);
        }
        let has_local_macros = units
            .iter()
            .any(|it| it.is_dynamic_library() && local.contains(&*it.package));
        let reuses_local_libraries =
            self.runs_only_cargo && is_only_rust_edited && !has_local_macros;

        let mut count = 0;
        for unit in &units {
            let package = &*unit.package;
            // This is `None` if the unit cannot be reused. Otherwise it lists the unit's sources in
            // the tree, which get their old times so that Cargo takes the unit for up to date.
            let sources = if downloaded.contains(package) && !local.contains(package) {
                (!self.reads_project_files(profile, unit)).then(Vec::new)
            } else if unit.is_a_library
                && !with_build_script.contains(package)
                && reuses_local_libraries
            {
                self.unchanged_sources(profile, unit)
            } else {
                None
            };
            if let Some(sources) = sources
                && self.copy_unit(profile, unit)?
            {
                count += usize::from(unit.is_a_library);
                for source in sources {
                    let old_time = self.old_tree().join(&source).metadata()?.modified()?;
                    File::open(self.new_tree().join(source))?.set_modified(old_time)?;
                }
            }
        }
        Ok(count)
    }

    /// Whether the two trees differ only in `.rs` files that rustc compiled.
    fn is_only_rust_edited(&self, profile: &Path, units: &[CargoUnit]) -> bool {
        let sources = units.iter().flat_map(CargoUnit::sources);
        let compiled =
            HashSet::<PathBuf>::from_iter(sources.filter_map(|it| self.path_in_tree(profile, &it)));
        let mut differences = self.new_digests.differences(&self.old_digests).into_iter();
        differences.all(|it| it.ends_with(".rs") && compiled.contains(Path::new(it)))
    }

    /// Converts the path of a file that rustc read to a path relative to the tree. Returns `None`
    /// unless it resolves to the same path inside both the old and the new tree.
    fn path_in_tree(&self, profile: &Path, source: &Path) -> Option<PathBuf> {
        // Relative paths start from the workspace's root, where rustc runs and the target folder
        // is.
        let (old_tree, built_in) = (self.old_tree(), self.from.join(SIDE_FOLDER).join(TREE));
        let inside = if source.is_absolute() {
            source.strip_prefix(built_in).ok()?.to_owned()
        } else {
            profile
                .ancestors()
                .find(|it| old_tree.join(it).join("Cargo.lock").is_file())?
                .join(source)
        };
        let [old, new] = [old_tree, self.new_tree()].map(|tree| {
            let real = tree.join(&inside).canonicalize().ok()?;
            Some(real.strip_prefix(tree).ok()?.to_owned())
        });
        old.filter(|it| Some(it) == new.as_ref())
    }

    /// Whether a downloaded package's dep-info or build script output mentions the project's own
    /// files, so that it may depend on them.
    fn reads_project_files(&self, profile: &Path, unit: &CargoUnit) -> bool {
        let outputs = unit
            .artefacts
            .iter()
            .map(|it| self.old_tree().join(profile).join(it).join("output"));
        let outputs = outputs
            .filter_map(|it| fs::read(it).ok())
            .map(|it| text::decode(&it));
        let built_in = self.from.join(SIDE_FOLDER);
        let profile_folder = built_in.join(TREE).join(profile);
        outputs.chain(unit.dep_info_text.clone()).any(|output| {
            output
                .replace(&*profile_folder.to_string_lossy(), "")
                .contains(&*built_in.to_string_lossy())
                || output.contains(&format!("{}/..", profile_folder.display()))
        })
    }

    /// Returns the unit's source files, relative to the tree. Returns `None` if any of them has
    /// changed, or if the crate reads its build path from an environment variable.
    fn unchanged_sources(&self, profile: &Path, unit: &CargoUnit) -> Option<Vec<PathBuf>> {
        let reads_build_path = |line: &str| {
            line.starts_with("# env-dep:") && line.contains(&*self.from.to_string_lossy())
        };
        if unit.dep_info_text.as_ref()?.lines().any(reads_build_path) {
            return None;
        }
        let unchanged = |source: PathBuf| {
            let inside = self.path_in_tree(profile, &source)?;
            let name = inside.to_str()?;
            let old_digest = self.old_digests.0.get(name)?;
            let is_as_exported =
                text::digest(fs::read(self.old_tree().join(&inside)).ok()?) == *old_digest;
            (is_as_exported && self.new_digests.0.get(name) == Some(old_digest)).then_some(inside)
        };
        unit.sources()
            .map(unchanged)
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty())
    }

    /// Copies one unit's files into the new tree. Returns false, leaving none of them behind, if
    /// one cannot be adapted to the new path.
    fn copy_unit(&self, profile: &Path, unit: &CargoUnit) -> Result<bool> {
        let (from, to) = (self.old_tree().join(profile), self.new_tree().join(profile));
        for entry in unit
            .artefacts
            .iter()
            .flat_map(|artefact| WalkDir::new(from.join(artefact)))
        {
            let entry = entry?;
            if !self.copy_file(entry.path(), &to.join(entry.path().strip_prefix(&from)?))? {
                unit.artefacts
                    .iter()
                    .try_for_each(|artefact| folders::remove(&to.join(artefact)))?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Copies one file, link or folder, rewriting the old build's path in it. Returns false if that
    /// is not possible.
    fn copy_file(&self, from: &Path, to: &Path) -> Result<bool> {
        let original = from.symlink_metadata()?;
        if original.is_dir() {
            fs::create_dir_all(to)?;
            return Ok(true);
        }
        fs::create_dir_all(to.parent().context("a file has a folder")?)?;
        if let Ok(target) = from.read_link() {
            let points_into_old_build = target.starts_with(self.from);
            return Ok(!points_into_old_build && std::os::unix::fs::symlink(target, to).is_ok());
        }
        // Cargo recompiles a unit that is older than its dependencies, so anything compiled from
        // now on must be newer than this copy.
        ensure!(
            original.modified()? < SystemTime::now(),
            "it is from the future"
        );
        if self.files_with_old_path.contains(from) {
            let Some(bytes) = self.rewriter.apply(fs::read(from)?) else {
                return Ok(false);
            };
            fs::write(to, bytes)?;
            fs::set_permissions(to, original.permissions())?;
        } else {
            fs::copy(from, to)?;
        }
        File::open(to)?.set_modified(original.modified()?)?;
        Ok(true)
    }
}

/// Returns a file's inode and modification time, which change when it is replaced.
fn file_identity(file: &Path) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.ino(), metadata.modified().ok()?))
}
