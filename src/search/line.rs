//! Commits in a row, each a child of the one before, and which of them work.

use crate::model::Commit;
use std::collections::BTreeSet;

/// So many builds are spent on finding one that works inside a run of broken commits.
const MOST_INNER_FAILURES: usize = 8;

pub struct Line {
    pub commits: Vec<Commit>,
    pub working: BTreeSet<usize>,
    pub broken: BTreeSet<usize>,
}

impl Line {
    pub fn new(commits: Vec<Commit>) -> Line {
        Line {
            commits,
            working: BTreeSet::new(),
            broken: BTreeSet::new(),
        }
    }

    pub fn last(&self) -> usize {
        self.commits.len() - 1
    }

    pub fn may_work(&self, position: usize) -> bool {
        position <= self.last() && !self.broken.contains(&position)
    }

    pub fn changed_timers(&self, from: usize, to: usize) -> Vec<String> {
        let changed = self.commits[from + 1..=to].iter();
        let files = BTreeSet::from_iter(changed.flat_map(|it| &it.changed_timers));
        files.into_iter().cloned().collect()
    }

    /// The commit to try next, strictly between the two. Broken commits come alone or in runs: one
    /// is stepped round, and a run has its edges found by halving before its inside is tried.
    pub fn between(&self, from: usize, to: usize) -> Option<usize> {
        let broken = Vec::from_iter(self.broken.range(from..to).copied());
        if let [only] = broken[..]
            && only == from.midpoint(to)
        {
            return [only + 1, only - 1]
                .into_iter()
                .find(|it| from < *it && *it < to);
        }
        let bounds = [&[from][..], &broken, &[to]].concat();
        let runs = bounds.windows(2).filter(|run| run[1] - run[0] > 1);
        let is_at_an_edge = |run: &&[usize]| run[0] == from || run[1] == to;
        let for_the_edges = 2 * (to - from).ilog2() as usize;
        let may_go_inside = broken.len() < for_the_edges + MOST_INNER_FAILURES;
        runs.filter(|run| may_go_inside || is_at_an_edge(run))
            .max_by_key(|run| (is_at_an_edge(run), run[1] - run[0]))
            .map(|run| run[0].midpoint(run[1]))
    }

    /// The two, and the commit on either side of them.
    pub fn with_neighbours(&self, from: usize, to: usize) -> BTreeSet<usize> {
        let all = [from.saturating_sub(1), from, to, to + 1];
        all.into_iter().filter(|it| self.may_work(*it)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left of `0..=last`, and how many were tried, where the step is at `step`.
    fn narrowed(
        last: usize,
        step: usize,
        is_broken: impl Fn(usize) -> bool,
    ) -> ([usize; 2], usize) {
        let mut line = Line::new(vec![Commit::default(); last + 1]);
        let (mut from, mut to, mut tried) = (0, last, 0);
        while let Some(next) = line.between(from, to) {
            tried += 1;
            match next {
                _ if is_broken(next) => assert!(line.broken.insert(next)),
                _ if next < step => from = next,
                _ => to = next,
            }
        }
        ([from, to], tried)
    }

    #[test]
    fn any_run_of_broken_commits_is_bounded_exactly() {
        for first in 1..20 {
            for last in first..20 {
                for step in 1..=20 {
                    let (left, _) = narrowed(20, step, |it| (first..=last).contains(&it));
                    let is_hidden = (first..=last + 1).contains(&step);
                    let expected = if is_hidden {
                        [first - 1, last + 1]
                    } else {
                        [step - 1, step]
                    };
                    assert_eq!(left, expected, "{first} to {last} are broken");
                }
            }
        }
    }

    #[test]
    fn a_long_run_is_not_built_commit_by_commit() {
        let (left, tried) = narrowed(1000, 500, |it| (100..900).contains(&it));
        assert_eq!(left, [99, 900]);
        assert!(tried <= 40, "{tried}");
    }
}
