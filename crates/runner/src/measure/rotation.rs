//! Runs the rounds of one cell, each of which launches every side once. It brings together the
//! cell's active sides, warm-up, launch order, staging and stopping rule. The caller asks for one
//! round at a time, so that the cells of a sweep can be interleaved.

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
use bench_core::model::{CellId, Ending, MetricId, Round, Schedule, SideId, Standing, Vars};
use bench_core::stats;
use std::time::Duration;

/// Limits a cell's rounds, so that the record stays bounded however quick the program is.
const MAX_ROUNDS: usize = 20_000;
/// On the adaptive schedule, a cell gets this many rounds even if its time is up.
pub const FEWEST_ROUNDS: usize = 2;

/// The measurement of one cell in progress. It runs the cell's rounds one at a time, and decides
/// when there are enough.
pub struct Rotation<'a> {
    lineup: Lineup<'a>,
    rhythm: Rhythm,
    shuffle: Shuffle,
    batches: Batches,
    evidence: Evidence,
    rounds: usize,
    /// The time that the cell had used before the first of its current rounds.
    spent_before: Duration,
}

/// What came of running one round of a cell.
pub enum Played {
    /// The round ran, and gave these values of the first metric for the sides.
    Figures(Vec<(SideId, f64)>),
    /// The warm-up was lengthened, so all the cell's rounds so far are discarded.
    Restarted,
}

impl<'a> Rotation<'a> {
    /// Readies a cell for its rounds. It verifies the sides and chooses the warm-up, for which
    /// priming launches may be made that also fill the sides' caches.
    pub async fn prepare(
        session: &mut Session<'a, impl Launcher>,
        cell: CellId,
        sides: Vec<(SideId, Vars)>,
        time_left: Duration,
    ) -> Result<Rotation<'a>, CutShort> {
        session.change_cell(cell, |state| state.ending = Ending::Unfinished);
        let mut active_sides = Lineup::new(session, cell, sides);
        active_sides.verify(session).await?;
        let time_left = time_left.saturating_sub(active_sides.spent);
        Ok(Rotation {
            rhythm: Rhythm::find(session, &mut active_sides, time_left).await?,
            shuffle: Shuffle::new(session.plan(), cell),
            batches: Batches::default(),
            evidence: Evidence::default(),
            rounds: 0,
            spent_before: active_sides.spent,
            lineup: active_sides,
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

    /// Returns the average time of a round. Before the first round, it returns the time spent on
    /// preparing the cell.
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
        let (mut values, order) = (Vec::new(), self.shuffle.next_round());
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
            let Some(result) = launch.await? else {
                continue;
            };
            self.rhythm.watch(side, &result);
            let measurements = session.measurements();
            let position = measurements.launches.len() - 1;
            self.evidence.push(measurements, position);
            let sample = measurements.launches[position].sample(MetricId::FIRST);
            values.extend(sample.map(|sample| (side, sample.value)));
        }
        // Starting again needs time for this round, a calibration, and the minimum number of rounds
        // at a longer warm-up.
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
        Ok(Played::Figures(values))
    }

    /// Chooses which of a suite's rows the next round runs.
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

    /// Returns the interim result for the progress display. A step of a search has none.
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

    /// Runs the extra rounds that time each kernel. Call this after the cell has finished.
    pub async fn trace(self, session: &mut Session<'_, impl Launcher>) -> Result<(), CutShort> {
        traced::play(session, self.lineup, self.rhythm.timing).await
    }

    pub fn finish(&self, session: &mut Session<impl Launcher>, ending: Ending) {
        session.launcher.unstage(self.cell());
        self.lineup.warn_of_uneven_remarks(session);
        session.change_cell(self.cell(), |state| state.ending = ending);
    }
}
