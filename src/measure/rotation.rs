//! One cell's rounds: a turn of every side, again and again, until it is time to stop.

use super::aim;
use super::batches::Batches;
use super::evidence::{Decision, Evidence, Headway};
use super::launcher::Launcher;
use super::lineup::Lineup;
use super::narrowing;
use super::order::Shuffle;
use super::rhythm::Rhythm;
use super::session::{CutShort, Session};
use super::traced;
use crate::model::{CellId, Ending, MetricId, Round, Schedule, SideId, Standing, Vars};
use crate::stats;
use std::time::Duration;

/// So many rounds bound the record, however quick the program is.
const MAX_ROUNDS: usize = 20_000;
/// Even when time is up.
pub const FEWEST_ROUNDS: usize = 2;

pub struct Rotation<'a> {
    lineup: Lineup<'a>,
    rhythm: Rhythm,
    shuffle: Shuffle,
    batches: Batches,
    evidence: Evidence,
    rounds: usize,
    /// What the cell had spent before the first of them.
    spent_before: Duration,
}

pub enum Played {
    /// Each side's figure for the first metric.
    Figures(Vec<(SideId, f64)>),
    /// The rounds so far are void.
    Restarted,
}

impl<'a> Rotation<'a> {
    /// Verifies the sides, and fills their caches.
    pub async fn prepare(
        session: &mut Session<'a, impl Launcher>,
        cell: CellId,
        sides: Vec<(SideId, Vars)>,
        time_left: Duration,
    ) -> Result<Rotation<'a>, CutShort> {
        session.change_cell(cell, |state| state.ending = Ending::Unfinished);
        let mut lineup = Lineup::new(session, cell, sides);
        lineup.verify(session).await?;
        let time_left = time_left.saturating_sub(lineup.spent);
        Ok(Rotation {
            rhythm: Rhythm::find(session, &mut lineup, time_left).await?,
            shuffle: Shuffle::new(session.plan(), cell),
            batches: Batches::default(),
            evidence: Evidence::default(),
            rounds: 0,
            spent_before: lineup.spent,
            lineup,
        })
    }

    pub fn cell(&self) -> CellId {
        self.lineup.cell
    }

    pub fn sides(&self) -> Vec<SideId> {
        self.lineup.sides()
    }

    pub fn is_worthwhile<L>(&self, session: &Session<L>) -> bool {
        self.lineup.is_worthwhile(session)
    }

    pub fn spent(&self) -> Duration {
        self.lineup.spent
    }

    /// Before the first round, that of the first launches.
    pub fn round_time(&self) -> Duration {
        let in_rounds = self.lineup.spent - self.spent_before - self.batches.paid_ahead();
        in_rounds
            .checked_div(self.rounds as u32)
            .unwrap_or(self.spent_before)
    }

    pub async fn play_a_round(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        time_left: Duration,
    ) -> Result<Played, CutShort> {
        self.lineup.catch_up(session);
        self.narrow(session, time_left);
        self.rounds += 1;
        let last = match session.plan().spec.schedule {
            Schedule::Fixed { repeats } => repeats,
            Schedule::Adaptive { .. } => MAX_ROUNDS,
        };
        let (mut figures, order) = (Vec::new(), self.shuffle.next_round());
        for (turn, &side) in order.iter().enumerate() {
            self.batches
                .prepare(
                    session,
                    &mut self.lineup,
                    &order[turn..],
                    self.rounds..=last,
                )
                .await?;
            let launch = self
                .lineup
                .launch(session, side, Round(self.rounds), self.rhythm.timing);
            let Some(observed) = launch.await? else {
                continue;
            };
            self.rhythm.watch(side, &observed);
            let measurements = session.measurements();
            let position = measurements.launches.len() - 1;
            self.evidence.push(measurements, position);
            let sample = measurements.launches[position].sample(MetricId::FIRST);
            figures.extend(sample.map(|sample| (side, sample.value)));
        }
        // This round, a probe, and the fewest rounds again at a longer warm-up.
        let can_start_again = time_left > self.round_time() * (2 + 2 * FEWEST_ROUNDS) as u32;
        if can_start_again
            && self
                .rhythm
                .reconsider(session, &mut self.lineup, time_left)
                .await?
        {
            self.shuffle.restart();
            self.batches = Batches::default();
            self.evidence = Evidence::default();
            self.rounds = 0;
            self.spent_before = self.lineup.spent;
            return Ok(Played::Restarted);
        }
        Ok(Played::Figures(figures))
    }

    fn narrow<L>(&mut self, session: &Session<L>, time_left: Duration) {
        if !narrowing::is_possible(session, self.cell()) {
            return self.lineup.rows.clear();
        }
        if let Some(metric) = aim::metric(session.measurements()) {
            self.lineup.rows = narrowing::rows_to_run(session, &[metric].into());
            return;
        }
        if self.rounds < stats::min_rounds(session.plan().order()) {
            return self.lineup.rows.clear();
        }
        let undecided = self.evidence.undecided(
            session.measurements(),
            &self.candidates(),
            self.headway(time_left),
        );
        let rows = narrowing::rows_to_run(session, &undecided);
        if self.lineup.rows.is_empty() && !rows.is_empty() {
            tracing::info!(
                "from now on only the undecided rows run: {} of {}",
                undecided.len(),
                session.selectors().len()
            );
        }
        self.lineup.rows = rows;
    }

    fn candidates(&self) -> Vec<SideId> {
        let mut candidates = self.sides();
        candidates.retain(|side| side.is_candidate());
        candidates
    }

    fn headway(&self, time_left: Duration) -> Headway {
        Headway {
            rounds: self.rounds,
            round_time: self.round_time(),
            spent: self.lineup.spent,
            time_left,
        }
    }

    pub fn standing<L>(&self, session: &Session<L>, time_left: Duration) -> Option<Standing> {
        if session.plan().spec.aim.is_some() {
            return None;
        }
        self.evidence.standing(
            session.measurements(),
            &self.candidates(),
            self.headway(time_left),
        )
    }

    pub fn decide<L>(&self, session: &Session<L>, time_left: Duration) -> Decision {
        if !self.is_worthwhile(session) || aim::is_in_vain(session.measurements(), self.rounds) {
            return Decision::Stop(Ending::Unfinished);
        }
        let plan = session.plan();
        if let Schedule::Fixed { repeats } = plan.spec.schedule {
            return if self.rounds >= repeats {
                Decision::Stop(Ending::Done)
            } else {
                Decision::KeepMeasuring
            };
        }
        let decision = match aim::is_reached(session.measurements(), self.rounds) {
            Some(true) => Decision::Stop(Ending::Done),
            None if self.rounds >= stats::min_rounds(plan.order()) => self.evidence.decide(
                session.measurements(),
                &self.candidates(),
                self.headway(time_left),
            ),
            Some(false) | None => Decision::KeepMeasuring,
        };
        let is_late = self.rounds >= FEWEST_ROUNDS
            && self.batches.time_of_the_next(self.round_time()) > time_left;
        if decision == Decision::KeepMeasuring && (is_late || self.rounds == MAX_ROUNDS) {
            return Decision::Stop(Ending::OutOfTime);
        }
        decision
    }

    /// Once it has finished.
    pub async fn trace(self, session: &mut Session<'_, impl Launcher>) -> Result<(), CutShort> {
        traced::play(session, self.lineup, self.rhythm.timing).await
    }

    pub fn finish(&self, session: &mut Session<impl Launcher>, ending: Ending) {
        session.launcher.unstage(self.cell());
        self.lineup.warn_of_uneven_remarks(session);
        session.change_cell(self.cell(), |state| state.ending = ending);
    }
}
