//! Collects what a search has measured along its chain of commits. Only surveys go in, which
//! measure several commits in shared rounds on fresh launches. The comparisons that only steered a
//! bisection are left out, so that they cannot bias the answer.

use super::chain::CommitChain;
use bench_core::analysis;
use bench_core::model::{Commit, CommitDelta, MeasuredCommit, Measurements, MetricId, SideId};
use std::collections::BTreeSet;

/// A gap whose own change is not clear must seem to hold this much of the whole, to be called likely.
const MIN_SHARE_OF_A_LIKELY_GAP: f64 = 0.8;

/// The changes in one metric that have been measured so far along a chain of commits.
pub struct ChangeMap {
    pub chain: CommitChain,
    /// The smallest change that matters, in percent.
    pub margin_pct: f64,
    /// Whether the chain's links are builds, whose speeds may differ at random.
    pub may_scatter: bool,
    /// The ranges between consecutive measured commits, in order. They cover the whole chain once
    /// its ends have been measured.
    pub gaps: Vec<MeasuredGap>,
    /// The positions to which a bisection in progress has narrowed a change, before fresh launches
    /// confirm it.
    pub unconfirmed_range: Option<[usize; 2]>,
    /// The measurements that the gaps were taken from, including those whose gaps were replaced.
    surveys: Vec<MultiCommitMeasurement>,
}

/// The range between two consecutive measured commits, and the change in the metric across it.
/// `from` and `to` are positions in the chain of commits.
#[derive(Debug, Clone)]
pub struct MeasuredGap {
    pub from: usize,
    pub to: usize,
    pub delta: CommitDelta,
    /// The measurement was stopped by the time limit, before it had reached its goal.
    pub ran_out_of_time: bool,
}

/// The result of measuring several commits in shared rounds, with each commit as one side.
pub struct MultiCommitMeasurement {
    /// Each side's position in the chain of commits, in ascending order.
    pub positions: Vec<usize>,
    pub measurements: Measurements,
    pub metric: MetricId,
}

impl MultiCommitMeasurement {
    /// Returns the change from the commit at position `from` to the one at `to`, or `None` unless
    /// this measurement included both.
    pub fn delta(&self, chain: &CommitChain, from: usize, to: usize) -> Option<CommitDelta> {
        let side = |position| self.positions.binary_search(&position).ok().map(SideId);
        let sides = [side(from)?, side(to)?];
        analysis::commit_delta(
            &self.measurements,
            sides,
            self.metric,
            chain.changed_timers(from, to),
        )
    }
}

impl ChangeMap {
    pub fn new(commits: Vec<Commit>, margin_pct: f64) -> ChangeMap {
        ChangeMap {
            chain: CommitChain::new(commits),
            margin_pct,
            may_scatter: true,
            gaps: Vec::new(),
            unconfirmed_range: None,
            surveys: Vec::new(),
        }
    }

    pub fn measured_positions(&self) -> BTreeSet<usize> {
        self.gaps
            .iter()
            .flat_map(|gap| [gap.from, gap.to])
            .collect()
    }

    /// Extends `positions` with both ends of each gap that they overlap, so that measuring them
    /// replaces whole gaps.
    pub fn with_gap_ends(&self, mut positions: BTreeSet<usize>) -> BTreeSet<usize> {
        if let (Some(&first), Some(&last)) = (positions.first(), positions.last()) {
            let overlapped = self
                .gaps
                .iter()
                .filter(|gap| gap.to > first && gap.from < last);
            positions.extend(overlapped.flat_map(|gap| [gap.from, gap.to]));
        }
        positions
    }

    /// Replaces the gaps that the measurement `survey` covers with its results. Nothing changes if
    /// it was interrupted before it finished one round of all its commits. If it ran out of time, a gap
    /// that was known more precisely before stays as it was.
    pub fn add_survey(&mut self, survey: MultiCommitMeasurement) {
        let gap = |pair: &[usize]| {
            let (from, to) = (pair[0], pair[1]);
            let new = MeasuredGap {
                from,
                to,
                delta: survey.delta(&self.chain, from, to)?,
                ran_out_of_time: survey.measurements.ran_out_of_time(),
            };
            let is_better = |old: &&MeasuredGap| {
                [old.from, old.to] == [from, to]
                    && new.ran_out_of_time
                    && new.delta.undecided_reason.is_none()
                    && old.delta.log_half_width() < new.delta.log_half_width()
            };
            Some(self.gaps.iter().find(is_better).cloned().unwrap_or(new))
        };
        let Some(new_gaps) = survey
            .positions
            .windows(2)
            .map(gap)
            .collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let (first, last) = (new_gaps[0].from, new_gaps[new_gaps.len() - 1].to);
        self.gaps.retain(|gap| gap.to <= first || gap.from >= last);
        self.gaps.extend(new_gaps);
        self.gaps.sort_by_key(|gap| gap.from);
        self.surveys.push(survey);
        self.unconfirmed_range = None;
    }

