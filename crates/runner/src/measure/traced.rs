//! Runs the extra rounds of `--kernels`, in which the probe times each kernel. They are separate
//! from the measured rounds, because tracing slows a program down. Their number never depends on
//! what they show, so stopping cannot bias the result.

use super::batches::Batches;
use super::launcher::Launcher;
use super::lineup::Lineup;
use super::order::Shuffle;
use super::session::{CutShort, Session};
use bench_core::model::{Purpose, Round, Schedule};
use bench_read::readers::Timing;
use std::time::Duration;

/// The default number of traced rounds. Kernel times are so steady that this gives about ±0.1%.
pub const USUAL_ROUNDS: usize = 4;
const FEWEST_ROUNDS: usize = 2;
/// The most traced rounds on the adaptive schedule. Only a quick program gets this many.
const MOST_ROUNDS: usize = 12;
/// Traced rounds go on beyond the default number until they have taken this long.
const TIME_FOR_MORE: Duration = Duration::from_secs(4);
/// A warm-up shorter than this mostly lets the program's own running average fill up, rather than
/// the GPU warm up. Kernel times do not need that, so traced launches halve such a warm-up.
const WARMUP_OF_THE_CARD: Duration = Duration::from_secs(1);
const SHORTEST_WINDOW: Duration = Duration::from_millis(300);

/// Returns whether the run needs traced rounds. It does not if its measured launches already time
/// the kernels.
pub fn is_wanted<L>(session: &Session<L>) -> bool {
    session.plan().spec.kernels && !session.recipe.times_kernels()
}

pub async fn play(
    session: &mut Session<'_, impl Launcher>,
    mut active_sides: Lineup<'_>,
    mut timing: Timing,
) -> Result<(), CutShort> {
    active_sides.purpose = Purpose::Trace;
    active_sides.rows.clear();
    if let Timing::Window { warmup, length } = &mut timing {
        if *warmup < WARMUP_OF_THE_CARD && session.plan().spec.warmup.is_none() {
            *warmup /= 2;
        }
        *length = (*length / 2).max(SHORTEST_WINDOW).min(*length);
    }
    let schedule = session.plan().spec.schedule;
    let (default_rounds, max_rounds) = match schedule {
        Schedule::Fixed { repeats } => (repeats.max(FEWEST_ROUNDS), repeats.max(FEWEST_ROUNDS)),
        Schedule::Adaptive { .. } => (USUAL_ROUNDS, MOST_ROUNDS),
    };
    let (mut shuffle, mut batches) = (
        Shuffle::new(session.plan(), active_sides.cell),
        Batches::default(),
    );
    let began = session.launcher.now();
    for done in 0..max_rounds {
        let now = session.launcher.now();
        let is_late = done >= FEWEST_ROUNDS && schedule.max_time().is_some_and(|limit| now > limit);
        if is_late
            || (done >= default_rounds && now - began > TIME_FOR_MORE)
            || !active_sides.is_worthwhile(session)
        {
            break;
        }
        let (round, order) = (done + 1, shuffle.next_round());
        for (turn, &side) in order.iter().enumerate() {
            batches
                .prepare(
                    session,
                    &mut active_sides,
                    &order[turn..],
                    round..=round.next_multiple_of(default_rounds),
                )
                .await?;
            active_sides
                .launch(session, side, Round(round), timing)
                .await?;
        }
    }
    session.launcher.unstage(active_sides.cell);
    Ok(())
}
