//! Runs the extra rounds of `--kernels` and `--profile`, which time each kernel or function. They are
//! separate from the measured rounds, because that slows a program down. Their number never depends on
//! what they show, so stopping cannot bias the result.

use super::active_sides::ActiveSides;
use super::batches::StagingBatches;
use super::launcher::Launcher;
use super::order::SideOrderGenerator;
use super::session::{MeasurementSession, RunInterrupted};
use bench_core::model::{LaunchPurpose, Round, Schedule};
use bench_read::readers::WindowMode;
use std::time::Duration;

/// The default number of traced rounds. Kernel times are so steady that this gives about ±0.1%.
pub const DEFAULT_TRACED_ROUNDS: usize = 4;
const MIN_TRACED_ROUNDS: usize = 2;
/// The most traced rounds on the adaptive schedule. Only a quick program gets this many.
const MAX_TRACED_ROUNDS: usize = 12;
/// Traced rounds go on beyond the default number until they have taken this long.
const EXTRA_ROUNDS_TIME: Duration = Duration::from_secs(4);
/// The same for profiled rounds, since a function's time is far noisier than a kernel's.
const EXTRA_PROFILED_ROUNDS_TIME: Duration = Duration::from_secs(15);
/// A warm-up shorter than this mostly lets the program's own running average fill up, rather than
/// the GPU warm up. Kernel times do not need that, so traced launches halve such a warm-up.
const SHORT_WARMUP: Duration = Duration::from_secs(1);
const MIN_TRACED_WINDOW: Duration = Duration::from_millis(300);

/// Returns the purposes of the extra rounds that the run needs. It needs no traced ones if its measured
/// launches already time the kernels.
pub fn wanted_purposes<L>(session: &MeasurementSession<L>) -> Vec<LaunchPurpose> {
    let spec = &session.plan().spec;
    let traces = spec.kernels && !session.recipe.times_kernels();
    let purposes = [
        traces.then_some(LaunchPurpose::Trace),
        spec.profile.then_some(LaunchPurpose::Profile),
    ];
    purposes.into_iter().flatten().collect()
}

pub async fn run_rounds(
    session: &mut MeasurementSession<'_, impl Launcher>,
    active_sides: &mut ActiveSides<'_>,
    purpose: LaunchPurpose,
    mut window_mode: WindowMode,
) -> Result<(), RunInterrupted> {
    active_sides.purpose = purpose;
    active_sides.row_filter.clear();
    if let WindowMode::Fixed { warmup, length } = &mut window_mode {
        if *warmup < SHORT_WARMUP && session.plan().spec.warmup.is_none() {
            *warmup /= 2;
        }
        *length = (*length / 2).max(MIN_TRACED_WINDOW).min(*length);
    }
    let schedule = session.plan().spec.schedule;
    let (default_rounds, max_rounds) = match schedule {
        Schedule::Fixed { repeats } => (
            repeats.max(MIN_TRACED_ROUNDS),
            repeats.max(MIN_TRACED_ROUNDS),
        ),
        Schedule::Adaptive { .. } => (DEFAULT_TRACED_ROUNDS, MAX_TRACED_ROUNDS),
    };
    let (min_rounds, extra_time) = match purpose {
        LaunchPurpose::Profile => (default_rounds, EXTRA_PROFILED_ROUNDS_TIME),
        // Two rounds bound a kernel's time, but not the time spent waiting for the host.
        _ if session.plan().spec.explain => (default_rounds, EXTRA_ROUNDS_TIME),
        _ => (MIN_TRACED_ROUNDS, EXTRA_ROUNDS_TIME),
    };
    let mut side_orders = SideOrderGenerator::new(session.plan(), active_sides.cell);
    let mut batches = StagingBatches::default();
    let began = session.launcher.now();
    for rounds_done in 0..max_rounds {
        let now = session.launcher.now();
        let is_late =
            rounds_done >= min_rounds && schedule.max_time().is_some_and(|limit| now > limit);
        if is_late
            || (rounds_done >= default_rounds && now - began > extra_time)
            || !active_sides.is_worth_measuring(session)
        {
            break;
        }
        let (round, order) = (rounds_done + 1, side_orders.next_round());
        for (turn, &side) in order.iter().enumerate() {
            if purpose == LaunchPurpose::Trace {
                let rounds = round..=round.next_multiple_of(default_rounds);
                (batches.stage_if_needed(session, active_sides, &order[turn..], rounds)).await?;
            }
            active_sides
                .launch(session, side, Round(round), window_mode)
                .await?;
        }
    }
    session.launcher.unstage(active_sides.cell);
    Ok(())
}
