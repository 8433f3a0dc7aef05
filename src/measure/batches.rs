//! Under `staged`: starts a cell's next rounds together. A batch is of whole rounds, so that the
//! sides wait alike.

use super::launcher::Launcher;
use super::lineup::Lineup;
use super::session::{CutShort, Session};
use crate::model::{Ending, Order, Round};
use crate::readers::Timing;
use std::time::Duration;

#[derive(Default)]
pub struct Batches {
    /// The last batch's rounds, and the time that it took to start.
    rounds: u32,
    start_up: Duration,
    rounds_ready: u32,
}

impl Batches {
    /// Before each round, of which there will be `most` more at most.
    pub async fn prepare(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        lineup: &mut Lineup<'_>,
        (next, most): (Round, usize),
        timing: Timing,
    ) -> Result<(), CutShort> {
        if self.rounds_ready > 0 {
            self.rounds_ready -= 1;
            return Ok(());
        }
        *self = Batches::default();
        let (room, sides) = (session.launcher.room(), lineup.sides());
        let Some(&last_side) = sides.last().filter(|_| room > 0) else {
            return Ok(());
        };
        let racing = session
            .measurements()
            .cells
            .iter()
            .filter(|cell| cell.ending == Ending::Unfinished);
        let rounds = (room / sides.len() / racing.count().max(1)).clamp(1, most.max(1));
        let of_a_round = |round| sides.iter().map(move |side| (*side, Round(round)));
        let mut turns = Vec::from_iter((next.0..next.0 + rounds).flat_map(of_a_round));
        // The card cools while a batch starts, and it must not always be A that meets it so.
        let needs_a_lead_in = session.plan().order() == Order::Alternate;
        turns.extend(needs_a_lead_in.then_some((last_side, Round::BEFORE_THE_FIRST)));
        let spent = lineup.spent;
        lineup.stage(session, &turns).await?;
        if needs_a_lead_in {
            lineup
                .launch(session, last_side, Round::BEFORE_THE_FIRST, timing)
                .await?;
        }
        *self = Batches {
            rounds: rounds as u32,
            start_up: lineup.spent - spent,
            rounds_ready: rounds as u32 - 1,
        };
        Ok(())
    }

    fn share(&self) -> Duration {
        self.start_up.checked_div(self.rounds).unwrap_or_default()
    }

    /// Time that was spent for rounds that are still to come.
    pub fn paid_ahead(&self) -> Duration {
        self.share() * self.rounds_ready
    }

    /// From the time of a round on average.
    pub fn time_of_the_next(&self, round_time: Duration) -> Duration {
        let start_up = if self.rounds_ready == 0 {
            self.start_up
        } else {
            Duration::ZERO
        };
        round_time.saturating_sub(self.share()) + start_up
    }
}
