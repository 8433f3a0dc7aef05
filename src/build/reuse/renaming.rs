//! Moves what was compiled in one entry of the store to another. Their names are equally long.

use crate::bundle::relocation;
use memchr::memmem;
use regex::bytes::Regex;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What stands around an entry's name in a path.
const BEFORE: &[u8] = b"builds/";
const AFTER: &[u8] = b"/side";

pub fn name_of(entry: &Path) -> &[u8] {
    entry.file_name().unwrap_or_default().as_bytes()
}

pub fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    for at in Vec::from_iter(memmem::find_iter(bytes, old)) {
        bytes[at..at + old.len()].copy_from_slice(new);
    }
}

pub struct Renaming {
    old: Vec<u8>,
    new: Vec<u8>,
    any_piece: Regex,
}

impl Renaming {
    pub fn between(old: &Path, new: &Path) -> Option<Renaming> {
        let (old, new) = (name_of(old).to_vec(), name_of(new).to_vec());
        let any_piece = relocation::any_piece_of(&old).ok()?;
        (old.len() == new.len()).then_some(Renaming {
            old,
            new,
            any_piece,
        })
    }

    /// `None` if some of the old name is left, as where an optimiser has split it.
    pub fn apply(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        replace(&mut bytes, &self.old, &self.new);
        (!self.any_piece.is_match(&bytes) && !self.has_an_end_left(&bytes)).then_some(bytes)
    }

    /// A copy is made of pieces that may overlap, so one of them may hold just an end of the name.
    fn has_an_end_left(&self, bytes: &[u8]) -> bool {
        let (first, last) = (&self.old[..1], &self.old[self.old.len() - 1..]);
        let (head, tail) = ([BEFORE, first].concat(), [last, AFTER].concat());
        memmem::find_iter(bytes, &head).any(|at| !bytes[at + BEFORE.len()..].starts_with(&self.new))
            || memmem::find_iter(bytes, &tail).any(|at| !bytes[..=at].ends_with(&self.new))
    }

    /// For C, which also has strings of wide characters.
    pub fn apply_to_an_object(&self, bytes: Vec<u8>) -> Option<Vec<u8>> {
        let bytes = self.apply(bytes)?;
        let narrowed = Vec::from_iter(bytes.iter().copied().filter(|byte| *byte != 0));
        (!self.any_piece.is_match(&narrowed)).then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_replaced_whole_or_the_file_is_refused() {
        let renaming =
            Renaming::between("/0123456789ab".as_ref(), "/cccccccccccc".as_ref()).unwrap();
        let apply = |text: &str| renaming.apply_to_an_object(text.into());
        assert_eq!(apply("/0123456789ab/x"), Some(b"/cccccccccccc/x".to_vec()));
        assert_eq!(apply("/0123456789__ab/x"), None);
        assert_eq!(apply("/0123456789ab/side ab/side/tree"), None);
        assert_eq!(apply("builds/01 builds/0123456789ab"), None);
        assert_eq!(apply(&"0123456789ab".replace("", "\0\0\0")), None);
    }
}
