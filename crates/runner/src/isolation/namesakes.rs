//! Finds installed programs and libraries that a side used although it has its own of that name. A
//! name alone proves little: a tree may build a `sort`, and a compiler may load the system's copy of
//! the library that it is compiling. So who used the file counts too, and so does its content.

use super::file_uses::FileUse;
use super::foreign_code::SideEvidence;
use super::likeness;
use super::violation::{Violation, ViolationKind};
use super::zones::is_packaged;
use crate::bundle::python::SidePhase;
use crate::watch::{FileStamp, PathKind};
use bench_core::regex;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Returns the name under which a file is looked for: `libz` for `libz.so.1` and for `libz.a`, and
/// the whole name for anything else.
fn search_name(name: &OsStr) -> &[u8] {
    let name = name.as_encoded_bytes();
    library_name(name).unwrap_or(name)
}

fn library_name(name: &[u8]) -> Option<&[u8]> {
    name.starts_with(b"lib").then_some(())?;
    let library = memchr::memmem::find(name, b".so").map(|end| &name[..end]);
    library.or(name.strip_suffix(b".a"))
}

pub fn is_a_library(file: &FileUse) -> bool {
    let name = file.spelling().file_name().unwrap_or_default();
    !file.was_executed && library_name(name.as_encoded_bytes()).is_some()
}

/// The side's own files that have the name of a file which it read outside, relative to its folder.
pub struct OwnNamesakes<'a>(HashMap<&'a [u8], Vec<PathBuf>>);

impl<'a> OwnNamesakes<'a> {
    pub fn of(side: &SideEvidence<'a>) -> OwnNamesakes<'a> {
        let mut own: HashMap<_, Vec<_>> = (side.suspects.iter())
            .map(|(file, _)| (name_of(file), Vec::new()))
            .collect();
        for entry in side.own_files() {
            if let Some(paths) = own.get_mut(search_name(entry.file_name())) {
                paths.extend(entry.path().strip_prefix(&side.folder).map(Path::to_owned));
            }
        }
        OwnNamesakes(own)
    }

    pub fn of_file(&self, file: &FileUse) -> &[PathBuf] {
        self.0.get(name_of(file)).map_or(&[], Vec::as_slice)
    }
}

fn name_of(file: &FileUse) -> &[u8] {
    search_name(file.spelling().file_name().unwrap_or_default())
}

pub fn find(side: &SideEvidence, own: &OwnNamesakes) -> Vec<Violation> {
    let suspects = side.suspects.iter().map(|(file, _)| *file);
    let suspects = suspects.filter(|it| it.was_executed || is_a_library(it));
    let violation = |file: &FileUse| {
        let namesakes = Some(own.of_file(file)).filter(|it| !it.is_empty())?;
        let mut originals = match (side.phase, is_a_library(file)) {
            (SidePhase::Build, true) => Vec::from_iter(unlinked_library(side, file, namesakes)),
            (SidePhase::Run, true) => unloaded_libraries(side, file, namesakes),
            (_, false) => namesakes
                .iter()
                .filter(|own| stands_in_for(side, file, own))
                .collect(),
        };
        originals.sort();
        originals.dedup_by(|a, b| {
            likeness::have_the_same_bytes(&side.folder.join(a), &side.folder.join(b))
        });
        let originals = Vec::from_iter(originals.into_iter().cloned());
        (!originals.is_empty()).then(|| ViolationKind::Namesake(originals).at(&file.path))
    };
    suspects.filter_map(violation).collect()
}

/// Returns what the side did with its own file `own`, which may be a link to another.
fn use_of<'a>(side: &SideEvidence<'a>, own: &Path) -> Option<&'a FileUse> {
    let real = side.folder.join(own).canonicalize().ok()?;
    side.uses.get(real.strip_prefix(&side.folder).ok()?)
}

