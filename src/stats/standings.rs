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
        // Cells that are out still tell how much launches scatter.
        let others = self.0.keys().filter(|cell| **cell != leader);
        let lags: Vec<(CellId, Moments)> = others
            .map(|cell| (*cell, Moments::from_iter(self.leads(leader, *cell))))
            .filter(|(_, lag)| lag.count >= ROUNDS_BEFORE_A_DROP)
            .collect();
        let freedom: usize = lags.iter().map(|(_, lag)| lag.count - 1).sum();
        let usual = lags.iter().map(|(_, lag)| lag.squares).sum::<f64>() / freedom as f64;
        let is_behind = |lag: &Moments| {
            let std_error = (lag.variance().max(usual) / lag.count as f64).sqrt();
            lag.mean > two_sided_t(ERROR_RATE, freedom) * std_error
        };
        lags.iter()
            .filter(|(cell, lag)| eligible(*cell) && is_behind(lag))
            .map(|(cell, _)| *cell)
            .collect()
    }
}
