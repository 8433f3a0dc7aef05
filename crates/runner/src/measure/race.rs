//! Interleaves the rounds of a sweep's cells, so that drift in the machine favours none of them.
//! Cells that fall clearly behind are dropped early. A run without a sweep uses the same loop, with
//! a single cell.

use super::cell_rounds::{CellRounds, RoundOutcome};
use super::launcher::Launcher;
use super::order;
use super::session::{MeasurementSession, RunInterrupted};
use super::stopping::{StopDecision, is_a_checkpoint};
use bench_core::model::{
    CellEnding, CellId, DEFAULT_MAX_TIME, Measurements, PerSide, RunEvent, SideId,
};
use bench_core::stats::{self, SideSweepLogScores};
use std::time::Duration;

/// Runs one round of each cell in turn, until every cell has finished or has been dropped for being
/// clearly worse than the best.
pub struct CellRace<'a> {
    running: Vec<CellRounds<'a>>,
    /// When all cells must have finished, on the launcher's clock. Without a deadline, each cell
    /// gets the default time limit to itself.
    deadline: Option<Duration>,
    rounds: usize,
}

impl<'a> CellRace<'a> {
    pub fn new(running: Vec<CellRounds<'a>>, deadline: Option<Duration>) -> CellRace<'a> {
        CellRace {
            running,
            deadline,
            rounds: 0,
        }
    }

    /// Runs the race to its end, updating `standings`. Returns the cells that ended by their own
    /// stopping decision.
    pub async fn run(
        mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        standings: &mut PerSide<SideSweepLogScores>,
    ) -> Result<Vec<CellRounds<'a>>, RunInterrupted> {
        let mut finished = Vec::new();
        let mut random = order::seeded_rng(session.plan(), None);
        let has_several_cells = self.running.len() > 1;
        loop {
            let time_left = self.time_left(session.launcher.now());
            finished.extend(self.running.extract_if(.., |cell_rounds| {
                let StopDecision::Stop(ending) =
                    cell_rounds.decide(session, time_left(cell_rounds))
                else {
                    return false;
                };
                cell_rounds.finish(session, ending);
                true
            }));
            if has_several_cells && session.plan().may_drop_cells() && is_a_checkpoint(self.rounds)
            {
                self.drop_losing_cells(session, standings);
            }
            let Some(first) = self.running.first() else {
                return Ok(finished);
            };
            if has_several_cells {
                session.emit(RunEvent::SweepProgress {
                    rounds: self.rounds,
                    cells_left: self.running.len(),
                    round_time: self.round_time(),
                });
            } else if let Some(interim) = first.interim_result(session, time_left(first)) {
                session.emit(RunEvent::RoundFinished(interim));
            }
            // Each random order of the cells is followed by its reverse, which cancels drift.
            if self.rounds.is_multiple_of(2) {
                random.shuffle(&mut self.running);
            } else {
                self.running.reverse();
            }
            self.run_round(session, standings).await?;
        }
    }

    fn round_time(&self) -> Duration {
        self.running.iter().map(CellRounds::round_time).sum()
    }

    /// Returns a function that gives a cell's remaining time. A shared deadline is divided so that
    /// all cells get the same number of rounds.
    fn time_left(&self, now: Duration) -> impl Fn(&CellRounds) -> Duration + use<> {
        let shared = self.deadline.map(|deadline| deadline.saturating_sub(now));
        let whole_round = self.round_time();
        move |cell_rounds| match shared {
            None => DEFAULT_MAX_TIME.saturating_sub(cell_rounds.spent()),
            Some(left) if whole_round.is_zero() => left,
            Some(left) => left.mul_f64(cell_rounds.round_time().div_duration_f64(whole_round)),
        }
    }

    async fn run_round(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        standings: &mut PerSide<SideSweepLogScores>,
    ) -> Result<(), RunInterrupted> {
        self.rounds += 1;
        let time_left = self.time_left(session.launcher.now());
        for cell_rounds in &mut self.running {
            let cell = cell_rounds.cell();
            match cell_rounds
                .run_round(session, time_left(cell_rounds))
                .await?
            {
                RoundOutcome::AllRoundsDiscarded => {
                    standings.iter_mut().for_each(|it| it.remove(cell))
                }
                RoundOutcome::FirstMetricValues(values)
                    if session.plan().cells[cell].is_swept() =>
                {
                    for (side, value) in values {
                        standings[side].push(
                            cell,
                            self.rounds,
                            log_score(session.measurements(), value),
                        );
                    }
                }
                RoundOutcome::FirstMetricValues(_) => {}
            }
        }
        Ok(())
    }

    /// Drops the cells that are clearly behind for every side, and ends the race once each side's
    /// winner is known.
    fn drop_losing_cells(
        &mut self,
        session: &mut MeasurementSession<impl Launcher>,
        standings: &PerSide<SideSweepLogScores>,
    ) {
        let measurements = session.measurements();
        let behind: PerSide<_> = standings
            .iter_enumerated()
            .map(|(side, standings)| {
                standings.behind(|cell| is_a_contender(measurements, side, cell))
            })
            .collect();
        self.running.retain(|cell_rounds| {
            let is_behind = |side: &SideId| behind[*side].contains(&cell_rounds.cell());
            let is_dropped = cell_rounds.sides().iter().all(is_behind);
            if is_dropped {
                cell_rounds.finish(session, CellEnding::Dropped);
            }
            !is_dropped
        });
        // The winners are measured again afterwards, so more rounds are wasted once they are known.
        let measurements = session.measurements();
        let is_decided = standings.iter_enumerated().all(|(side, standings)| {
            let can_still_win =
                |cell| is_a_contender(measurements, side, cell) && !behind[side].contains(&cell);
            let leader = standings.leader(can_still_win);
            standings
                .leader(|cell| can_still_win(cell) && Some(cell) != leader)
                .is_none()
        });
        if is_decided && self.rounds >= stats::min_rounds(measurements.plan.order()) {
            for cell_rounds in self.running.drain(..) {
                cell_rounds.finish(session, CellEnding::Done);
            }
        }
    }
}

/// Converts a value of the first metric to a score for ranking cells. A higher score is better, and
/// a difference of scores is the logarithm of a ratio.
pub fn log_score(measurements: &Measurements, value: f64) -> f64 {
    let first = measurements.metrics.first();
    first.map_or(1.0, |metric| metric.better.sign()) * stats::log_allowing_zero(value)
}

/// Returns whether `cell` can still win for `side`: it was not dropped, and the side did not fail
/// in it.
pub fn is_a_contender(measurements: &Measurements, side: SideId, cell: CellId) -> bool {
    measurements.cells[cell].ending != CellEnding::Dropped && !measurements.has_failed(side, cell)
}
