//! Drives a whole run: it measures each cell (one combination of swept settings) and divides the
//! time limit among them. In a sweep it then picks each side's best cell and measures those winners
//! again, since a winner's first values tend to be high by luck.

use super::launcher::Launcher;
use super::race::{self, Race};
use super::rotation::{FEWEST_ROUNDS, Rotation};
use super::session::{CutShort, Listener, Session, rounded};
use super::traced;
use bench_core::model::{
    CellId, Completion, DEFAULT_MAX_TIME, Ending, Event, Finding, Measurements, MetricId, PerSide,
    SideId, Vars,
};
use bench_core::stats::{self, Standings};
use bench_read::recipe::Recipe;
use std::time::Duration;

/// A sweep reserves its `--max-time` divided by this for measuring the winning cells again, since
/// they give its result. At most the same share is reserved for launches that trace kernels.
const WINNERS_PART: u32 = 4;

/// Carries out the plan in `measurements`, which must hold no launches yet, and returns them filled
/// in. `on_event` is told of each step.
pub async fn measure<'a>(
    measurements: Measurements,
    recipe: &'a Recipe,
    launcher: &'a mut impl Launcher,
    on_event: Listener<'a>,
) -> Measurements {
    let mut session = Session::new(measurements, recipe, launcher, on_event);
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
    let plan = session.plan();
    let last = CellId(plan.cells.len() - 1);
    if !plan.is_sweep() {
        let members = members(session.measurements(), last);
        return alone(session, last, members).await;
    }
    let is_fixed = plan.spec.schedule.is_fixed();
    let standings = if is_fixed {
        one_after_another(session, last).await?
    } else {
        raced(session, last).await?
    };
    let measurements = session.measurements();
    let winners: PerSide<Option<CellId>> = standings
        .iter_enumerated()
        .map(|(side, standings)| winner(measurements, side, standings))
        .collect();
    let members = winners
        .iter_enumerated()
        .filter_map(|(side, best)| Some((side, measurements.plan.cells[(*best)?].vars())));
    let members = members.collect();
    session.change_cell(last, |state| state.winners = winners);
    alone(session, last, members).await?;
    if is_fixed && let Some(finding) = drift_between_cells(session.measurements(), &standings, last)
    {
        session.warn(finding);
    }
    Ok(())
}

/// Returns the sides that take part in a cell, each with the cell's variables.
fn members(measurements: &Measurements, cell: CellId) -> Vec<(SideId, Vars)> {
    let plan = &measurements.plan;
    let sides = plan
        .sides
        .keys()
        .filter(|side| !measurements.has_failed_everywhere(*side));
    sides.map(|side| (side, plan.cells[cell].vars())).collect()
}

fn no_standings<L>(session: &Session<L>) -> PerSide<Standings> {
    vec![Standings::default(); session.plan().sides.len()].into()
}

fn time_left(session: &Session<impl Launcher>) -> Option<Duration> {
    let limit = session.plan().spec.schedule.max_time()?;
    Some(limit.saturating_sub(session.launcher.now()))
}

/// Measures one cell to its end, using all the time that is left.
async fn alone(
    session: &mut Session<'_, impl Launcher>,
    cell: CellId,
    members: Vec<(SideId, Vars)>,
) -> Result<(), CutShort> {
    if !session.can_give_a_result() || members.is_empty() {
        return Ok(());
    }
    let time_left = time_left(session).unwrap_or(DEFAULT_MAX_TIME);
    let cell_rounds = Rotation::prepare(session, cell, members, time_left).await?;
    let is_traced = traced::is_wanted(session) && !session.plan().cells[cell].is_swept();
    let for_tracing = cell_rounds.round_time()
        * if is_traced {
            traced::USUAL_ROUNDS as u32
        } else {
            0
        };
    let deadline = session
        .plan()
        .spec
        .schedule
        .max_time()
        .map(|limit| limit - for_tracing.min(limit / WINNERS_PART));
    let finished = Race::new(vec![cell_rounds], deadline)
        .run(session, &mut no_standings(session))
        .await?;
    for cell_rounds in finished.into_iter().filter(|_| is_traced) {
        cell_rounds.trace(session).await?;
    }
    Ok(())
}

