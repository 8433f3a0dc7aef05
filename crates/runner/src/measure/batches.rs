//! Groups a cell's upcoming launches into batches that start together, when staging is on. The
//! batches are sized so that all sides spend about equally long paused. Their start-up time is
//! tracked too, so that the time a round takes can still be estimated.

use super::active_sides::ActiveSides;
use super::launcher::{Launcher, StartMethod};
use super::session::{MeasurementSession, RunInterrupted};
use bench_core::model::{CellEnding, Round, SideId, SideOrder};
use std::ops::RangeInclusive;
use std::time::Duration;

/// Tracks the current batch of one cell's launches that were started ahead of their turns, and
/// starts the next batch when it is needed.
#[derive(Default)]
pub struct StagingBatches {
    /// The launches in the current batch whose turn has not come yet.
    waiting_launches: Vec<(SideId, Round)>,
    side_count: usize,
    /// How long the last batch took to start.
    last_batch_startup: Duration,
    /// The last batch's start-up time, divided by its number of launches.
    startup_per_launch: Duration,
}

impl StagingBatches {
    /// Starts a new batch unless the next launch is in the current one. Call this before each
    /// launch. `rounds` covers the current round and all that may follow, and `remaining_sides`
    /// lists the sides still to run in the current round, beginning with the next.
    pub async fn stage_if_needed(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        active_sides: &mut ActiveSides<'_>,
        remaining_sides: &[SideId],
        rounds: RangeInclusive<usize>,
    ) -> Result<(), RunInterrupted> {
        if session.start_method() != StartMethod::Staged {
            self.waiting_launches.clear();
            return Ok(());
        }
        let (sides, round) = (active_sides.sides(), Round(*rounds.start()));
        self.waiting_launches
            .retain(|(side, _)| sides.contains(side));
        let next = (remaining_sides[0], round);
        if sides.contains(&next.0) && !self.waiting_launches.contains(&next) {
            let this_round = remaining_sides
                .iter()
                .filter(|side| sides.contains(side))
                .map(|side| (*side, round));
            let later_rounds = rounds
                .skip(1)
                .flat_map(|round| sides.iter().map(move |side| (*side, Round(round))));
            self.waiting_launches = this_round
                .chain(later_rounds)
                .take(batch_size(session, sides.len()))
                .collect();
            let spent_before = active_sides.spent;
            active_sides.stage(session, &self.waiting_launches).await?;
            (self.side_count, self.last_batch_startup) =
                (sides.len(), active_sides.spent - spent_before);
            self.startup_per_launch = self.last_batch_startup / self.waiting_launches.len() as u32;
        }
        self.waiting_launches.retain(|turn| *turn != next);
        Ok(())
    }

    /// Returns the start-up time already spent on launches whose turn has not come yet.
    pub fn prepaid_time(&self) -> Duration {
        self.startup_per_launch * self.waiting_launches.len() as u32
    }

    /// Estimates how long the next round will take, given the average `round_time`. A round that
    /// needs a new batch pays for that batch's whole start-up.
    pub fn next_round_time(&self, round_time: Duration) -> Duration {
        let startup = if self.waiting_launches.len() < self.side_count {
            self.last_batch_startup
        } else {
            Duration::ZERO
        };
        round_time.saturating_sub(self.startup_per_launch * self.side_count as u32) + startup
    }
}

/// Returns how many launches to start together: as many whole rounds as fit, and at least one.
/// Alternating rounds get one extra launch. Otherwise the baseline would always be paused for the
/// shortest time, and always get the GPU after it has cooled.
fn batch_size(session: &MeasurementSession<impl Launcher>, sides: usize) -> usize {
    let unfinished_cells = session
        .measurements()
        .cells
        .iter()
        .filter(|cell| cell.ending == CellEnding::Unfinished);
    let capacity = session.launcher.staging_capacity() / unfinished_cells.count().max(1);
    let extra = usize::from(session.plan().order() == SideOrder::Alternate);
    (capacity.saturating_sub(extra) / sides).max(1) * sides + extra
}
