//! Writes a minimal `.git` folder into an exported tree, for builds that ask git for their version.
//! It holds the commit's files, its ancestors' commit objects and their tags. It has no remotes, no
//! user settings and no other branches. It shares no file with the user's repository, so a build
//! cannot change that through it.

use anyhow::{Context, Result};
use git2::{IndexEntryFlag, ObjectType, Oid, Repository};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The repository's settings. Its many loose objects must not make git start a collection, and
/// looking for renames would need the parents' files.
const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n[gc]\n\tauto = 0\n[diff]\n\trenames = false\n";
/// Overrides the tree's own attributes. The files were written without any conversion, so git must
/// compare them without any.
const ATTRIBUTES: &str = "* -text -filter -ident !working-tree-encoding\n";

/// Maps each tag's full ref name to the id of the object that it points at.
pub type TagTargets = BTreeMap<String, Oid>;

/// The part of a repository that `git describe` needs for one commit: its ancestors and their tags.
#[derive(Debug)]
pub struct GitDescribeHistory {
    head: Oid,
    commits: BTreeSet<Oid>,
    /// The commits whose parents are missing because the clone is shallow.
    shallow_boundary: BTreeSet<Oid>,
    tags: TagTargets,
}

pub fn tags_of(repository: &Repository) -> TagTargets {
    let references = repository
        .references_glob("refs/tags/*")
        .into_iter()
        .flatten();
    references
        .flatten()
        .filter_map(|tag| Some((tag.name().ok()?.to_owned(), tag.target()?)))
        .collect()
}

/// Returns the folder for the objects of the `.git` in `tree`.
pub fn object_folder(tree: &Path) -> PathBuf {
    tree.join(".git/objects")
}

impl GitDescribeHistory {
    /// Collects the ancestors of `head`, and keeps only those of `tags` that point at one of them.
    pub fn of(objects: &Repository, head: Oid, mut tags: TagTargets) -> Result<GitDescribeHistory> {
        let database = objects.odb()?;
        let (mut commits, mut shallow_boundary) = (BTreeSet::from([head]), BTreeSet::new());
        let mut pending = vec![head];
        while let Some(id) = pending.pop() {
            let commit = objects.find_commit(id)?;
            // The raw header still lists the parents that a shallow clone hides.
            let header_lines = commit.raw_header_bytes().split(|byte| *byte == b'\n');
            let parents_in_header = header_lines
                .filter(|line| line.starts_with(b"parent "))
                .count();
            let parents_present = commit
                .parent_ids()
                .filter(|parent| database.exists(*parent))
                .count();
            if parents_present < parents_in_header {
                shallow_boundary.insert(id);
            } else {
                pending.extend(commit.parent_ids().filter(|parent| commits.insert(*parent)));
            }
        }
        tags.retain(|_, target| {
            let tagged = objects
                .find_object(*target, None)
                .and_then(|it| it.peel_to_commit());
            tagged.is_ok_and(|commit| commits.contains(&commit.id()))
        });
        Ok(GitDescribeHistory {
            head,
            commits,
            shallow_boundary,
            tags,
        })
    }

    /// Returns a string that changes whenever the output of `git describe` for this commit might.
    pub fn version_fingerprint(&self) -> String {
        format!("{:?} {:?}", self.tags, self.shallow_boundary)
    }

    /// Writes this history into the `.git` folder of `tree`, where the export has already put the
    /// blobs. git will take the files `assumed_unchanged` for clean without reading them. The same
    /// history always gives the same bytes, which keeps Docker's cache valid.
    pub fn write(
        &self,
        objects: &Repository,
        tree: &Path,
        assumed_unchanged: &[PathBuf],
    ) -> Result<()> {
        let git_folder = tree.join(".git");
        std::fs::create_dir_all(git_folder.join("objects/pack"))?;
        std::fs::create_dir(git_folder.join("refs"))?;
        let mut pack = objects.packbuilder()?;
        let head = objects.find_commit(self.head)?;
        let root = head.tree()?;
        // `git show` compares with the parents' trees even if it prints no diff, as for versioneer.
        let mut folders = Vec::from_iter(head.parents().map(|it| (it.tree_id(), true)));
        folders.push((root.id(), false));
        let mut seen = BTreeSet::new();
        while let Some((id, is_a_parents)) = folders.pop() {
            let folder = match objects.find_tree(id) {
                _ if !seen.insert(id) => continue,
                // A partial clone may lack those trees.
                Err(_) if is_a_parents => continue,
                found => found?,
            };
            pack.insert_object(id, None)?;
            let inner = folder
                .iter()
                .filter(|it| it.kind() == Some(ObjectType::Tree));
            folders.extend(inner.map(|it| (it.id(), is_a_parents)));
        }
        for commit in &self.commits {
            pack.insert_object(*commit, None)?;
        }
        let mut packed_refs = String::new();
        for (name, target) in &self.tags {
            packed_refs += &format!("{target} {name}\n");
            let mut next = *target;
            while let Ok(tag) = objects.find_tag(next) {
                pack.insert_object(next, None)?;
                next = tag.target_id();
            }
        }
        pack.write(&git_folder.join("objects/pack"), 0o644)?;
        std::fs::write(git_folder.join("packed-refs"), packed_refs)?;
        std::fs::write(git_folder.join("HEAD"), format!("{}\n", self.head))?;
        std::fs::write(git_folder.join("config"), CONFIG)?;
        std::fs::create_dir(git_folder.join("info"))?;
        std::fs::write(git_folder.join("info/attributes"), ATTRIBUTES)?;
        if !self.shallow_boundary.is_empty() {
            let lines: String = self
                .shallow_boundary
                .iter()
                .map(|id| format!("{id}\n"))
                .collect();
            std::fs::write(git_folder.join("shallow"), lines)?;
        }
        let mut index = git2::Index::open(&git_folder.join("index"))?;
        index.read_tree(&root)?;
        for path in assumed_unchanged {
            let mut entry = index.get_path(path, 0).context("the index lacks a file")?;
            entry.flags |= IndexEntryFlag::VALID.bits();
            index.add(&entry)?;
        }
        Ok(index.write()?)
    }
}

/// Records the files' timestamps in the git index of `tree`. Without them, `git diff-index` reports
/// the tree as dirty. The files that are assumed to be unchanged are not read.
pub fn refresh_index(tree: &Path) -> Result<()> {
    let mut options = git2::StatusOptions::new();
    options
        .include_untracked(false)
        .exclude_submodules(true)
        .update_index(true);
    Repository::open(tree)?.statuses(Some(&mut options))?;
    Ok(())
}