/// Measures a sweep's cells one after another, as the fixed schedule does, and ranks them by their
/// medians. `best` is the final cell, which is kept for the winners and is not measured here.
async fn one_after_another(
    session: &mut Session<'_, impl Launcher>,
    best: CellId,
) -> Result<PerSide<Standings>, CutShort> {
    for cell in (0..best.0).map(CellId) {
        alone(session, cell, members(session.measurements(), cell)).await?;
        if cell == CellId::FIRST {
            session.tell(Event::Forecast(session.launcher.now() * best.0 as u32));
        }
    }
    let mut standings = no_standings(session);
    let measurements = session.measurements();
    for (cell, launches) in measurements.by_cell().iter_enumerated() {
        for (side, standings) in standings.iter_mut_enumerated() {
            let median = stats::median(launches.values(side, MetricId::FIRST));
            if median.is_finite() {
                standings.push(cell, 0, race::merit(measurements, median));
            }
        }
    }
    Ok(standings)
}

/// Measures a sweep's cells in interleaved rounds, entering as many as time allows, and returns
/// each side's ranking of them. `best` is the final cell, which is kept for the winners and is not
/// measured here.
async fn raced(
    session: &mut Session<'_, impl Launcher>,
    best: CellId,
) -> Result<PerSide<Standings>, CutShort> {
    let mut entered: Vec<Rotation> = Vec::new();
    // This is the shortest round time so far, since priming launches may include compiling.
    let mut round_time = Duration::MAX;
    let min_rounds_per_cell = 1 + FEWEST_ROUNDS as u32;
    for cell in (0..best.0).map(CellId) {
        // Time is needed for the cells already entered, for this cell, and for the winners.
        let rounds_owed = (FEWEST_ROUNDS * entered.len()) as u32 + 2 * min_rounds_per_cell;
        let is_affordable = |session: &Session<_>, round_time: Duration| {
            time_left(session).is_none_or(|left| round_time.saturating_mul(rounds_owed) <= left)
        };
        if let [only] = &mut entered[..]
            && !is_affordable(session, round_time)
        {
            only.play_a_round(session, Duration::ZERO).await?;
            round_time = only.round_time();
        }
        if !session.can_give_a_result()
            || !(entered.is_empty() || is_affordable(session, round_time))
        {
            break;
        }
        let share =
            time_left(session).map_or(DEFAULT_MAX_TIME, |left| left / (best.0 - cell.0 + 1) as u32);
        let members = members(session.measurements(), cell);
        let cell_rounds = Rotation::prepare(session, cell, members, share).await?;
        if cell_rounds.is_worthwhile(session) {
            round_time = round_time.min(cell_rounds.round_time());
            entered.push(cell_rounds);
        }
    }
    let deadline = session.plan().spec.schedule.max_time().map(|limit| {
        let kept = (limit / WINNERS_PART).max(round_time.saturating_mul(min_rounds_per_cell));
        limit.saturating_sub(kept)
    });
    let mut standings = no_standings(session);
    Race::new(entered, deadline)
        .run(session, &mut standings)
        .await?;
    Ok(standings)
}

/// Returns the best cell for `side`. A cell that was dropped for being behind wins only if all
/// those ahead of it failed later.
fn winner(measurements: &Measurements, side: SideId, standings: &Standings) -> Option<CellId> {
    let is_complete = |cell: CellId| {
        measurements.cells[cell].ending != Ending::Unfinished
            && !measurements.has_failed(side, cell)
    };
    standings
        .leader(|cell| is_complete(cell) && race::is_a_contender(measurements, side, cell))
        .or_else(|| standings.leader(is_complete))
}

/// Returns a warning if a side's winning cell, measured again as the cell `best`, has changed by
/// more than both its lead over the runner-up and the margin. The ranking may then be due to drift.
fn drift_between_cells(
    measurements: &Measurements,
    standings: &PerSide<Standings>,
    best: CellId,
) -> Option<Finding> {
    let by_cell = measurements.by_cell();
    standings.iter_enumerated().find_map(|(side, standings)| {
        let winner = measurements.cells[best].winners[side]?;
        let second = standings.leader(|cell| cell != winner)?;
        let [then, now] =
            [winner, best].map(|cell| stats::median(by_cell[cell].values(side, MetricId::FIRST)));
        let moved = (now / then).ln();
        let pct = stats::percent(moved);
        let matters = moved.abs() > standings.lead(winner, second)
            && pct.abs() > measurements.plan.margin_pct;
        matters.then_some(Finding::DriftBetweenCells { side, pct })
    })
}
