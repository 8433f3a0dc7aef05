//! A `.git` for a build that asks for its version. It holds the commit's files, its ancestors'
//! headers and their tags: no remote, no setting, and no other branch.

use anyhow::Result;
use git2::{Oid, Repository};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each tag's ref, with what it points at.
pub type Tags = BTreeMap<String, Oid>;

#[derive(Debug)]
pub struct History {
    head: Oid,
    commits: BTreeSet<Oid>,
    /// Where a shallow clone ends.
    boundary: BTreeSet<Oid>,
    tags: Tags,
}

pub fn tags_of(repository: &Repository) -> Tags {
    let references = repository
        .references_glob("refs/tags/*")
        .into_iter()
        .flatten();
    references
        .flatten()
        .filter_map(|tag| Some((tag.name().ok()?.to_owned(), tag.target()?)))
        .collect()
}

impl History {
    pub fn of(objects: &Repository, head: Oid, mut tags: Tags) -> Result<History> {
        let store = objects.odb()?;
        let (mut commits, mut boundary) = (BTreeSet::from([head]), BTreeSet::new());
        let mut pending = vec![head];
        while let Some(id) = pending.pop() {
            let commit = objects.find_commit(id)?;
            // The header still names the parents that a shallow clone hides.
            let named = commit.raw_header_bytes().split(|byte| *byte == b'\n');
            let named = named.filter(|line| line.starts_with(b"parent ")).count();
            if commit
                .parent_ids()
                .filter(|parent| store.exists(*parent))
                .count()
                < named
            {
                boundary.insert(id);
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
        Ok(History {
            head,
            commits,
            boundary,
            tags,
        })
    }

    /// Changes whenever `git describe` might.
    pub fn version(&self) -> String {
        format!("{:?} {:?}", self.tags, self.boundary)
    }

    /// The same history always gives the same bytes, which keeps Docker's cache valid.
    pub fn write(&self, objects: &Repository, tree: &Path) -> Result<()> {
        let git = tree.join(".git");
        std::fs::create_dir_all(git.join("objects/pack"))?;
        std::fs::create_dir(git.join("refs"))?;
        let mut pack = objects.packbuilder()?;
        pack.insert_commit(self.head)?;
        for commit in &self.commits {
            pack.insert_object(*commit, None)?;
        }
        let mut refs = String::new();
        for (name, target) in &self.tags {
            refs += &format!("{target} {name}\n");
            let mut next = *target;
            while let Ok(tag) = objects.find_tag(next) {
                pack.insert_object(next, None)?;
                next = tag.target_id();
            }
        }
        pack.write(&git.join("objects/pack"), 0o644)?;
        std::fs::write(git.join("packed-refs"), refs)?;
        std::fs::write(git.join("HEAD"), format!("{}\n", self.head))?;
        std::fs::write(
            git.join("config"),
            "[core]\n\trepositoryformatversion = 0\n\tbare = false\n",
        )?;
        if !self.boundary.is_empty() {
            let lines: String = self.boundary.iter().map(|id| format!("{id}\n")).collect();
            std::fs::write(git.join("shallow"), lines)?;
        }
        let mut index = git2::Index::open(&git.join("index"))?;
        index.read_tree(&objects.find_commit(self.head)?.tree()?)?;
        Ok(index.write()?)
    }
}

/// Notes the files' times in the index, without which `git diff-index` calls the tree dirty.
pub fn refresh_index(tree: &Path) -> Result<()> {
    let mut options = git2::StatusOptions::new();
    options
        .include_untracked(false)
        .exclude_submodules(true)
        .update_index(true);
    Repository::open(tree)?.statuses(Some(&mut options))?;
    Ok(())
}
