//! Compares files by their content, to tell a copy of the project's file from another that merely
//! has the same name. A copy may be of an older revision, so it need not be identical.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

/// The magic numbers that ELF and Mach-O files begin with.
const NATIVE_CODE_MAGIC: [[u8; 4]; 2] = [*b"\x7fELF", [0xcf, 0xfa, 0xed, 0xfe]];
/// Only this much of a file is read to judge its likeness.
const MAX_COMPARED_BYTES: u64 = 64 << 20;
/// A shorter run of printable bytes in a binary file is likely to be machine code.
const MIN_STRING_BYTES: usize = 10;
/// How the lines begin that unrelated source files have in common: comments, imports and guards.
const BOILERPLATE: [&str; 9] = [
    "//", "/*", "*", "# ", "#!", "#include", "#pragma", "#endif", "import ",
];

const DATA_EXTENSIONS: [&str; 12] = [
    "json", "jsonl", "csv", "tsv", "txt", "yaml", "yml", "toml", "xml", "dat", "log", "md",
];

pub fn is_native_code(path: &Path) -> bool {
    NATIVE_CODE_MAGIC
        .iter()
        .any(|magic| start_of(path, 4) == magic)
}

/// Whether a file that starts with `content` looks like a Git LFS pointer, even if it is not a valid
/// one.
pub fn is_lfs_pointer(content: &[u8]) -> bool {
    content.starts_with(b"version https://git-lfs.github.com/spec/")
}

/// Returns up to `limit` bytes from the start of a regular file, or none if it cannot be read.
pub fn start_of(path: &Path, limit: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    }
    bytes
}

/// Whether two regular files hold the same bytes.
pub fn have_the_same_bytes(one: &Path, other: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (one_metadata, other_metadata) = (one.metadata()?, other.metadata()?);
        if !one_metadata.is_file() || one_metadata.len() != other_metadata.len() {
            return Ok(false);
        }
        let (mut one, mut other) = (BufReader::new(File::open(one)?), File::open(other)?);
        let mut other_chunk = Vec::new();
        loop {
            let chunk = one.fill_buf()?;
            other_chunk.resize(chunk.len(), 0);
            other.read_exact(&mut other_chunk)?;
            if chunk.is_empty() || chunk != other_chunk {
                return Ok(chunk.is_empty());
            }
            one.consume(other_chunk.len());
        }
    };
    compare().unwrap_or(false)
}

/// Whether `copy` seems to be some revision of the side's file `own`. Text must share half of its
/// lines, whatever their numbers, and native code a third of its strings.
pub fn is_a_revision_of(copy: &Path, own: &Path) -> bool {
    // Files of data look alike whenever they have the same layout.
    if copy
        .extension()
        .is_some_and(|it| DATA_EXTENSIONS.iter().any(|data| it == *data))
    {
        return false;
    }
    let is_native = is_native_code(copy);
    let [copy, own] = [copy, own].map(|it| pieces(&start_of(it, MAX_COMPARED_BYTES), is_native));
    let common = copy.intersection(&own).count();
    // The side's native code may hold debug information that an installed copy has lost.
    let is_alike = match is_native {
        true => 3 * common >= copy.len(),
        false => 2 * common >= copy.len().max(own.len()),
    };
    common > 0 && is_alike
}

/// Returns the distinct lines or strings in `bytes`, without their digits.
fn pieces(bytes: &[u8], is_native: bool) -> HashSet<Vec<u8>> {
    let runs = bytes.split(|byte| !byte.is_ascii_graphic() && !b" \t".contains(byte));
    let is_telling = |run: &&[u8]| match is_native {
        true => run.len() >= MIN_STRING_BYTES && 2 * lower_case_count(run) > run.len(),
        false => {
            run.len() > 3
                && run.iter().any(u8::is_ascii_alphabetic)
                && !BOILERPLATE.iter().any(|it| run.starts_with(it.as_bytes()))
        }
    };
    let without_digits = |run: &[u8]| {
        run.iter()
            .copied()
            .filter(|it| !it.is_ascii_digit())
            .collect()
    };
    runs.map(<[u8]>::trim_ascii)
        .filter(is_telling)
        .map(without_digits)
        .collect()
}

fn lower_case_count(bytes: &[u8]) -> usize {
    bytes.iter().filter(|it| it.is_ascii_lowercase()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_revision(copy: &str, own: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let [copy, own] = [("copy", copy), ("own", own)].map(|(name, text)| {
            std::fs::write(folder.path().join(name), text).unwrap();
            folder.path().join(name)
        });
        is_a_revision_of(&copy, &own)
    }

    #[test]
    fn text_is_a_revision_by_its_own_lines_and_not_by_a_common_licence() {
        assert!(is_revision(
            "#define TILE 64\r\n",
            "#define TILE 128\nint more;\n"
        ));
        let licence =
            "// Licensed under the terms\n// that follow.\n#pragma once\n#include <vector>\n";
        assert!(!is_revision(
            &format!("{licence}int one;"),
            &format!("{licence}int two;")
        ));
        assert!(!is_revision("", ""));
    }

    #[test]
    fn a_system_tool_is_no_revision_of_another() {
        assert!(is_a_revision_of("/bin/sh".as_ref(), "/bin/sh".as_ref()));
        assert!(!is_a_revision_of("/bin/ls".as_ref(), "/bin/sh".as_ref()));
    }
}
