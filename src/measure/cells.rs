//! The cells of a run, the time that each gets, and a sweep's winners.

use super::launcher::Launcher;
use super::rotation::Rotation;
use super::session::{CutShort, Listener, Session, rounded};
use crate::model::{
    Cell, CellId, CellLaunches, Completion, DEFAULT_MAX_TIME, Ending, Event, Measurements,
    MetricId, PerCell, PerSide, Purpose, SideId, Vars,
};
use crate::recipe::Recipe;
use crate::stats::{self, MIN_ROUNDS};
use std::time::Duration;

/// Carries out the plan in `measurements`, which hold no launch yet.
pub async fn measure<'a>(
    measurements: Measurements,
    recipe: &'a Recipe,
    launcher: &'a mut impl Launcher,
    listener: Listener<'a>,
) -> Measurements {
    let mut session = Session::new(measurements, recipe, launcher, listener);
    let completion = match all_cells(&mut session).await {
        Ok(()) => Completion::Finished,
        Err(CutShort) => Completion::CutShort,
    };
    let seconds = rounded(session.launcher.now());
    Measurements {
        completion,
        seconds,
        ..session.into_measurements()
    }
}

async fn all_cells(session: &mut Session<'_, impl Launcher>) -> Result<(), CutShort> {
    let count = session.plan().cells.len();
    // What the first measured cell needed for its first launches and two rounds.
    let mut least_time = Duration::ZERO;
    for cell in (0..count).map(CellId) {
        let began = session.launcher.now();
        let cells_after = (count - cell.0 - 1) as u32;
        let deadline = match session.plan().spec.schedule.max_time() {
            None => began + DEFAULT_MAX_TIME,
            // The winners keep their turn, since the sweep's answer is theirs.
            Some(limit) if cells_after > 0 && began + 2 * least_time > limit => continue,
            Some(limit) => began + limit.saturating_sub(began) / (cells_after + 1),
        };
        let members = members(session, cell);
        if !session.can_give_a_result() || members.is_empty() {
            break;
        }
        let launches_before = session.measurements().launches.len();
        Rotation::new(session, cell, members, deadline)
            .run()
            .await?;

        if let Some(round) = round_time(session.measurements(), launches_before)
            && least_time.is_zero()
            && cells_after > 0
        {
            let took = session.launcher.now() - began;
            least_time = (3 * round).min(took);
            let at_least = (round * (MIN_ROUNDS as u32 + 1)).min(took);
            session.tell(Event::Forecast {
                at_least: at_least * cells_after,
                likely: took * cells_after,
            });
        }
    }
    Ok(())
}

/// By the launches from the `first` on.
fn round_time(measurements: &Measurements, first: usize) -> Option<Duration> {
    let measured = measurements.launches[first..]
        .iter()
        .filter(|launch| launch.purpose == Purpose::Measure);
    let seconds: Vec<f64> = measured.map(|launch| launch.seconds).collect();
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    Duration::try_from_secs_f64(mean * measurements.plan.sides.len() as f64).ok()
}

/// The sides that take part in a cell, each with its variables.
fn members<L>(session: &mut Session<L>, cell: CellId) -> Vec<(SideId, Vars)> {
    let measurements = session.measurements();
    let plan = &measurements.plan;
    if plan.cells[cell] != Cell::Best {
        let sides = plan
            .sides
            .keys()
            .filter(|side| !measurements.has_failed_everywhere(*side));
        return sides.map(|side| (side, plan.cells[cell].vars())).collect();
    }
    let by_cell = measurements.by_cell();
    let winners: PerSide<Option<CellId>> = plan
        .sides
        .keys()
        .map(|side| best_cell(measurements, &by_cell, side))
        .collect();
    let members = winners
        .iter_enumerated()
        .filter_map(|(side, best)| Some((side, plan.cells[(*best)?].vars())));
    let members = members.collect();
    session.change_cell(cell, |state| state.winners = winners);
    members
}

/// Where the side's primary metric was best.
fn best_cell(
    measurements: &Measurements,
    by_cell: &PerCell<CellLaunches>,
    side: SideId,
) -> Option<CellId> {
    let sign = measurements.metrics.first()?.better.sign();
    let mut best: Option<(CellId, f64)> = None;
    for (cell, launches) in by_cell.iter_enumerated() {
        if measurements.has_failed(side, cell)
            || measurements.cells[cell].ending == Ending::Unfinished
        {
            continue;
        }
        let merit = sign * stats::median(launches.values(side, MetricId::FIRST));
        if merit.is_finite() && best.is_none_or(|(_, highest)| merit >= highest) {
            best = Some((cell, merit));
        }
    }
    best.map(|(cell, _)| cell)
}
