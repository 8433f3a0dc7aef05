//! Finds the project's code that one side used from outside its folder. This needs nothing but that
//! side's own footprint. The files that sides make for each other are found in `shared_files`.

use super::changes::ChangedFiles;
use super::file_uses::{FileUse, FileUses};
use super::inputs::InputsSnapshot;
use super::namesakes::OwnNamesakes;
use super::violation::{Violation, ViolationKind};
use super::zones::{self, Zone, ZoneMap};
use super::{copies, likeness, namesakes, stand_ins, write_guard};
use crate::bundle::build_site::{self, BuildSite};
use crate::bundle::python::SidePhase;
use crate::bundle::{INPUTS, TREE};
use crate::watch::FileStamp;
use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// The sizes that a Git LFS pointer can have.
const POINTER_BYTES: std::ops::Range<u64> = 100..1024;

/// One side's build or launch, with what is needed to judge it.
pub struct SideEvidence<'a> {
    pub folder: PathBuf,
    pub phase: SidePhase,
    pub uses: &'a FileUses,
    pub changes: &'a ChangedFiles<'a>,
    /// The changed files that it has read: now, in its build, or in an earlier launch.
    pub read_changes: HashSet<&'a Path>,
    /// The files outside the side that it read as it found them, and that may be the project's.
    pub suspects: Vec<(&'a FileUse, Zone)>,
    /// What `programs_with_own_code` has found.
    pub own_code: OnceCell<HashSet<String>>,
}

impl<'a> SideEvidence<'a> {
    pub fn suspects_among(uses: &'a FileUses, zones: &mut ZoneMap) -> Vec<(&'a FileUse, Zone)> {
        let read = uses.outside().filter(|file| file.was_read_first);
        let may_be_the_projects = |(file, zone): &(&FileUse, Zone)| match zone {
            Zone::Checkout(_) => !file.was_only_read_by_git(),
            zone => matches!(zone, Zone::Installed | Zone::Elsewhere),
        };
        read.map(|file| (file, zones.of(&file.path)))
            .filter(may_be_the_projects)
            .collect()
    }

    pub fn has_read(&self, changed: &Path) -> bool {
        self.read_changes.contains(changed)
    }

    pub fn programs_with_own_code(&self) -> &HashSet<String> {
        (self.own_code).get_or_init(|| namesakes::find_programs_with_own_code(self))
    }

    pub fn tree(&self) -> PathBuf {
        self.folder.join(TREE)
    }

    /// Lists the side's own files. Caches are left out, and so are environments, since those are
    /// full of other projects' files.
    pub fn own_files(&self) -> impl Iterator<Item = DirEntry> {
        let is_skipped = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_a_cache = [".git", ".cache", "node_modules", "CMakeFiles"].contains(&&*name);
            let is_in_an_environment = ["bin", "lib"].contains(&&*name)
                && entry.path().parent().is_some_and(zones::is_environment);
            entry.file_type().is_dir() && (is_a_cache || is_in_an_environment)
        };
        let roots = [TREE, "home"].map(|it| self.folder.join(it)).into_iter();
        let entries = roots.flat_map(move |it| {
            WalkDir::new(it)
                .into_iter()
                .filter_entry(move |it| !is_skipped(it))
        });
        entries
            .flatten()
            .filter(|entry| !entry.file_type().is_dir())
    }

    /// Whether `path` lies in a folder that the program made sure to exist, as it does for a cache.
    pub fn is_in_a_cache(&self, path: &Path) -> bool {
        let mut folders = path.ancestors().skip(1).take(3);
        folders.any(|it| self.uses.ensured_folders.contains(it) && !zones::is_for_everyone(it))
    }
}

