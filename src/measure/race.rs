//! Cells take their rounds in turns, so that drift favours none. Outside a sweep there is just one.

use super::evidence::{Decision, is_a_checkpoint};
use super::launcher::Launcher;
use super::order;
use super::rotation::{Played, Rotation};
use super::session::{CutShort, Session};
use crate::model::{CellId, DEFAULT_MAX_TIME, Ending, Event, Measurements, PerSide, SideId};
use crate::stats::{self, Standings};
use std::time::Duration;

pub struct Race<'a> {
    running: Vec<Rotation<'a>>,
    /// Without one, each cell has the default time to itself.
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

    /// Returns the cells that came to their own end.
    pub async fn run(
        mut self,
        session: &mut Session<'_, impl Launcher>,
        standings: &mut PerSide<Standings>,
    ) -> Result<Vec<Rotation<'a>>, CutShort> {
        let mut finished = Vec::new();
        let mut random = order::random(session.plan(), None);
        let is_of_several = self.running.len() > 1;
        loop {
            let time_left = self.time_left(session.launcher.now());
            finished.extend(self.running.extract_if(.., |rotation| {
                let Decision::Stop(ending) = rotation.decide(session, time_left(rotation)) else {
                    return false;
                };
                rotation.finish(session, ending);
                true
            }));
            if is_of_several && session.plan().may_drop_cells() && is_a_checkpoint(self.rounds) {
                self.drop_those_behind(session, standings);
            }
            let Some(first) = self.running.first() else {
                return Ok(finished);
            };
            if is_of_several {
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

    /// For each cell. Under one deadline all get as many rounds.
    fn time_left(&self, now: Duration) -> impl Fn(&Rotation) -> Duration + use<> {
        let shared = self.deadline.map(|deadline| deadline.saturating_sub(now));
        let whole_round = self.round_time();
        move |rotation| match shared {
            None => DEFAULT_MAX_TIME.saturating_sub(rotation.spent()),
            Some(left) if whole_round.is_zero() => left,
            Some(left) => left.mul_f64(rotation.round_time().div_duration_f64(whole_round)),
        }
    }

    async fn play_a_round(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        standings: &mut PerSide<Standings>,
    ) -> Result<(), CutShort> {
        self.rounds += 1;
        let time_left = self.time_left(session.launcher.now());
        for rotation in &mut self.running {
            let cell = rotation.cell();
            match rotation.play_a_round(session, time_left(rotation)).await? {
                Played::Restarted => standings.iter_mut().for_each(|side| side.remove(cell)),
                Played::Figures(figures) if session.plan().cells[cell].is_swept() => {
                    for (side, value) in figures {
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
        self.running.retain(|rotation| {
            let is_behind = |side: &SideId| behind[*side].contains(&rotation.cell());
            let is_dropped = rotation.sides().iter().all(is_behind);
            if is_dropped {
                rotation.finish(session, Ending::Dropped);
            }
            !is_dropped
        });
        // The winners are measured afresh, so once they are known more rounds would do that twice.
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
            for rotation in self.running.drain(..) {
                rotation.finish(session, Ending::Done);
            }
        }
    }
}

/// A figure of the first metric, such that higher is better and differences are ratios.
pub fn merit(measurements: &Measurements, value: f64) -> f64 {
    let first = measurements.metrics.first();
    first.map_or(1.0, |metric| metric.better.sign()) * stats::logarithm(value)
}

pub fn is_a_contender(measurements: &Measurements, side: SideId, cell: CellId) -> bool {
    measurements.cells[cell].ending != Ending::Dropped && !measurements.has_failed(side, cell)
}
