//! Under `--kernels`: a few more rounds, with the probe. Their number never depends on what they show.

use super::batches::Batches;
use super::launcher::Launcher;
use super::lineup::Lineup;
use super::order::Shuffle;
use super::session::{CutShort, Session};
use crate::model::{Purpose, Round, Schedule};
use crate::readers::Timing;
use std::time::Duration;

/// Kernels' times are so steady that these give about ±0.1%.
pub const USUAL_ROUNDS: usize = 4;
const FEWEST_ROUNDS: usize = 2;
/// A quick program gets more, until it has had this time.
const MOST_ROUNDS: usize = 12;
const TIME_FOR_MORE: Duration = Duration::from_secs(4);
/// A shorter one is mostly for the program's own average to fill, which a kernel's time does not need.
const WARMUP_OF_THE_CARD: Duration = Duration::from_secs(1);
const SHORTEST_WINDOW: Duration = Duration::from_millis(300);

pub fn is_wanted<L>(session: &Session<L>) -> bool {
    session.plan().spec.kernels && !session.recipe.times_kernels()
}

pub async fn play(
    session: &mut Session<'_, impl Launcher>,
    mut lineup: Lineup<'_>,
    mut timing: Timing,
) -> Result<(), CutShort> {
    lineup.purpose = Purpose::Trace;
    lineup.rows.clear();
    if let Timing::Window { warmup, length } = &mut timing {
        if *warmup < WARMUP_OF_THE_CARD && session.plan().spec.warmup.is_none() {
            *warmup /= 2;
        }
        *length = (*length / 2).max(SHORTEST_WINDOW).min(*length);
    }
    let schedule = session.plan().spec.schedule;
    let (usual, most) = match schedule {
        Schedule::Fixed { repeats } => (repeats.max(FEWEST_ROUNDS), repeats.max(FEWEST_ROUNDS)),
        Schedule::Adaptive { .. } => (USUAL_ROUNDS, MOST_ROUNDS),
    };
    let (mut shuffle, mut batches) = (
        Shuffle::new(session.plan(), lineup.cell),
        Batches::default(),
    );
    let began = session.launcher.now();
    for done in 0..most {
        let now = session.launcher.now();
        let is_late = done >= FEWEST_ROUNDS && schedule.max_time().is_some_and(|limit| now > limit);
        if is_late
            || (done >= usual && now - began > TIME_FOR_MORE)
            || !lineup.is_worthwhile(session)
        {
            break;
        }
        let (round, order) = (done + 1, shuffle.next_round());
        for (turn, &side) in order.iter().enumerate() {
            batches
                .prepare(
                    session,
                    &mut lineup,
                    &order[turn..],
                    round..=round.next_multiple_of(usual),
                )
                .await?;
            lineup.launch(session, side, Round(round), timing).await?;
        }
    }
    session.launcher.unstage(lineup.cell);
    Ok(())
}
