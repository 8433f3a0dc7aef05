//! Drives a whole run: it measures each cell (one combination of swept settings) and divides the
//! time limit among them. In a sweep it then picks each side's best cell and measures those winners
//! again, since a winner's first values tend to be high by luck.

use super::cell_rounds::CellRounds;
use super::launcher::Launcher;
use super::race::{self, CellRace};
use super::session::{MeasurementSession, RunEventCallback, RunInterrupted, rounded_seconds};
use super::stopping::MIN_ROUNDS;
use super::traced;
use bench_core::model::{
    CellEnding, CellId, DEFAULT_MAX_TIME, Finding, Measurements, MetricId, PerSide, RunCompletion,
    RunEvent, SideId, Vars,
};
use bench_core::stats::{self, SweepStandings};
use bench_read::recipe::Recipe;
use std::time::Duration;

/// A sweep reserves its `--max-time` divided by this for measuring the winning cells again, since
/// they give its result. At most the same share is reserved for launches that trace kernels.
const RESERVED_TIME_DIVISOR: u32 = 4;

/// Carries out the plan in `measurements`, which must hold no launches yet, and returns them filled
/// in. `on_event` is told of each step.
pub async fn measure<'a>(
    measurements: Measurements,
    recipe: &'a Recipe,
    launcher: &'a mut impl Launcher,
    on_event: RunEventCallback<'a>,
) -> Measurements {
    let mut session = MeasurementSession::new(measurements, recipe, launcher, on_event);
    let completion = match measure_all_cells(&mut session).await {
        Ok(()) => RunCompletion::Finished,
        Err(RunInterrupted) => RunCompletion::CutShort,
    };
    let seconds = rounded_seconds(session.launcher.now());
    Measurements {
        completion,
        seconds,
        ..session.into_measurements()
    }
}

async fn measure_all_cells(
    session: &mut MeasurementSession<'_, impl Launcher>,
) -> Result<(), RunInterrupted> {
    let plan = session.plan();
    let last = CellId(plan.cells.len() - 1);
    if !plan.is_sweep() {
        let members = sides_in_cell(session.measurements(), last);
        return measure_one_cell(session, last, members).await;
    }
    let is_fixed = plan.spec.schedule.is_fixed();
    let standings = if is_fixed {
        measure_cells_in_sequence(session, last).await?
    } else {
        race_cells(session, last).await?
    };
    let measurements = session.measurements();
    let winners: PerSide<Option<CellId>> = standings
        .iter_enumerated()
        .map(|(side, standings)| winning_cell(measurements, side, standings))
        .collect();
    let members = winners
        .iter_enumerated()
        .filter_map(|(side, best)| Some((side, measurements.plan.cells[(*best)?].vars())));
    let members = members.collect();
    session.change_cell(last, |state| state.winners = winners);
    measure_one_cell(session, last, members).await?;
    if is_fixed && let Some(finding) = drift_between_cells(session.measurements(), &standings, last)
    {
        session.warn(finding);
    }
    Ok(())
}

/// Returns the sides that take part in a cell, each with the cell's variables.
fn sides_in_cell(measurements: &Measurements, cell: CellId) -> Vec<(SideId, Vars)> {
    let plan = &measurements.plan;
    let sides = plan
        .sides
        .keys()
        .filter(|side| !measurements.has_failed_everywhere(*side));
    sides.map(|side| (side, plan.cells[cell].vars())).collect()
}

fn empty_standings<L>(session: &MeasurementSession<L>) -> PerSide<SweepStandings> {
    vec![SweepStandings::default(); session.plan().sides.len()].into()
}

fn time_left(session: &MeasurementSession<impl Launcher>) -> Option<Duration> {
    let limit = session.plan().spec.schedule.max_time()?;
    Some(limit.saturating_sub(session.launcher.now()))
}

/// Measures one cell to its end, using all the time that is left.
async fn measure_one_cell(
    session: &mut MeasurementSession<'_, impl Launcher>,
    cell: CellId,
    members: Vec<(SideId, Vars)>,
) -> Result<(), RunInterrupted> {
    if !session.can_give_a_result() || members.is_empty() {
        return Ok(());
    }
    let time_left = time_left(session).unwrap_or(DEFAULT_MAX_TIME);
    let cell_rounds = CellRounds::prepare(session, cell, members, time_left).await?;
    let is_traced = traced::is_wanted(session) && !session.plan().cells[cell].is_swept();
    let for_tracing = cell_rounds.round_time()
        * if is_traced {
            traced::DEFAULT_TRACED_ROUNDS as u32
        } else {
            0
        };
    let deadline = session
        .plan()
        .spec
        .schedule
        .max_time()
        .map(|limit| limit - for_tracing.min(limit / RESERVED_TIME_DIVISOR));
    let finished = CellRace::new(vec![cell_rounds], deadline)
        .run(session, &mut empty_standings(session))
        .await?;
    for cell_rounds in finished.into_iter().filter(|_| is_traced) {
        cell_rounds.run_traced_rounds(session).await?;
    }
    Ok(())
}

