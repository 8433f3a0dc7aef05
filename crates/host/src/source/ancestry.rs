//! Lists the chain of commits between two revisions, in which each is a child of the one before. A
//! bisection or a history searches along such a chain. Each commit gets a name that git accepts,
//! such as `main~3`.

use super::repository::GitSource;
use anyhow::Result;
use bench_core::model::Commit;
use bench_core::{refuse, text};
use git2::{Oid, Repository};
use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

const MAX_COMMITS: usize = 1_000_000;

/// A commit's id, and a revision name for it such as `main~3`.
type NamedCommitId = (Oid, String);

impl GitSource {
    /// Returns the commits from `old` to `new` inclusive, oldest first. The chain follows first
    /// parents, and takes another parent only where the first does not lead to `old`.
    pub fn commit_chain(
        &self,
        old: &Commit,
        new: &Commit,
        timer_files: &[String],
    ) -> Result<Vec<Commit>> {
        let objects = self.all_objects()?;
        let (start, end) = (old.id.parse()?, new.id.parse()?);
        let after_start = descendants(&objects, start, end)?;
        if !after_start.contains(&end) {
            return Err(self.not_an_ancestor_error(&objects, old, new)?);
        }
        let leads_to_start = |it: &Oid| *it == start || after_start.contains(it);
        let mut chain = walk_back_from((end, new.name.clone()), |id| {
            let parents = Vec::from_iter(objects.find_commit(id)?.parent_ids());
            let next = parents
                .iter()
                .position(leads_to_start)
                .filter(|_| id != start);
            Ok(next.map(|index| (index, parents[index])))
        })?;
        chain[0].1.clone_from(&old.name);
        self.describe_commits(&objects, chain, timer_files)
    }

    /// Returns a name for the commit that `revision` stood at `then`, along its first parents. That is
    /// its first commit if all are later.
    pub fn first_parent_at(&mut self, revision: &str, then: SystemTime) -> Result<String> {
        let (end, objects) = (self.resolve(revision)?, self.all_objects()?);
        let seconds = then
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs() as i64;
        let chain = walk_back_from((end, revision.to_owned()), |id| {
            let commit = objects.find_commit(id)?;
            let parent = commit.parent_ids().next().map(|it| (0, it));
            Ok(parent.filter(|_| commit.time().seconds() >= seconds))
        })?;
        if chain.len() == 1 {
            refuse!("`{revision}` has not changed since then; give --since an earlier time");
        }
        Ok(format!("{:.12}", chain[0].0))
    }

    /// Returns the commits of the branch that `merge` merged into `parent`, oldest first. The chain
    /// starts with the last commit that the branch shares with `parent`.
    pub fn merged_branch(
        &self,
        parent: &Commit,
        merge: &Commit,
        timer_files: &[String],
    ) -> Result<Vec<Commit>> {
        let objects = self.all_objects()?;
        let parent_id = parent.id.parse()?;
        let merge_commit = objects.find_commit(merge.id.parse()?)?;
        let Some((tip_index, tip)) = merge_commit
            .parent_ids()
            .enumerate()
            .find(|(_, id)| *id != parent_id)
        else {
            return Ok(Vec::new());
        };
        let branch_commits: HashSet<Oid> = commits_between(&objects, parent_id, tip)?
            .into_iter()
            .collect();
        let chain = walk_back_from((tip, format!("{}^{}", merge.name, tip_index + 1)), |id| {
            let first_parent = objects.find_commit(id)?.parent_ids().next();
            Ok(first_parent
                .filter(|_| branch_commits.contains(&id))
                .map(|first_parent| (0, first_parent)))
        })?;
        self.describe_commits(&objects, chain, timer_files)
    }

