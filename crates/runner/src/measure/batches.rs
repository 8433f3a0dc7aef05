//! Groups a cell's upcoming launches into batches that start together, when staging is on. The
//! batches are sized so that all sides spend about equally long paused. Their start-up time is
//! tracked too, so that the time a round takes can still be estimated.

use super::launcher::Launcher;
use super::lineup::Lineup;
use super::session::{CutShort, Session};
use bench_core::model::{Ending, Order, Round, SideId};
use std::ops::RangeInclusive;
use std::time::Duration;

/// Tracks the current batch of one cell's launches that were started ahead of their turns, and
/// starts the next batch when it is needed.
#[derive(Default)]
pub struct Batches {
    /// The launches in the current batch whose turn has not come yet.
    ready: Vec<(SideId, Round)>,
    sides: usize,
    /// How long the last batch took to start.
    start_up: Duration,
    /// The last batch's start-up time, divided by its number of launches.
    share: Duration,
}

impl Batches {
    /// Starts a new batch unless the next launch is in the current one. Call this before each
    /// launch. `rounds` covers the current round and all that may follow, and `to_come` lists the
    /// sides still to run in the current round, beginning with the next.
    pub async fn prepare(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        active_sides: &mut Lineup<'_>,
        to_come: &[SideId],
        rounds: RangeInclusive<usize>,
    ) -> Result<(), CutShort> {
        if !session.plan().is_staged {
            return Ok(());
        }
        let (sides, round) = (active_sides.sides(), Round(*rounds.start()));
        self.ready.retain(|(side, _)| sides.contains(side));
        let next = (to_come[0], round);
        if sides.contains(&next.0) && !self.ready.contains(&next) {
            let now = to_come
                .iter()
                .filter(|side| sides.contains(side))
                .map(|side| (*side, round));
            let later = rounds
                .skip(1)
                .flat_map(|round| sides.iter().map(move |side| (*side, Round(round))));
            self.ready = now.chain(later).take(size(session, sides.len())).collect();
            let spent = active_sides.spent;
            active_sides.stage(session, &self.ready).await?;
            (self.sides, self.start_up) = (sides.len(), active_sides.spent - spent);
            self.share = self.start_up / self.ready.len() as u32;
        }
        self.ready.retain(|turn| *turn != next);
        Ok(())
    }

    /// Returns the start-up time already spent on launches whose turn has not come yet.
    pub fn paid_ahead(&self) -> Duration {
        self.share * self.ready.len() as u32
    }

    /// Estimates how long the next round will take, given the average `round_time`. A round that
    /// needs a new batch pays for that batch's whole start-up.
    pub fn time_of_the_next(&self, round_time: Duration) -> Duration {
        let start_up = if self.ready.len() < self.sides {
            self.start_up
        } else {
            Duration::ZERO
        };
        round_time.saturating_sub(self.share * self.sides as u32) + start_up
    }
}

/// Returns how many launches to start together: as many whole rounds as fit, and at least one.
/// Alternating rounds get one extra launch. Otherwise the baseline would always be paused for the
/// shortest time, and always get the GPU after it has cooled.
fn size(session: &Session<impl Launcher>, sides: usize) -> usize {
    let unfinished_cells = session
        .measurements()
        .cells
        .iter()
        .filter(|cell| cell.ending == Ending::Unfinished);
    let capacity = session.launcher.room() / unfinished_cells.count().max(1);
    let extra = usize::from(session.plan().order() == Order::Alternate);
    (capacity.saturating_sub(extra) / sides).max(1) * sides + extra
}
