//! How a sweep's cells stand for one side. Two cells are compared only over the rounds that both
//! were in, so that drift favours neither.

use super::moments::Moments;
use super::quantile::two_sided_t;
use super::shape::median;
use crate::model::CellId;
use std::collections::{BTreeMap, BTreeSet};

pub const ROUNDS_BEFORE_A_DROP: usize = 3;
/// Three standard errors, when the scatter is well known.
const ERROR_RATE: f64 = 0.0027;
/// A ratio of variances that three rounds of like cells show once in twenty.
const UNUSUAL: f64 = 3.0;

/// Each cell's merits by round: logarithms, where higher is better.
#[derive(Debug, Clone, Default)]
pub struct Standings(BTreeMap<CellId, BTreeMap<usize, f64>>);

impl Standings {
    pub fn push(&mut self, cell: CellId, round: usize, merit: f64) {
        self.0.entry(cell).or_default().insert(round, merit);
    }

    pub fn remove(&mut self, cell: CellId) {
        self.0.remove(&cell);
    }

    fn leads(&self, cell: CellId, other: CellId) -> Vec<f64> {
        let lead = |(round, merit): (&usize, &f64)| Some(merit - self.0[&other].get(round)?);
        self.0[&cell].iter().filter_map(lead).collect()
    }

    /// By how much `cell` is ahead of `other`.
    pub fn lead(&self, cell: CellId, other: CellId) -> f64 {
        let leads = self.leads(cell, other);
        match leads[..] {
            [] => {
                let level = |cell| median(self.0[&cell].values().copied());
                level(cell) - level(other)
            }
            [only] => only,
            // Every second round mirrors the one before, so steady drift cancels in each two.
            _ => median(leads.chunks_exact(2).map(|two| (two[0] + two[1]) / 2.0)),
        }
    }

    /// The last of the best, among the cells that are `eligible`.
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

    /// Those of the `eligible` cells that are clearly behind their leader.
    pub fn behind(&self, eligible: impl Fn(CellId) -> bool) -> BTreeSet<CellId> {
        let Some(leader) = self.leader(&eligible) else {
            return BTreeSet::new();
        };
        let (usual, freedom) = self.scatter();
        let is_behind = |cell: &CellId| {
            let lag = Moments::from_iter(self.leads(leader, *cell));
            // A cell's own few rounds count only where they clearly scatter more than is usual.
            let variance = (2.0 * usual).max(lag.variance() / UNUSUAL);
            lag.count >= ROUNDS_BEFORE_A_DROP
                && lag.mean
                    > two_sided_t(ERROR_RATE, freedom) * (variance / lag.count as f64).sqrt()
        };
        self.0
            .keys()
            .copied()
            .filter(|cell| eligible(*cell))
            .filter(is_behind)
            .collect()
    }

    /// A launch's variance and its degrees of freedom, from how unlike the cells change between
    /// one round and the next. Cells that are out still count.
    fn scatter(&self) -> (f64, usize) {
        let mut changes: BTreeMap<usize, Moments> = BTreeMap::new();
        for merits in self.0.values() {
            for ((_, earlier), (round, later)) in merits.iter().zip(merits.iter().skip(1)) {
                changes.entry(*round).or_default().push(later - earlier);
            }
        }
        let freedom: usize = changes.values().map(|it| it.count - 1).sum();
        let squares: f64 = changes.values().map(|it| it.squares).sum();
        (squares / freedom as f64 / 2.0, freedom)
    }
}
