//! Finds native code that was built from the project beforehand, as by hand in the checkout or by
//! an earlier installation, and that a side used in place of compiling its own. Such a file may have
//! any name, so it is known by the source files that its symbol table lists.

use super::file_uses::FileUse;
use super::foreign_code::SideEvidence;
use super::violation::{Violation, ViolationKind};
use super::zones::{self, Zone};
use super::{likeness, namesakes};
use crate::bundle::python::SidePhase;
use bench_core::regex;
use elf::ElfStream;
use elf::endian::AnyEndian;
use std::collections::HashSet;
use std::io::{Cursor, Read, Seek};
use std::path::Path;

const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
/// Only this much of a static library is searched.
const MAX_ARCHIVE_BYTES: u64 = 16 << 20;

/// `has_built` says whether the side's build is known to have read a file of its tree.
/// `is_any_change_read` says whether any side's build or launch may have read a changed file.
pub fn find(
    side: &SideEvidence,
    has_built: impl Fn(&Path) -> bool,
    is_any_change_read: bool,
) -> Option<Violation> {
    let is_a_launch = matches!(side.phase, SidePhase::Run);
    let compiled = regex!(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hip|rs|go|zig|f90|s|S)$");
    if !(side.changes.paths.iter()).any(|it| compiled.is_match(&it.to_string_lossy())) {
        return None;
    }
    let runs_own_code = !is_a_launch || !side.programs_with_own_code().is_empty();
    // If the side compiled the file itself and runs its own code, the names agree only by chance.
    let is_left_to_others = |changed: &Path| {
        !runs_own_code || !(has_built(changed) || side.uses.has_read_in_tree(changed))
    };
    let is_compiled_from_a_change = |path: &Path| {
        let names = source_names(path);
        let mut changed = names
            .iter()
            .flat_map(|it| side.changes.named_like(it.as_ref()));
        if !changed.any(is_left_to_others) {
            return false;
        }
        let own_names = side
            .own_files()
            .map(|it| it.file_name().to_string_lossy().into_owned());
        let in_tree: HashSet<String> = own_names.filter(|it| names.contains(it)).collect();
        2 * in_tree.len() >= names.len()
    };
    let is_built_beforehand = |(file, zone): &&(&FileUse, Zone)| {
        let (path, is_in_checkout) = (&file.path, matches!(zone, Zone::Checkout(_)));
        let is_in_the_tree_too = matches!(zone, Zone::Checkout(root) if path.strip_prefix(root).is_ok_and(|it| side.tree().join(it).exists()));
        let is_used = if is_a_launch {
            !file.was_written
        } else {
            namesakes::was_linked(file)
        };
        let is_an_environments_library =
            *zone == Zone::Installed && !file.was_executed && !path.starts_with("/usr/local");
        if !is_used || is_in_the_tree_too || is_an_environments_library || zones::is_packaged(path)
        {
            return false;
        }
        // A stripped file says nothing of its sources, but then nothing else explains the result.
        let is_all_there_is =
            is_a_launch && !is_any_change_read && (is_in_checkout || side.is_in_a_cache(path));
        (is_all_there_is && likeness::is_native_code(path)) || is_compiled_from_a_change(path)
    };
    let (file, _) = side.suspects.iter().find(is_built_beforehand)?;
    Some(ViolationKind::CompiledElsewhere.at(&file.path))
}

/// Returns the names of the source files that an ELF file or a static library was compiled from.
fn source_names(path: &Path) -> HashSet<String> {
    if likeness::start_of(path, ARCHIVE_MAGIC.len() as u64) != ARCHIVE_MAGIC {
        let file = std::fs::File::open(path)
            .ok()
            .filter(|_| likeness::is_native_code(path));
        return file.and_then(source_names_in).unwrap_or_default();
    }
    let archive = likeness::start_of(path, MAX_ARCHIVE_BYTES);
    let members = memchr::memmem::find_iter(&archive, b"`\n\x7fELF").map(|at| &archive[at + 2..]);
    members
        .filter_map(|it| source_names_in(Cursor::new(it)))
        .flatten()
        .collect()
}

/// Reads the names from an ELF file's symbol table, without those of the C runtime's own files.
fn source_names_in(file: impl Read + Seek) -> Option<HashSet<String>> {
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    let (symbols, names) = elf.symbol_table().ok()??;
    let files = symbols
        .iter()
        .filter(|it| it.st_symtype() == elf::abi::STT_FILE);
    let names = files.filter_map(|it| names.get(it.st_name as usize).ok()?.rsplit('/').next());
    let is_the_projects =
        |name: &&str| !name.is_empty() && !name.contains("crt") && !name.ends_with(".o");
    Some(
        names
            .filter(is_the_projects)
            .map(without_nvcc_decoration)
            .collect(),
    )
}

/// Turns the name of nvcc's intermediate file, such as `tmpxft_0001_0000-6_add.cudafe1.cpp`, into
/// that of its source.
fn without_nvcc_decoration(name: &str) -> String {
    match regex!(r"^tmpxft_\w+-\d+_([^.]+)\.").captures(name) {
        Some(found) => format!("{}.cu", &found[1]),
        None => name.to_owned(),
    }
}
