//! The commits between two, each a child of the one before.

use super::repository::Source;
use crate::model::Commit;
use crate::{refuse, text};
use anyhow::Result;
use git2::{Oid, Repository};
use std::collections::HashSet;

const MOST_COMMITS: usize = 1_000_000;

/// A commit, and a name for it.
type Named = (Oid, String);

impl Source {
    /// Follows first parents, and another only where `old` lies that way alone.
    pub fn line(&self, old: &Commit, new: &Commit, timer_files: &[String]) -> Result<Vec<Commit>> {
        let objects = self.objects()?;
        let (start, end) = (old.id.parse()?, new.id.parse()?);
        let later = descendants(&objects, start, end)?;
        if !later.contains(&end) {
            return Err(self.unrelated(&objects, old, new)?);
        }
        let leads_there = |it: &Oid| *it == start || later.contains(it);
        let mut line = back_from((end, new.name.clone()), |id| {
            let parents = Vec::from_iter(objects.find_commit(id)?.parent_ids());
            let next = parents.iter().position(leads_there).filter(|_| id != start);
            Ok(next.map(|number| (number, parents[number])))
        })?;
        line[0].1.clone_from(&old.name);
        self.described(&objects, line, timer_files)
    }

    /// What `merge` adds to `parent`, from the last commit that the two share.
    pub fn branch(
        &self,
        parent: &Commit,
        merge: &Commit,
        timer_files: &[String],
    ) -> Result<Vec<Commit>> {
        let objects = self.objects()?;
        let (base, merged) = (parent.id.parse()?, objects.find_commit(merge.id.parse()?)?);
        let Some((number, tip)) = merged.parent_ids().enumerate().find(|(_, id)| *id != base)
        else {
            return Ok(Vec::new());
        };
        let added: HashSet<Oid> = between(&objects, base, tip)?.into_iter().collect();
        let line = back_from((tip, format!("{}^{}", merge.name, number + 1)), |id| {
            let first = objects.find_commit(id)?.parent_ids().next();
            Ok(first
                .filter(|_| added.contains(&id))
                .map(|first| (0, first)))
        })?;
        self.described(&objects, line, timer_files)
    }

    fn described(
        &self,
        objects: &Repository,
        line: Vec<Named>,
        timer_files: &[String],
    ) -> Result<Vec<Commit>> {
        let mut previous = line[0].0;
        let describe = |(id, name): Named| {
            let commit = objects.find_commit(id)?;
            let subject = text::decode(commit.summary_bytes().unwrap_or_default());
            let before = std::mem::replace(&mut previous, id);
            Ok(Commit {
                id: id.to_string(),
                name,
                subject: text::foreign(&subject),
                is_merge: commit.parent_count() > 1,
                changed_timers: self.timers_changed_by(objects, before, id, timer_files)?,
            })
        };
        line.into_iter().map(describe).collect()
    }

    /// Most commits touch none, which their difference shows without a look at every file.
    fn timers_changed_by(
        &self,
        objects: &Repository,
        before: Oid,
        after: Oid,
        patterns: &[String],
    ) -> Result<Vec<String>> {
        if patterns.is_empty() {
            return Ok(Vec::new());
        }
        let globs = super::repository::globs(patterns)?;
        let [old, new] = [before, after].map(|id| objects.find_commit(id)?.tree());
        let difference = objects.diff_tree_to_tree(Some(&old?), Some(&new?), None)?;
        let mut paths = difference.deltas().filter_map(|it| it.new_file().path());
        if !paths.any(|path| globs.is_match(path)) {
            return Ok(Vec::new());
        }
        self.changed_files(before, after, patterns)
    }

    fn unrelated(&self, objects: &Repository, old: &Commit, new: &Commit) -> Result<anyhow::Error> {
        let (start, end): (Oid, Oid) = (old.id.parse()?, new.id.parse()?);
        let (old, new) = (&old.name, &new.name);
        Ok(match objects.merge_base(start, end) {
            _ if start == end => {
                crate::refusal!("`{old}` and `{new}` are the same commit; give an older one first")
            }
            Ok(base) if base == end => {
                crate::refusal!("`{old}` is newer than `{new}`; give the older one first")
            }
            Ok(base) => crate::refusal!(
                "`{new}` does not descend from `{old}`; start from their merge base, {base:.12}"
            ),
            Err(_) => crate::refusal!(
                "no commits lead from `{old}` to `{new}`; in a shallow clone, run `git fetch --unshallow`"
            ),
        })
    }
}

/// Those that `end` has and `start` lacks, parents first.
fn between(objects: &Repository, start: Oid, end: Oid) -> Result<Vec<Oid>> {
    let mut walk = objects.revwalk()?;
    walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
    walk.push(end)?;
    walk.hide(start)?;
    let all: Vec<Oid> = walk.take(MOST_COMMITS + 1).collect::<Result<_, _>>()?;
    if all.len() > MOST_COMMITS {
        refuse!("the limit is {MOST_COMMITS} commits between the two; choose closer ones");
    }
    Ok(all)
}

/// Of `start`, up to `end`.
fn descendants(objects: &Repository, start: Oid, end: Oid) -> Result<HashSet<Oid>> {
    let mut found = HashSet::new();
    for id in between(objects, start, end)? {
        if objects
            .find_commit(id)?
            .parent_ids()
            .any(|it| it == start || found.contains(&it))
        {
            found.insert(id);
        }
    }
    Ok(found)
}

/// The oldest first. `parent` gives the one to follow, with its place among a commit's parents.
fn back_from(
    end: Named,
    parent: impl Fn(Oid) -> Result<Option<(usize, Oid)>>,
) -> Result<Vec<Named>> {
    let (mut id, mut anchor, mut steps) = (end.0, end.1.clone(), 0);
    let mut line = vec![end];
    while let Some((number, next)) = parent(id)? {
        steps += 1;
        if number > 0 {
            (anchor, steps) = (format!("{id:.12}^{}", number + 1), 0);
        }
        id = next;
        line.push((
            id,
            if steps == 0 {
                anchor.clone()
            } else {
                format!("{anchor}~{steps}")
            },
        ));
    }
    line.reverse();
    Ok(line)
}
