//! Interleaves the rounds of a sweep's cells, so that drift in the machine favours none of them.
//! Cells that fall clearly behind are dropped early. A run without a sweep uses the same loop, with
//! a single cell.

use super::evidence::{Decision, is_a_checkpoint};
use super::launcher::Launcher;
use super::order;
use super::rotation::{Played, Rotation};
use super::session::{CutShort, Session};
use bench_core::model::{CellId, DEFAULT_MAX_TIME, Ending, Event, Measurements, PerSide, SideId};
use bench_core::stats::{self, Standings};
use std::time::Duration;

/// Runs one round of each cell in turn, until every cell has finished or has been dropped for being
/// clearly worse than the best.
pub struct Race<'a> {
    running: Vec<Rotation<'a>>,
    /// When all cells must have finished, on the launcher's clock. Without a deadline, each cell
    /// gets the default time limit to itself.
    deadline: Option<Duration>,
    rounds: usize,
}

impl<'a> Race<'a> {
    pub fn new(running: Vec<Rotation<'a>>, deadline: Option<Duration>) -> Race<'a> {
        Race {
            running,
            deadline,
            rounds: 0,
        }
    }

    /// Runs the race to its end, updating `standings`. Returns the cells that ended by their own
    /// stopping decision.
    pub async fn run(
        mut self,
        session: &mut Session<'_, impl Launcher>,
        standings: &mut PerSide<Standings>,
    ) -> Result<Vec<Rotation<'a>>, CutShort> {
        let mut finished = Vec::new();
        let mut random = order::random(session.plan(), None);
        let has_several_cells = self.running.len() > 1;
        loop {
            let time_left = self.time_left(session.launcher.now());
            finished.extend(self.running.extract_if(.., |cell_rounds| {
                let Decision::Stop(ending) = cell_rounds.decide(session, time_left(cell_rounds))
                else {
                    return false;
                };
                cell_rounds.finish(session, ending);
                true
            }));
            if has_several_cells && session.plan().may_drop_cells() && is_a_checkpoint(self.rounds)
            {
                self.drop_those_behind(session, standings);
            }
            let Some(first) = self.running.first() else {
                return Ok(finished);
            };
            if has_several_cells {
                session.tell(Event::Race {
                    rounds: self.rounds,
                    cells_left: self.running.len(),
                    round_time: self.round_time(),
                });
            } else if !session.plan().spec.schedule.is_fixed()
                && let Some(standing) = first.standing(session, time_left(first))
            {
                session.tell(Event::Standing(standing));
            }
            if self.rounds.is_multiple_of(2) {
                random.shuffle(&mut self.running);
            } else {
                self.running.reverse();
            }
            self.play_a_round(session, standings).await?;
        }
    }

    fn round_time(&self) -> Duration {
        self.running.iter().map(Rotation::round_time).sum()
    }

    /// Returns a function that gives a cell's remaining time. A shared deadline is divided so that
    /// all cells get the same number of rounds.
    fn time_left(&self, now: Duration) -> impl Fn(&Rotation) -> Duration + use<> {
        let shared = self.deadline.map(|deadline| deadline.saturating_sub(now));
        let whole_round = self.round_time();
        move |cell_rounds| match shared {
            None => DEFAULT_MAX_TIME.saturating_sub(cell_rounds.spent()),
            Some(left) if whole_round.is_zero() => left,
            Some(left) => left.mul_f64(cell_rounds.round_time().div_duration_f64(whole_round)),
        }
    }

    async fn play_a_round(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        standings: &mut PerSide<Standings>,
    ) -> Result<(), CutShort> {
        self.rounds += 1;
        let time_left = self.time_left(session.launcher.now());
        for cell_rounds in &mut self.running {
            let cell = cell_rounds.cell();
            match cell_rounds
                .play_a_round(session, time_left(cell_rounds))
                .await?
            {
                Played::Restarted => standings.iter_mut().for_each(|side| side.remove(cell)),
                Played::Figures(values) if session.plan().cells[cell].is_swept() => {
                    for (side, value) in values {
                        standings[side].push(
                            cell,
                            self.rounds,
                            merit(session.measurements(), value),
                        );
                    }
                }
                Played::Figures(_) => {}
            }
        }
        Ok(())
    }

    /// Drops the cells that are clearly behind for every side, and ends the race once each side's
    /// winner is known.
    fn drop_those_behind(
        &mut self,
        session: &mut Session<impl Launcher>,
        standings: &PerSide<Standings>,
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
                cell_rounds.finish(session, Ending::Dropped);
            }
            !is_dropped
        });
        // The winners are measured again afterwards, so more rounds are wasted once they are known.
        let measurements = session.measurements();
        let is_decided = standings.iter_enumerated().all(|(side, standings)| {
            let is_open =
                |cell| is_a_contender(measurements, side, cell) && !behind[side].contains(&cell);
            let leader = standings.leader(is_open);
            standings
                .leader(|cell| is_open(cell) && Some(cell) != leader)
                .is_none()
        });
        if is_decided && self.rounds >= stats::min_rounds(measurements.plan.order()) {
            for cell_rounds in self.running.drain(..) {
                cell_rounds.finish(session, Ending::Done);
            }
        }
    }
}

/// Converts a value of the first metric to a score for ranking cells. A higher score is better, and
/// a difference of scores is the logarithm of a ratio.
pub fn merit(measurements: &Measurements, value: f64) -> f64 {
    let first = measurements.metrics.first();
    first.map_or(1.0, |metric| metric.better.sign()) * stats::logarithm(value)
}

/// Returns whether `cell` can still win for `side`: it was not dropped, and the side did not fail
/// in it.
pub fn is_a_contender(measurements: &Measurements, side: SideId, cell: CellId) -> bool {
    measurements.cells[cell].ending != Ending::Dropped && !measurements.has_failed(side, cell)
}