    /// Returns the ends of the one of `gaps` that seems to hold most of the whole chain's change, if that
    /// change is clear and the gap's survey ran out of time.
    pub fn unconfirmed_in(&self, gaps: &[MeasuredGap]) -> Option<[usize; 2]> {
        let whole = self.delta_over(&self.gaps);
        let share = |gap: &MeasuredGap| gap.delta.log_ratio() / whole.log_ratio();
        let largest = gaps.iter().max_by(|a, b| share(a).total_cmp(&share(b)))?;
        let is_clear = whole.is_clear_change(self.margin_pct);
        (is_clear && largest.ran_out_of_time && share(largest) > MIN_SHARE_OF_A_LIKELY_GAP)
            .then_some([largest.from, largest.to])
    }

    /// Whether the program is compiled for the CPU, where code layout may give each build one of two
    /// speeds. Halving then always ends on a fast commit beside a slow one, each as fast as one end of
    /// the range. So only their neighbours can show that this is scatter.
    pub fn depends_on_cpu_layout(&self) -> bool {
        let latest = self.surveys.last();
        latest.is_some_and(|it| it.measurements.layout_test_flag().is_some())
    }

    /// Whether the change across `gap` is beyond the margin, and too large to be chance.
    pub fn has_clear_change(&self, gap: &MeasuredGap) -> bool {
        gap.delta.is_clear_change(self.margin_pct)
    }

    /// Whether `gap` cannot be narrowed, because no commit inside it is left to try.
    pub fn is_indivisible(&self, gap: &MeasuredGap) -> bool {
        self.chain.next_to_try(gap.from, gap.to).is_none()
    }

    /// Returns the most precise estimate of the total change across consecutive `gaps`: either a
    /// direct measurement of the two ends, or the sum of the gaps' changes.
    pub fn delta_over(&self, gaps: &[MeasuredGap]) -> CommitDelta {
        let [first, rest @ ..] = gaps else {
            unreachable!("callers pass at least one gap")
        };
        let Some(last) = rest.last() else {
            return first.delta.clone();
        };
        let chained = rest
            .iter()
            .fold(first.delta.clone(), |sum, gap| sum.followed_by(&gap.delta));
        let direct = self
            .surveys
            .iter()
            .filter_map(|it| it.delta(&self.chain, first.from, last.to));
        direct
            .chain([chained])
            .min_by(|one, other| one.log_half_width().total_cmp(&other.log_half_width()))
            .expect("the chained estimate is always there")
    }

    /// Returns each measured commit with its value, and its change since the first and the previous
    /// one.
    pub fn measured_commits(&self) -> Vec<MeasuredCommit> {
        let first = self.gaps.first().map(|gap| MeasuredCommit {
            commit: self.chain.commits[gap.from].clone(),
            position: gap.from,
            value: gap.delta.values[0],
            since_first: None,
            since_previous: None,
        });
        let later = self.gaps.iter().enumerate().map(|(index, gap)| {
            let (value, since_first) = self.since_first(index);
            MeasuredCommit {
                commit: self.chain.commits[gap.to].clone(),
                position: gap.to,
                value,
                since_first: Some(since_first),
                since_previous: Some(gap.delta.clone()),
            }
        });
        first.into_iter().chain(later).collect()
    }

    /// Returns the value at the end of the gap at `index`, and its change since the first commit.
    /// The machine's speed may have moved between two surveys. So a value from another survey than
    /// the first commit's is put on that one's scale, and agrees with the change beside it.
    fn since_first(&self, index: usize) -> (f64, CommitDelta) {
        let (first, gap) = (&self.gaps[0], &self.gaps[index]);
        let mut latest_first = self.surveys.iter().rev();
        let own_survey = latest_first.find(|it| {
            let delta = it.delta(&self.chain, gap.from, gap.to);
            delta.is_some_and(|it| it.values == gap.delta.values)
        });
        let direct = own_survey.and_then(|it| it.delta(&self.chain, first.from, gap.to));
        let base = first.delta.values[0];
        let is_on_one_scale = direct.as_ref().is_some_and(|it| it.values[0] == base);
        let delta = direct.unwrap_or_else(|| self.delta_over(&self.gaps[..=index]));
        match is_on_one_scale || base == 0.0 {
            true => (gap.delta.values[1], delta),
            false => (base * (1.0 + delta.delta_pct / 100.0), delta),
        }
    }
}
