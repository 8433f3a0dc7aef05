//! Tracks the chain of commits that a search runs along, and which of them work. It picks the next
//! commit to try, so that a bisection can get past commits that do not build or run.

use bench_core::model::Commit;
use std::collections::BTreeSet;

/// The most failed commits to try while looking for a working one inside a series of broken ones.
const MAX_INNER_FAILURES: usize = 8;

/// The commits that a search runs along, each a child of the one before. A commit is identified by
/// its position in `commits`.
pub struct CommitChain {
    pub commits: Vec<Commit>,
    /// The positions of the commits that have been measured successfully.
    pub working: BTreeSet<usize>,
    /// The positions of the commits that did not build, did not run or lacked the metric.
    pub broken: BTreeSet<usize>,
}

impl CommitChain {
    pub fn new(commits: Vec<Commit>) -> CommitChain {
        CommitChain {
            commits,
            working: BTreeSet::new(),
            broken: BTreeSet::new(),
        }
    }

    pub fn last_position(&self) -> usize {
        self.commits.len() - 1
    }

    pub fn may_work(&self, position: usize) -> bool {
        position <= self.last_position() && !self.broken.contains(&position)
    }

    /// Returns the recipe's timer files that were changed after position `from`, up to and
    /// including `to`.
    pub fn changed_timers(&self, from: usize, to: usize) -> Vec<String> {
        let changed = self.commits[from + 1..=to].iter();
        let files = BTreeSet::from_iter(changed.flat_map(|it| &it.changed_timers));
        files.into_iter().cloned().collect()
    }

    /// Returns the position to try next, strictly between `from` and `to`, or `None` if none is
    /// worth trying. A single broken commit is replaced by a neighbour. For a series of broken
    /// commits, the edges are found by halving before its inside is tried.
    pub fn next_to_try(&self, from: usize, to: usize) -> Option<usize> {
        let broken = Vec::from_iter(self.broken.range(from..to).copied());
        if let [only] = broken[..]
            && only == from.midpoint(to)
        {
            return [only + 1, only - 1]
                .into_iter()
                .find(|it| from < *it && *it < to);
        }
        let bounds = [&[from][..], &broken, &[to]].concat();
        let untried = bounds.windows(2).filter(|range| range[1] - range[0] > 1);
        let is_at_an_edge = |range: &&[usize]| range[0] == from || range[1] == to;
        let tries_for_edges = 2 * (to - from).ilog2() as usize;
        let may_go_inside = broken.len() < tries_for_edges + MAX_INNER_FAILURES;
        untried
            .filter(|range| may_go_inside || is_at_an_edge(range))
            .max_by_key(|range| (is_at_an_edge(range), range[1] - range[0]))
            .map(|range| range[0].midpoint(range[1]))
    }

    /// Returns `from`, `to` and the position just outside each, without those that are known to be
    /// broken.
    pub fn with_neighbours(&self, from: usize, to: usize) -> BTreeSet<usize> {
        let all = [from.saturating_sub(1), from, to, to + 1];
        all.into_iter().filter(|it| self.may_work(*it)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bisects `0..=last` for a change at position `step`. Returns the range that remains, and how
    /// many commits were tried.
    fn bisect_for_step(
        last: usize,
        step: usize,
        is_broken: impl Fn(usize) -> bool,
    ) -> ([usize; 2], usize) {
        let mut chain = CommitChain::new(vec![Commit::default(); last + 1]);
        let (mut from, mut to, mut tried) = (0, last, 0);
        while let Some(next) = chain.next_to_try(from, to) {
            tried += 1;
            if is_broken(next) {
                assert!(chain.broken.insert(next));
            } else if next < step {
                from = next;
            } else {
                to = next;
            }
        }
        ([from, to], tried)
    }

    #[test]
    fn the_edges_of_any_series_of_broken_commits_are_found() {
        for first in 1..20 {
            for last in first..20 {
                for step in 1..=20 {
                    let (remaining, _) =
                        bisect_for_step(20, step, |it| (first..=last).contains(&it));
                    let is_hidden = (first..=last + 1).contains(&step);
                    let expected = if is_hidden {
                        [first - 1, last + 1]
                    } else {
                        [step - 1, step]
                    };
                    assert_eq!(remaining, expected, "{first} to {last} are broken");
                }
            }
        }
    }

    #[test]
    fn a_long_broken_series_is_not_built_commit_by_commit() {
        let (remaining, tried) = bisect_for_step(1000, 500, |it| (100..900).contains(&it));
        assert_eq!(remaining, [99, 900]);
        assert!(tried <= 40, "{tried}");
    }
}
