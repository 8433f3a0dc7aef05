//! Reviews a cell's rounds while its launches are forked. They must read as a plain launch does. And a
//! small difference must not rest on them, since they all share one hash seed and one layout in
//! memory, whose luck no number of launches averages out.

use super::active_sides::ActiveSides;
use super::launcher::{Launcher, StartMethod};
use super::retuning;
use super::session::{MeasurementSession, RunInterrupted};
use bench_core::model::{CellId, Measurements, Round, SearchQuestion, SideId};
use bench_core::stats;
use bench_read::readers::WindowMode;

/// Has the launcher stop forking if these `rounds` give a reason. `is_final` means that they are all.
pub async fn review(
    session: &mut MeasurementSession<'_, impl Launcher>,
    active_sides: &mut ActiveSides<'_>,
    window_mode: WindowMode,
    (rounds, is_final): (usize, bool),
) -> Result<(), RunInterrupted> {
    let cell = active_sides.cell;
    while let Some(side) =
        session
            .launcher
            .review_forked_readings(cell, &active_sides.sides(), is_final)
    {
        let launch = active_sides.launch(session, side, Round::BEFORE_THE_FIRST, window_mode);
        if launch.await?.is_none() && !active_sides.is_worth_measuring(session) {
            return Ok(());
        }
    }
    // Looking after every round would often find a difference where there is none.
    let is_a_look = rounds >= stats::min_rounds(session.plan().order()) && rounds.is_power_of_two();
    if session.start_method() == StartMethod::Forked && (is_final || is_a_look) {
        let effect = session.launcher.shared_seed_effect();
        let mut pairs = active_sides.undoubted_pairs(session).into_iter();
        if pairs.any(|sides| differ_by_less(session.measurements(), cell, sides, effect)) {
            session.launcher.stop_forking(format!(
                "a difference below {}% may come from the hash seed that forked launches share",
                (100.0 * effect).round()
            ));
        }
    }
    Ok(())
}

/// Whether two sides clearly differ in some metric, but by less than `share`. A search only steers by
/// its halving steps, and names no change within its margin.
fn differ_by_less(
    measurements: &Measurements,
    cell: CellId,
    sides: [SideId; 2],
    share: f64,
) -> bool {
    let plan = &measurements.plan;
    let (smallest, searched) = match &plan.spec.search_goal {
        None => (0.0, None),
        Some(goal) if goal.question == SearchQuestion::ConsecutiveChanges => (
            plan.margin_pct / 100.0,
            goal.find_metric(&measurements.metrics),
        ),
        Some(_) => return false,
    };
    let changes = retuning::clear_changes(measurements, cell, sides);
    let mut changes = changes
        .iter()
        .filter(|it| searched.is_none_or(|id| id == *it.0));
    // A figure that is the same in every launch is no timing, on which that luck would act.
    let varies = |metric, side| {
        let launches = measurements
            .measured()
            .filter(|it| it.cell == cell && it.side == side);
        let values = Vec::from_iter(launches.filter_map(|it| Some(it.sample(metric)?.value)));
        values.iter().any(|it| *it != values[0])
    };
    changes.any(|(metric, it)| {
        // A gate that requires a gain rejects a loss and a smaller gain alike.
        let gain = it.first_log_ratio() * measurements.metrics[*metric].better.sign();
        // A fall of 17% is more than that on the log scale.
        let size = gain.abs().min(it.first_log_ratio().exp_m1().abs());
        gain.abs() >= smallest
            && size < share
            && (plan.spec.require_faster_pct).is_none_or(|pct| 100.0 * gain > pct)
            && sides.iter().any(|side| varies(*metric, *side))
    })
}
