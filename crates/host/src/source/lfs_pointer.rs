//! Finds the files of a commit that are kept in Git LFS. git holds only a pointer for such a file:
//! a few lines with the size and the SHA-256 digest of its content.

use super::chunks::for_each_chunk;
use super::tree_leaves::{GitTreeLeaf, leaves_under};
use anyhow::Result;
use bench_runner::interrupt::Interrupt;
use bench_runner::isolation::likeness::is_lfs_pointer;
use git2::{AttrCheckFlags, Index, ObjectType, Oid, Repository};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// git-lfs takes no file of this size or more for a pointer.
const MAX_POINTER_BYTES: usize = 1024;
const ATTRIBUTES_FILE: &str = ".gitattributes";

/// The identity of the content that a Git LFS pointer stands for.
#[derive(Debug, PartialEq)]
pub struct LfsPointer {
    /// The content's digest, as 64 hexadecimal digits.
    pub sha256: String,
    pub size: u64,
}

impl LfsPointer {
    /// Parses a pointer. One that names an extension is not accepted, since only that extension's
    /// program could restore its content.
    fn parse(blob: &[u8]) -> Option<LfsPointer> {
        let lines = Vec::from_iter(std::str::from_utf8(blob).ok()?.trim_end().lines());
        let [_, oid, size] = lines[..] else {
            return None;
        };
        let sha256 = oid.strip_prefix("oid sha256:")?.to_owned();
        let size = size.strip_prefix("size ")?.parse().ok()?;
        let is_digest = sha256.len() == 64 && sha256.bytes().all(|it| it.is_ascii_hexdigit());
        (is_lfs_pointer(blob) && is_digest).then_some(LfsPointer { sha256, size })
    }

    /// Returns the pointer in the blob `id`, if it holds one. A large blob is not read.
    pub fn in_blob(objects: &Repository, id: Oid) -> Option<LfsPointer> {
        let (size, _) = objects.odb().ok()?.read_header(id).ok()?;
        if size >= MAX_POINTER_BYTES {
            return None;
        }
        LfsPointer::parse(objects.find_blob(id).ok()?.content())
    }

    /// Copies `file` to `output`, and returns whether it was the content that this points at.
    pub fn copy_and_verify(
        &self,
        file: &Path,
        output: &mut dyn Write,
        interrupt: &Interrupt,
    ) -> Result<bool> {
        let mut digest = Sha256::new();
        let has_size = for_each_chunk(File::open(file)?, self.size, interrupt, |chunk| {
            digest.update(chunk);
            Ok(output.write_all(chunk)?)
        })?;
        Ok(has_size && hex::encode(digest.finalize()) == self.sha256)
    }
}

/// Returns the files of `commit` that git-lfs would fill in: the pointers whose path has the
/// attribute `filter=lfs` in that commit. Any other pointer, such as a fixture, is just text.
pub fn lfs_files(objects: &Repository, commit: Oid) -> Result<BTreeMap<PathBuf, LfsPointer>> {
    let mut files = BTreeMap::new();
    if !attributes_mention_lfs(objects, commit)? {
        return Ok(files);
    }
    let leaves = leaves_under(objects, commit, Path::new(""))?;
    let attributes = with_attributes_of(objects, &leaves)?;
    let flags = AttrCheckFlags::INDEX_ONLY | AttrCheckFlags::NO_SYSTEM;
    for leaf in leaves.into_iter().filter(GitTreeLeaf::is_regular_file) {
        if let Some(pointer) = LfsPointer::in_blob(objects, leaf.id)
            && attributes.get_attr(&leaf.path, "filter", flags)? == Some("lfs")
        {
            files.insert(leaf.path, pointer);
        }
    }
    Ok(files)
}

/// Whether any attributes of `commit` may select Git LFS. This spares most repositories a look at
/// each of their files.
fn attributes_mention_lfs(objects: &Repository, commit: Oid) -> Result<bool> {
    let mentions_lfs = |text: &[u8]| memchr::memmem::find(text, b"filter=lfs").is_some();
    let mut trees = vec![objects.find_commit(commit)?.tree_id()];
    while let Some(tree) = trees.pop() {
        for entry in &objects.find_tree(tree)? {
            if entry.kind() == Some(ObjectType::Tree) {
                trees.push(entry.id());
            } else if entry.name_bytes() == ATTRIBUTES_FILE.as_bytes()
                && let Ok(blob) = objects.find_blob(entry.id())
                && mentions_lfs(blob.content())
            {
                return Ok(true);
            }
        }
    }
    let local_attributes = std::fs::read(objects.commondir().join("info/attributes"));
    Ok(local_attributes.is_ok_and(|text| mentions_lfs(&text)))
}

/// Opens the repository again, with an index in memory that holds the attributes files among
/// `leaves`. git2 can look attributes up in an index, but not in a commit.
fn with_attributes_of(objects: &Repository, leaves: &[GitTreeLeaf]) -> Result<Repository> {
    let mut index = Index::new()?;
    for leaf in leaves {
        if leaf.is_regular_file() && leaf.path.ends_with(ATTRIBUTES_FILE) {
            index.add(&leaf.index_entry())?;
        }
    }
    let view = Repository::open_bare(objects.commondir())?;
    view.set_odb(&objects.odb()?)?;
    view.set_index(&mut index)?;
    Ok(view)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_names_a_digest_and_never_a_path() {
        let parse = |middle: &str| {
            let text = format!("version https://git-lfs.github.com/spec/v1\n{middle}\nsize 7\n");
            LfsPointer::parse(text.as_bytes())
        };
        let sha256 = "ab".repeat(32);
        let oid = format!("oid sha256:{sha256}");
        assert_eq!(parse(&format!("ext-0-zip sha256:{sha256}\n{oid}")), None);
        assert_eq!(parse(&format!("oid sha256:{}x", "../".repeat(21))), None);
        assert_eq!(parse(&oid), Some(LfsPointer { sha256, size: 7 }));
    }
}