/// Returns the programs that are the side's own native code, or that loaded some.
pub fn find_programs_with_own_code(side: &SideEvidence) -> HashSet<String> {
    let mut programs = HashSet::new();
    for file in side.uses.own().filter(|it| it.was_read()) {
        let path = side.folder.join(&file.path);
        let may_be_code = file.was_executed || file.path.to_string_lossy().contains(".so");
        // A side's venv links to the user's Python.
        let is_inside = || {
            path.canonicalize()
                .is_ok_and(|it| it.starts_with(&side.folder))
        };
        match may_be_code && is_inside() && likeness::is_native_code(&path) {
            true if file.was_executed => programs.extend([path.display().to_string()]),
            true => programs.extend(file.readers.iter().cloned()),
            false => {}
        }
    }
    programs
}

/// Whether the executed program `file` took the place of the side's `own`.
fn stands_in_for(side: &SideEvidence, file: &FileUse, own: &Path) -> bool {
    let own_path = side.folder.join(own);
    if FileStamp::of(&own_path).is_none_or(|it| it.kind != PathKind::Executable) {
        return false;
    }
    if matches!(side.phase, SidePhase::Build) {
        // A tool that ran before the side's own was made is needed to make it.
        let is_bootstrap =
            use_of(side, own).is_some_and(|it| it.was_written && it.order > file.order);
        if is_bootstrap || is_packaged(&file.path) {
            return false;
        }
    }
    if likeness::have_the_same_bytes(&file.path, &own_path) && !likeness::is_native_code(&own_path)
    {
        return false;
    }
    let is_all_that_ran = matches!(side.phase, SidePhase::Run)
        && !is_packaged(&file.path)
        && likeness::is_native_code(&own_path)
        && side.programs_with_own_code().is_empty();
    is_all_that_ran || likeness::is_a_revision_of(&file.path, &own_path)
}

pub fn was_linked(file: &FileUse) -> bool {
    let linker = regex!(r"(/|-)(ld|ld\.\w+|lld|mold|nvlink)(-[\d.]+)?$");
    file.readers.iter().any(|it| linker.is_match(it))
}

/// Returns the side's library in whose place a linker took `file`.
fn unlinked_library<'o>(
    side: &SideEvidence,
    file: &FileUse,
    namesakes: &'o [PathBuf],
) -> Option<&'o PathBuf> {
    // A linker loads libraries for its own sake too, but by names that end in a version.
    let was_asked_for = file
        .spelling()
        .extension()
        .is_some_and(|it| it == "so" || it == "a");
    let has_linked_own = namesakes
        .iter()
        .any(|own| use_of(side, own).is_some_and(was_linked));
    (namesakes.first()).filter(|_| was_asked_for && was_linked(file) && !has_linked_own)
}

/// Returns the side's libraries in whose place a launch may have loaded `file`.
fn unloaded_libraries<'o>(
    side: &SideEvidence,
    file: &FileUse,
    namesakes: &'o [PathBuf],
) -> Vec<&'o PathBuf> {
    let has_the_name = |own: &PathBuf| own.file_name() == file.spelling().file_name();
    let is_any_exact = namesakes.iter().any(has_the_name);
    let is_shared = |own: &PathBuf| own.extension().is_none_or(|it| it != "a");
    let own_code = side.programs_with_own_code();
    let is_replaced = |own: &&PathBuf| {
        // A tool loaded it, while the side's code ran in other programs or beside it.
        let is_for_a_tool = |reader: &String| {
            !own_code.contains(reader)
                || use_of(side, own).is_some_and(|it| it.readers.contains(reader))
        };
        (if is_any_exact {
            has_the_name(own)
        } else {
            is_shared(own)
        }) && (own_code.is_empty() || !file.readers.iter().all(is_for_a_tool))
            && (!is_packaged(&file.path)
                || likeness::is_a_revision_of(&file.path, &side.folder.join(own)))
    };
    namesakes.iter().filter(is_replaced).collect()
}
