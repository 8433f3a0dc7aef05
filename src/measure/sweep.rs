//! The cells of a run, the time that each gets, and a sweep's winners.

use super::cell::Rotation;
use super::{DEFAULT_MAX_TIME, Event, Interrupted, Launcher, Session};
use crate::recipe::Vars;
use crate::record::{self, Cell, Ending};
use crate::refuse;
use crate::stats::{self, MIN_ROUNDS};
use std::time::Duration;

pub const MAX_CELLS: usize = 1000;

/// Every combination of the swept values, then a cell for the winners. Without a sweep, one plain cell.
pub fn grid(axes: &[(String, Vec<String>)]) -> anyhow::Result<Vec<Cell>> {
    let count = axes.iter().fold(1usize, |count, (_, values)| count.saturating_mul(values.len()));
    if count > MAX_CELLS {
        refuse!("--sweep makes {count} cells, and the limit is {MAX_CELLS}; sweep fewer values");
    }
    let mut cells = vec![Cell::default()];
    for (name, values) in axes {
        let with = |cell: &Cell, value: &String| {
            let mut cell = cell.clone();
            cell.vars.insert(name.clone(), value.clone());
            cell
        };
        cells = cells.iter().flat_map(|cell| values.iter().map(|value| with(cell, value))).collect();
    }
    if !axes.is_empty() {
        cells.push(Cell { winners: vec![None], ..Cell::default() });
    }
    Ok(cells)
}

impl<L: Launcher> Session<'_, L> {
    pub(super) async fn all_cells(&mut self) -> Result<(), Interrupted> {
        let count = self.record.cells.len();
        // The least time that any cell so far has needed: its first launches, and two rounds.
        let mut least_time = Duration::ZERO;
        for cell in 0..count {
            let (now, is_last) = (self.launcher.now(), cell + 1 == count);
            let deadline = match self.schedule.max_time {
                None => now + DEFAULT_MAX_TIME,
                // The winners keep their turn, since the sweep's answer is theirs.
                Some(limit) if !is_last && now + 2 * least_time > limit => continue,
                Some(limit) => now + limit.saturating_sub(now) / (count - cell) as u32,
            };
            let for_winners = !self.record.cells[cell].winners.is_empty();
            let sides = if for_winners { self.winners(cell) } else { self.sides_in(cell) };
            if !self.can_give_a_result() || sides.is_empty() {
                break;
            }
            let launches_before = self.record.launches.len();
            self.rotate(Rotation { cell, sides, deadline, likeness: (!for_winners).then(Default::default) }).await?;
            let launches = &self.record.launches[launches_before..];
            if least_time.is_zero() && !launches.is_empty() && !is_last {
                let mean = launches.iter().map(|launch| launch.seconds).sum::<f64>() / launches.len() as f64;
                let round = Duration::from_secs_f64(mean * self.record.sides.len() as f64);
                let (cells_left, took) = ((count - cell - 1) as u32, self.launcher.now() - now);
                least_time = (3 * round).min(took);
                let at_least = (round * (MIN_ROUNDS as u32 + 1)).min(took);
                self.tell(Event::Forecast(at_least * cells_left, took * cells_left));
            }
        }
        Ok(())
    }

    fn is_out(&self, side: usize) -> bool {
        self.record.failures.iter().any(|failure| failure.side == side && failure.cell.is_none())
    }

    pub(super) fn can_give_a_result(&self) -> bool {
        !self.is_out(0) && (1..self.record.sides.len()).any(|side| !self.is_out(side))
    }

    fn sides_in(&self, cell: usize) -> Vec<(usize, Vars)> {
        let sides = (0..self.record.sides.len()).filter(|side| !self.is_out(*side));
        sides.map(|side| (side, self.record.cells[cell].vars.clone())).collect()
    }

    /// Each side with the variables of the cell where its primary metric was best.
    fn winners(&mut self, last: usize) -> Vec<(usize, Vars)> {
        let (record, by_cell) = (&self.record, self.record.launches_by_cell());
        let best_of = |side: usize| {
            let sign = record.metrics.first()?.better.sign();
            let measured = (0..last)
                .filter(|cell| !record.has_failed(side, *cell) && record.cells[*cell].ending != Ending::Unfinished);
            let medians = measured.map(|cell| (cell, sign * stats::median(record::values(&by_cell[cell], side, 0))));
            medians
                .filter(|(_, median)| median.is_finite())
                .max_by(|one, other| one.1.total_cmp(&other.1))
                .map(|best| best.0)
        };
        let winners: Vec<Option<usize>> = (0..record.sides.len()).map(best_of).collect();
        let sides = winners
            .iter()
            .enumerate()
            .filter_map(|(side, cell)| Some((side, record.cells[(*cell)?].vars.clone())))
            .collect();
        self.change_cell(last, |cell| cell.winners = winners);
        sides
    }
}
