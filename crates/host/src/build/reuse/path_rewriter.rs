//! Rewrites the paths in compiler output, so that a file compiled in one entry of the build store
//! can be used in another. All entries' folder names have the same length, so the bytes can be
//! replaced in place, even in binaries.

use bench_runner::bundle::relocation;
use memchr::memmem;
use regex::bytes::Regex;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The text that precedes a store entry's folder name in a build path.
const BEFORE_ENTRY_NAME: &[u8] = b"builds/";
/// The text that follows a store entry's folder name in a build path.
const AFTER_ENTRY_NAME: &[u8] = b"/side";

pub fn entry_name(entry: &Path) -> &[u8] {
    entry.file_name().unwrap_or_default().as_bytes()
}

/// Overwrites each occurrence of `old` with `new`, which must have the same length.
pub fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    for at in Vec::from_iter(memmem::find_iter(bytes, old)) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
}

/// Replaces one store entry's folder name with another's in compiled files, and detects when that
/// cannot be done completely.
pub struct StorePathRewriter {
    old_entry_name: Vec<u8>,
    new_entry_name: Vec<u8>,
    /// Matches any fragment of the old name that is long enough to identify it.
    old_name_fragment: Regex,
}

impl StorePathRewriter {
    pub fn between(old: &Path, new: &Path) -> Option<StorePathRewriter> {
        let (old_entry_name, new_entry_name) = (entry_name(old).to_vec(), entry_name(new).to_vec());
        let old_name_fragment = relocation::fragment_regex(&old_entry_name).ok()?;
        (old_entry_name.len() == new_entry_name.len()).then_some(StorePathRewriter {
            old_entry_name,
            new_entry_name,
            old_name_fragment,
        })
    }

    /// Replaces the old entry's name with the new one. Returns `None` if part of the old name
    /// remains, as when an optimiser has split the string.
    pub fn apply(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        replace(&mut bytes, &self.old_entry_name, &self.new_entry_name);
        (!self.old_name_fragment.is_match(&bytes) && !self.has_leftover_end(&bytes))
            .then_some(bytes)
    }

    /// Whether the first or last bytes of the old name remain next to the rest of a build path. An
    /// optimiser copies a string in chunks that may overlap, so one chunk may hold just an end of
    /// the name.
    fn has_leftover_end(&self, bytes: &[u8]) -> bool {
        let (first, last) = (
            &self.old_entry_name[..1],
            &self.old_entry_name[self.old_entry_name.len() - 1..],
        );
        let (head, tail) = (
            [BEFORE_ENTRY_NAME, first].concat(),
            [last, AFTER_ENTRY_NAME].concat(),
        );
        memmem::find_iter(bytes, &head)
            .any(|at| !bytes[at + BEFORE_ENTRY_NAME.len()..].starts_with(&self.new_entry_name))
            || memmem::find_iter(bytes, &tail)
                .any(|at| !bytes[..=at].ends_with(&self.new_entry_name))
    }

    /// Replaces the old entry's name with the new one in a C or C++ object file. Returns `None` if
    /// part of the old name remains, even in a string of wide characters.
    pub fn apply_to_an_object(&self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let bytes = self.apply(bytes)?;
        let without_zero_bytes = Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != 0));
        (!self.old_name_fragment.is_match(&without_zero_bytes)).then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_replaced_whole_or_the_file_is_refused() {
        let rewriter =
            StorePathRewriter::between("/0123456789ab".as_ref(), "/cccccccccccc".as_ref()).unwrap();
        let apply = |text: &str| rewriter.apply_to_an_object(text.into());
        assert_eq!(apply("/0123456789ab/x"), Some(b"/cccccccccccc/x".to_vec()));
        assert_eq!(apply("/0123456789__ab/x"), None);
        assert_eq!(apply("/0123456789ab/side ab/side/tree"), None);
        assert_eq!(apply("builds/01 builds/0123456789ab"), None);
        assert_eq!(apply(&"0123456789ab".replace("", "\0\0\0")), None);
    }
}