/// Measures a sweep's cells one after another, as the fixed schedule does, and ranks them by their
/// medians. `best` is the final cell, which is kept for the winners and is not measured here.
async fn measure_cells_in_sequence(
    session: &mut MeasurementSession<'_, impl Launcher>,
    best: CellId,
) -> Result<PerSide<SweepStandings>, RunInterrupted> {
    for cell in (0..best.0).map(CellId) {
        measure_one_cell(session, cell, sides_in_cell(session.measurements(), cell)).await?;
        if cell == CellId::FIRST {
            session.emit(RunEvent::SweepForecast(
                session.launcher.now() * best.0 as u32,
            ));
        }
    }
    let mut standings = empty_standings(session);
    let measurements = session.measurements();
    for (cell, launches) in measurements.by_cell().iter_enumerated() {
        for (side, standings) in standings.iter_mut_enumerated() {
            let median = stats::median(launches.values(side, MetricId::FIRST));
            if median.is_finite() {
                standings.push(cell, 0, race::log_score(measurements, median));
            }
        }
    }
    Ok(standings)
}

/// Measures a sweep's cells in interleaved rounds, entering as many as time allows, and returns
/// each side's ranking of them. `best` is the final cell, which is kept for the winners and is not
/// measured here.
async fn race_cells(
    session: &mut MeasurementSession<'_, impl Launcher>,
    best: CellId,
) -> Result<PerSide<SweepStandings>, RunInterrupted> {
    let mut entered: Vec<CellRounds> = Vec::new();
    // This is the shortest round time so far, since priming launches may include compiling.
    let mut round_time = Duration::MAX;
    let min_rounds_per_cell = 1 + MIN_ROUNDS as u32;
    for cell in (0..best.0).map(CellId) {
        // Time is needed for the cells already entered, for this cell, and for the winners.
        let rounds_owed = (MIN_ROUNDS * entered.len()) as u32 + 2 * min_rounds_per_cell;
        let is_affordable = |session: &MeasurementSession<_>, round_time: Duration| {
            time_left(session).is_none_or(|left| round_time.saturating_mul(rounds_owed) <= left)
        };
        if let [only] = &mut entered[..]
            && !is_affordable(session, round_time)
        {
            only.run_round(session, Duration::ZERO).await?;
            round_time = only.round_time();
        }
        if !session.can_give_a_result()
            || !(entered.is_empty() || is_affordable(session, round_time))
        {
            break;
        }
        let share =
            time_left(session).map_or(DEFAULT_MAX_TIME, |left| left / (best.0 - cell.0 + 1) as u32);
        let members = sides_in_cell(session.measurements(), cell);
        let cell_rounds = CellRounds::prepare(session, cell, members, share).await?;
        if cell_rounds.is_worth_measuring(session) {
            round_time = round_time.min(cell_rounds.round_time());
            entered.push(cell_rounds);
        }
    }
    let deadline = session.plan().spec.schedule.max_time().map(|limit| {
        let kept =
            (limit / RESERVED_TIME_DIVISOR).max(round_time.saturating_mul(min_rounds_per_cell));
        limit.saturating_sub(kept)
    });
    let mut standings = empty_standings(session);
    CellRace::new(entered, deadline)
        .run(session, &mut standings)
        .await?;
    Ok(standings)
}

/// Returns the best cell for `side`. A cell that was dropped for being behind wins only if all
/// those ahead of it failed later.
fn winning_cell(
    measurements: &Measurements,
    side: SideId,
    standings: &SweepStandings,
) -> Option<CellId> {
    let is_complete = |cell: CellId| {
        measurements.cells[cell].ending != CellEnding::Unfinished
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
    standings: &PerSide<SweepStandings>,
    best: CellId,
) -> Option<Finding> {
    let by_cell = measurements.by_cell();
    standings.iter_enumerated().find_map(|(side, standings)| {
        let winner = measurements.cells[best].winners[side]?;
        let second = standings.leader(|cell| cell != winner)?;
        let [then, now] =
            [winner, best].map(|cell| stats::median(by_cell[cell].values(side, MetricId::FIRST)));
        let moved = (now / then).ln();
        let pct = stats::log_ratio_to_pct(moved);
        let matters = moved.abs() > standings.lead(winner, second)
            && pct.abs() > measurements.plan.margin_pct;
        matters.then_some(Finding::DriftBetweenCells { side, pct })
    })
}
