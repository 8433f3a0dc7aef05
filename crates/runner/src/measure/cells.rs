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
use bench_core::stats::{self, SideSweepLogScores};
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
    let last_cell = CellId(plan.cells.len() - 1);
    if !plan.is_sweep() {
        let sides = sides_in_cell(session.measurements(), last_cell);
        return measure_one_cell(session, last_cell, sides).await;
    }
    let is_fixed = plan.spec.schedule.is_fixed();
    let standings = if is_fixed {
        measure_cells_in_sequence(session, last_cell).await?
    } else {
        race_cells(session, last_cell).await?
    };
    let measurements = session.measurements();
    let winners: PerSide<Option<CellId>> = standings
        .iter_enumerated()
        .map(|(side, standings)| winning_cell(measurements, side, standings))
        .collect();
    let sides = winners
        .iter_enumerated()
        .filter_map(|(side, winner)| Some((side, measurements.plan.cells[(*winner)?].vars())));
    let sides = sides.collect();
    session.change_cell(last_cell, |state| state.best_cells = winners);
    measure_one_cell(session, last_cell, sides).await?;
    if is_fixed
        && let Some(finding) = drift_between_cells(session.measurements(), &standings, last_cell)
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

fn empty_standings<L>(session: &MeasurementSession<L>) -> PerSide<SideSweepLogScores> {
    vec![SideSweepLogScores::default(); session.plan().sides.len()].into()
}

fn time_left(session: &MeasurementSession<impl Launcher>) -> Option<Duration> {
    let limit = session.plan().spec.schedule.max_time()?;
    Some(limit.saturating_sub(session.launcher.now()))
}

/// Measures one cell to its end, using all the time that is left.
async fn measure_one_cell(
    session: &mut MeasurementSession<'_, impl Launcher>,
    cell: CellId,
    sides: Vec<(SideId, Vars)>,
) -> Result<(), RunInterrupted> {
    if !session.can_give_a_result() || sides.is_empty() {
        return Ok(());
    }
    let time_left = time_left(session).unwrap_or(DEFAULT_MAX_TIME);
    let cell_rounds = CellRounds::prepare(session, cell, sides, time_left).await?;
    let mut extra_purposes = traced::wanted_purposes(session);
    extra_purposes.retain(|_| !session.plan().cells[cell].is_swept());
    let extra_rounds = traced::DEFAULT_TRACED_ROUNDS * extra_purposes.len();
    let tracing_time = cell_rounds.round_time() * extra_rounds as u32;
    let limit = session.plan().spec.schedule.max_time();
    let before_tracing = limit.map(|limit| limit - tracing_time.min(limit / RESERVED_TIME_DIVISOR));
    cell_rounds.reserve_retuning_time(session, before_tracing.unwrap_or_default() / 2);
    let finished = CellRace::new(vec![cell_rounds], before_tracing)
        .run(session, &mut empty_standings(session))
        .await?;
    for mut cell_rounds in finished {
        let deadline = before_tracing.unwrap_or(session.launcher.now() + DEFAULT_MAX_TIME);
        cell_rounds.retune(session, deadline).await?;
        for &purpose in &extra_purposes {
            cell_rounds.run_extra_rounds(session, purpose).await?;
        }
    }
    Ok(())
}

/// Measures a sweep's cells one after another, as the fixed schedule does, and ranks them by their
/// medians. It leaves out `winners_cell`, the last one, in which the winners are measured again.
async fn measure_cells_in_sequence(
    session: &mut MeasurementSession<'_, impl Launcher>,
    winners_cell: CellId,
) -> Result<PerSide<SideSweepLogScores>, RunInterrupted> {
    for cell in (0..winners_cell.0).map(CellId) {
        measure_one_cell(session, cell, sides_in_cell(session.measurements(), cell)).await?;
        if cell == CellId::FIRST {
            session.emit(RunEvent::SweepTimeLeft(
                session.launcher.now() * winners_cell.0 as u32,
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
/// each side's ranking of them. It leaves out `winners_cell`, the last one, in which the winners
/// are measured again.
async fn race_cells(
    session: &mut MeasurementSession<'_, impl Launcher>,
    winners_cell: CellId,
) -> Result<PerSide<SideSweepLogScores>, RunInterrupted> {
    let mut entered: Vec<CellRounds> = Vec::new();
    // The estimate is the shortest round time so far, since priming launches may include compiling.
    let mut round_time = Duration::MAX;
    let min_rounds_per_cell = 1 + MIN_ROUNDS as u32;
    for cell in (0..winners_cell.0).map(CellId) {
        // Time is needed for the cells already entered, for this cell, and for the winners.
        let rounds_needed = (MIN_ROUNDS * entered.len()) as u32 + 2 * min_rounds_per_cell;
        let is_affordable = |session: &MeasurementSession<_>, round_time: Duration| {
            time_left(session).is_none_or(|left| round_time.saturating_mul(rounds_needed) <= left)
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
        let time_share = time_left(session).map_or(DEFAULT_MAX_TIME, |left| {
            left / (winners_cell.0 - cell.0 + 1) as u32
        });
        let sides = sides_in_cell(session.measurements(), cell);
        let cell_rounds = CellRounds::prepare(session, cell, sides, time_share).await?;
        if cell_rounds.is_worth_measuring(session) {
            round_time = round_time.min(cell_rounds.round_time());
            entered.push(cell_rounds);
        }
    }
    let deadline = session.plan().spec.schedule.max_time().map(|limit| {
        let reserved =
            (limit / RESERVED_TIME_DIVISOR).max(round_time.saturating_mul(min_rounds_per_cell));
        limit.saturating_sub(reserved)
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
    standings: &SideSweepLogScores,
) -> Option<CellId> {
    let is_complete = |cell: CellId| {
        measurements.cells[cell].ending != CellEnding::Unfinished
            && !measurements.has_failed(side, cell)
    };
    standings
        .leader(|cell| is_complete(cell) && race::is_a_contender(measurements, side, cell))
        .or_else(|| standings.leader(is_complete))
}

/// Returns a warning if a side's winning cell, measured again in `winners_cell`, has changed by
/// more than both its lead over the runner-up and the margin. The ranking may then be due to drift.
fn drift_between_cells(
    measurements: &Measurements,
    standings: &PerSide<SideSweepLogScores>,
    winners_cell: CellId,
) -> Option<Finding> {
    let by_cell = measurements.by_cell();
    standings.iter_enumerated().find_map(|(side, standings)| {
        let winner = measurements.cells[winners_cell].best_cells[side]?;
        let runner_up = standings.leader(|cell| cell != winner)?;
        let [in_sweep, remeasured] = [winner, winners_cell]
            .map(|cell| stats::median(by_cell[cell].values(side, MetricId::FIRST)));
        let log_change = (remeasured / in_sweep).ln();
        let pct = stats::log_ratio_to_pct(log_change);
        let matters = log_change.abs() > standings.lead(winner, runner_up)
            && pct.abs() > measurements.plan.margin_pct;
        matters.then_some(Finding::DriftBetweenCells { side, pct })
    })
}