/// Returns the side's uses of the project's code outside it, the surest first.
/// `is_every_source_unread` says that the sides differ in source files, and none has read any.
pub fn find(
    side: &SideEvidence,
    zones: &mut ZoneMap,
    is_every_source_unread: bool,
) -> Vec<Violation> {
    let mut found = in_other_sides(side, zones);
    found.extend(side.suspects.iter().filter_map(|(file, zone)| match zone {
        Zone::Checkout(root) => in_checkout(side, &file.path, root),
        _ => None,
    }));
    let own = OwnNamesakes::of(side);
    found.extend(namesakes::find(side, &own));
    // Where the side has several of that name, taking one for the original would be a guess.
    let mut copies = copies::find(side, &own);
    copies.retain(|copy| {
        !found.iter().any(|it| {
            it.path == copy.path
                && matches!(&it.kind, ViolationKind::Namesake(own) if own.len() > 1)
        })
    });
    found.extend(copies);
    if is_every_source_unread && found.is_empty() {
        found.extend(stand_ins::installed_wrappers(side, &own));
    }
    found.extend(stand_ins::generated_in_checkout(
        side,
        is_every_source_unread,
    ));
    found.extend(lfs_pointers(side));
    for file in side.uses.outside().filter(|it| it.was_changed_in_place) {
        let zone = zones.of(&file.path);
        if write_guard::is_off_limits(&file.path, &zone, &side.folder) {
            if zone == Zone::Inputs
                && let Some(root) = side.folder.parent()
            {
                // Its size and time may have been put back, so that no snapshot shows the change.
                let name = file.path.strip_prefix(root.join(INPUTS));
                InputsSnapshot::mark_as_spoilt(root, name.unwrap_or(&file.path));
            }
            found.push(ViolationKind::Written(zone).at(&file.path));
        }
    }
    found
}

fn in_other_sides(side: &SideEvidence, zones: &mut ZoneMap) -> Vec<Violation> {
    let own_site = BuildSite::read(&side.folder).map(|it| it.folder);
    let violation = |file: &FileUse| {
        let spelling = file.spelling();
        let is_at_another_site = spelling.ancestors().any(build_site::is_a_side_in_the_store)
            && own_site
                .as_ref()
                .is_some_and(|it| !spelling.starts_with(it));
        if is_at_another_site && matches!(side.phase, SidePhase::Run) {
            return Some(ViolationKind::AtOtherBuildSite.at(spelling));
        }
        (file.was_read()).then(|| ViolationKind::InOtherSide.at(&file.path))
    };
    let files = side.uses.outside();
    files
        .filter(|it| zones.of(&it.path) == Zone::OtherSide)
        .filter_map(violation)
        .collect()
}

/// Judges a file that was read in the checkout at `root`. It is harmless if the side's own is
/// identical, or if it is no file of the project, such as a data set that git ignores.
fn in_checkout(side: &SideEvidence, path: &Path, root: &Path) -> Option<Violation> {
    let inside = path.strip_prefix(root).ok()?;
    let own = side.tree().join(inside);
    let is_an_input = own
        .canonicalize()
        .is_ok_and(|it| !it.starts_with(&side.folder));
    let is_the_projects = (own.is_file() && !is_an_input) || side.changes.paths.contains(inside);
    // Python reads the metadata of every installed project. Other tools look for their settings in
    // all the folders above them, and a bundle may lie inside the checkout.
    let folder = path.parent()?;
    let is_incidental = folder.extension().is_some_and(|it| it == "egg-info")
        || (side.folder.starts_with(folder) && path.extension().is_some_and(|it| it == "toml"));
    let is_foreign =
        is_the_projects && !is_incidental && !likeness::have_the_same_bytes(path, &own);
    is_foreign.then(|| ViolationKind::InCheckout.at(path))
}

fn lfs_pointers(side: &SideEvidence) -> impl Iterator<Item = Violation> {
    let is_a_pointer = |file: &&FileUse| {
        let path = side.folder.join(&file.path);
        FileStamp::of(&path).is_some_and(|it| POINTER_BYTES.contains(&it.size))
            && likeness::is_lfs_pointer(&likeness::start_of(&path, POINTER_BYTES.start))
    };
    let read = side
        .uses
        .own()
        .filter(|it| it.was_read() && !it.was_only_read_by_git());
    read.filter(is_a_pointer)
        .map(|file| ViolationKind::LfsPointer.at(&file.path))
}
