//! Ranks the cells of a sweep for one side, so that cells which are clearly behind can be dropped
//! early. Two cells are compared only over the rounds that both took part in, so that drift favours
//! neither.

use super::descriptive::median;
use super::moments::RunningMoments;
use super::quantile::two_sided_t;
use crate::model::CellId;
use std::collections::{BTreeMap, BTreeSet};

pub const MIN_ROUNDS_TO_DROP: usize = 3;
/// The significance level that corresponds to three standard errors, when the variance is well
/// known.
const ERROR_RATE: f64 = 0.0027;
/// The ratio of a cell's variance to the pooled variance that three rounds exceed by chance one
/// time in twenty.
const CRITICAL_VARIANCE_RATIO: f64 = 3.0;

/// One side's score in each cell of a sweep, by round, for ranking the cells. Scores are log
/// values, signed so that higher is better.
#[derive(Debug, Clone, Default)]
pub struct SideSweepLogScores(BTreeMap<CellId, BTreeMap<usize, f64>>);

impl SideSweepLogScores {
    pub fn push(&mut self, cell: CellId, round: usize, score: f64) {
        self.0.entry(cell).or_default().insert(round, score);
    }

    pub fn remove(&mut self, cell: CellId) {
        self.0.remove(&cell);
    }

    /// Returns `cell`'s score minus `other`'s for each round that both took part in.
    fn leads(&self, cell: CellId, other: CellId) -> Vec<f64> {
        let lead = |(round, score): (&usize, &f64)| Some(score - self.0[&other].get(round)?);
        self.0[&cell].iter().filter_map(lead).collect()
    }

    /// Returns a robust estimate of how far `cell` is ahead of `other`, on the log scale.
    pub fn lead(&self, cell: CellId, other: CellId) -> f64 {
        let leads = self.leads(cell, other);
        match leads[..] {
            [] => {
                let level = |cell| median(self.0[&cell].values().copied());
                level(cell) - level(other)
            }
            [only] => only,
            // Every second round reverses the order of the one before, so linear drift cancels
            // within each pair of rounds.
            _ => median(leads.chunks_exact(2).map(|two| (two[0] + two[1]) / 2.0)),
        }
    }

    /// Returns the best of the `eligible` cells. In a tie, the later cell wins.
    pub fn leader(&self, eligible: impl Fn(CellId) -> bool) -> Option<CellId> {
        let cells = self.0.keys().copied().filter(|cell| eligible(*cell));
        cells.reduce(|leader, cell| {
            if self.lead(cell, leader) >= 0.0 {
                cell
            } else {
                leader
            }
        })
    }

    /// Returns the `eligible` cells that are significantly behind the best of them.
    pub fn behind(&self, eligible: impl Fn(CellId) -> bool) -> BTreeSet<CellId> {
        let Some(leader) = self.leader(&eligible) else {
            return BTreeSet::new();
        };
        let (pooled, degrees_of_freedom) = self.pooled_variance();
        let is_behind = |cell: &CellId| {
            let lag = RunningMoments::from_iter(self.leads(leader, *cell));
            // A cell has few rounds, so its own variance is used only if it clearly exceeds the
            // pooled one.
            let variance = (2.0 * pooled).max(lag.variance() / CRITICAL_VARIANCE_RATIO);
            lag.count >= MIN_ROUNDS_TO_DROP
                && lag.mean
                    > two_sided_t(ERROR_RATE, degrees_of_freedom)
                        * (variance / lag.count as f64).sqrt()
        };
        self.0
            .keys()
            .copied()
            .filter(|cell| eligible(*cell))
            .filter(is_behind)
            .collect()
    }

    /// Returns the variance of one launch and its degrees of freedom. It is estimated from how the
    /// cells differ in their changes from one round to the next. Cells that were dropped still
    /// contribute.
    fn pooled_variance(&self) -> (f64, usize) {
        let mut changes: BTreeMap<usize, RunningMoments> = BTreeMap::new();
        for scores in self.0.values() {
            for ((_, earlier), (round, later)) in scores.iter().zip(scores.iter().skip(1)) {
                changes.entry(*round).or_default().push(later - earlier);
            }
        }
        let degrees_of_freedom: usize = changes.values().map(|it| it.count - 1).sum();
        let squares: f64 = changes.values().map(|it| it.sum_of_squares).sum();
        (
            squares / degrees_of_freedom as f64 / 2.0,
            degrees_of_freedom,
        )
    }
}
