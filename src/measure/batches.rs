//! Under `staged`: starts a cell's next launches together, so that the sides wait alike.

use super::launcher::Launcher;
use super::lineup::Lineup;
use super::session::{CutShort, Session};
use crate::model::{Ending, Order, Round, SideId};
use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Default)]
pub struct Batches {
    ready: Vec<(SideId, Round)>,
    sides: usize,
    /// What the last batch took to start, in all and for each of its launches.
    start_up: Duration,
    share: Duration,
}

impl Batches {
    /// Before each launch. `to_come` are it and the rest of the first of `rounds`, which are all that may follow.
    pub async fn prepare(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        lineup: &mut Lineup<'_>,
        to_come: &[SideId],
        rounds: RangeInclusive<usize>,
    ) -> Result<(), CutShort> {
        if !session.plan().is_staged {
            return Ok(());
        }
        let (sides, round) = (lineup.sides(), Round(*rounds.start()));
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
            let spent = lineup.spent;
            lineup.stage(session, &self.ready).await?;
            (self.sides, self.start_up) = (sides.len(), lineup.spent - spent);
            self.share = self.start_up / self.ready.len() as u32;
        }
        self.ready.retain(|turn| *turn != next);
        Ok(())
    }

    /// Time that was spent for launches that are still to come.
    pub fn paid_ahead(&self) -> Duration {
        self.share * self.ready.len() as u32
    }

    /// From the time of a round on average.
    pub fn time_of_the_next(&self, round_time: Duration) -> Duration {
        let start_up = if self.ready.len() < self.sides {
            self.start_up
        } else {
            Duration::ZERO
        };
        round_time.saturating_sub(self.share * self.sides as u32) + start_up
    }
}

/// Shuffled rounds are whole. Alternating ones get one launch more, or A would always wait least,
/// and always meet the card after it has cooled.
fn size(session: &Session<impl Launcher>, sides: usize) -> usize {
    let racing = session
        .measurements()
        .cells
        .iter()
        .filter(|cell| cell.ending == Ending::Unfinished);
    let room = session.launcher.room() / racing.count().max(1);
    let extra = usize::from(session.plan().order() == Order::Alternate);
    (room.saturating_sub(extra) / sides).max(1) * sides + extra
}