    fn describe_commits(
        &self,
        objects: &Repository,
        chain: Vec<NamedCommitId>,
        timer_files: &[String],
    ) -> Result<Vec<Commit>> {
        let mut previous = chain[0].0;
        let describe = |(id, name): NamedCommitId| {
            let commit = objects.find_commit(id)?;
            let subject = text::decode(commit.summary_bytes().unwrap_or_default());
            let before = std::mem::replace(&mut previous, id);
            Ok(Commit {
                id: id.to_string(),
                name,
                subject: text::sanitise_line(&subject),
                is_merge: commit.parent_count() > 1,
                changed_timers: self.timers_changed_by(objects, before, id, timer_files)?,
                packages: None,
            })
        };
        chain.into_iter().map(describe).collect()
    }

    /// Returns the timer files (those that match `patterns`) that changed between two commits. Most
    /// commits change none, and a diff shows that without listing every file.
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
        let globs = super::repository::compile_globs(patterns)?;
        let [old, new] = [before, after].map(|id| objects.find_commit(id)?.tree());
        let difference = objects.diff_tree_to_tree(Some(&old?), Some(&new?), None)?;
        let mut paths = difference.deltas().filter_map(|it| it.new_file().path());
        if !paths.any(|path| globs.is_match(path)) {
            return Ok(Vec::new());
        }
        self.changed_file_names(before, after, patterns)
    }

    /// Builds the error that explains why no chain of commits leads from `old` to `new`.
    fn not_an_ancestor_error(
        &self,
        objects: &Repository,
        old: &Commit,
        new: &Commit,
    ) -> Result<anyhow::Error> {
        let (start, end): (Oid, Oid) = (old.id.parse()?, new.id.parse()?);
        let (old, new) = (&old.name, &new.name);
        Ok(match objects.merge_base(start, end) {
            _ if start == end => {
                bench_core::refusal!(
                    "`{old}` and `{new}` are the same commit; give an older one first"
                )
            }
            Ok(base) if base == end => {
                bench_core::refusal!("`{old}` is newer than `{new}`; give the older one first")
            }
            Ok(base) => bench_core::refusal!(
                "`{new}` does not descend from `{old}`; start from their merge base, {base:.12}"
            ),
            Err(_) => bench_core::refusal!(
                "no commits lead from `{old}` to `{new}`; in a shallow clone, run `git fetch --unshallow`"
            ),
        })
    }
}

/// Returns the commits that are reachable from `end` but not from `start`, parents first.
fn commits_between(objects: &Repository, start: Oid, end: Oid) -> Result<Vec<Oid>> {
    let mut walk = objects.revwalk()?;
    walk.set_sorting(git2::Sort::TOPOLOGICAL | git2::Sort::REVERSE)?;
    walk.push(end)?;
    walk.hide(start)?;
    let commits: Vec<Oid> = walk.take(MAX_COMMITS + 1).collect::<Result<_, _>>()?;
    if commits.len() > MAX_COMMITS {
        refuse!("the limit is {MAX_COMMITS} commits between the two; choose closer ones");
    }
    Ok(commits)
}

/// Returns the descendants of `start` that are reachable from `end`.
fn descendants(objects: &Repository, start: Oid, end: Oid) -> Result<HashSet<Oid>> {
    let mut found = HashSet::new();
    for id in commits_between(objects, start, end)? {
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

/// Walks back from `end`, and returns the commits oldest first, each named relative to `end` or to
/// a merge. `choose_parent` returns the parent to follow and its index among the commit's parents,
/// or `None` to stop.
fn walk_back_from(
    end: NamedCommitId,
    choose_parent: impl Fn(Oid) -> Result<Option<(usize, Oid)>>,
) -> Result<Vec<NamedCommitId>> {
    let (mut id, mut anchor, mut steps) = (end.0, end.1.clone(), 0);
    let mut chain = vec![end];
    while let Some((index, next)) = choose_parent(id)? {
        steps += 1;
        if index > 0 {
            (anchor, steps) = (format!("{id:.12}^{}", index + 1), 0);
        }
        id = next;
        let name = if steps == 0 {
            anchor.clone()
        } else {
            format!("{anchor}~{steps}")
        };
        chain.push((id, name));
    }
    chain.reverse();
    Ok(chain)
}
