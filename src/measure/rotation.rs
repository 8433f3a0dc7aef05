//! The sides' turns in one cell: verify, fill the caches, then A B A B until it is time to stop.

use super::consistency::Consistency;
use super::evidence::{Decision, Evidence};
use super::launcher::{Launcher, Request, Verification};
use super::session::{CutShort, Session, rounded};
use crate::launch::Observed;
use crate::model::{
    Cell, CellId, Change, Ending, Event, Failure, Launch, Purpose, Round, Schedule, Scope, SideId,
    Vars,
};
use crate::readers::{Fault, FaultKind, Redactor, Timing};
use crate::stats::MIN_ROUNDS;
use std::collections::BTreeMap;
use std::time::Duration;

/// A longer rise may be the card warming up once, which later launches need not wait for.
const WARMUP_WORTH_A_SECOND_LOOK: Duration = Duration::from_secs(2);
/// So many rounds bound the record, however quick the program is.
const MAX_ROUNDS: usize = 20_000;

pub struct Rotation<'s, 'a, L> {
    session: &'s mut Session<'a, L>,
    cell: CellId,
    /// The sides that are still in it.
    members: BTreeMap<SideId, Member<'a>>,
    deadline: Duration,
    /// By the cell whose settings a side has: in a sweep's best cell, only some need agree.
    consistency: BTreeMap<CellId, Consistency>,
    evidence: Evidence,
}

struct Member<'a> {
    vars: Vars,
    redactor: Redactor<'a>,
    was_measured: bool,
}

/// What to drop and to measure of each launch, and the variables that go with it.
#[derive(Default)]
struct Rhythm {
    warmup: Duration,
    window: Duration,
    tuned: Vars,
}

impl<'s, 'a, L: Launcher> Rotation<'s, 'a, L> {
    pub fn new(
        session: &'s mut Session<'a, L>,
        cell: CellId,
        sides: Vec<(SideId, Vars)>,
        deadline: Duration,
    ) -> Self {
        let plan = session.plan();
        let mut members = BTreeMap::new();
        for (side, vars) in sides {
            let values = plan
                .vars
                .clone()
                .with(&plan.sides[side].variant)
                .with(&vars);
            let redactor = Redactor::new(session.recipe, &values);
            members.insert(
                side,
                Member {
                    vars,
                    redactor,
                    was_measured: false,
                },
            );
        }
        let consistency = BTreeMap::new();
        let evidence = Evidence::new(plan.sides.len());
        Rotation {
            session,
            cell,
            members,
            deadline,
            consistency,
            evidence,
        }
    }

    pub async fn run(mut self) -> Result<(), CutShort> {
        self.session
            .change_cell(self.cell, |state| state.ending = Ending::Unfinished);
        self.verify().await?;
        let timing = self.find_timing().await?;
        let ending = self.rounds(timing).await?;
        if let Some(consistency) = self.consistency.get(&self.cell) {
            for finding in consistency.uneven_remarks(&self.sides()) {
                self.session.warn(finding);
            }
        }
        self.session
            .change_cell(self.cell, |state| state.ending = ending);
        Ok(())
    }

    fn sides(&self) -> Vec<SideId> {
        self.members.keys().copied().collect()
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(self.session.launcher.now())
    }

    fn is_worthwhile(&self) -> bool {
        if !self.session.plan().cells[self.cell].is_swept() {
            return self.members.contains_key(&SideId::A) && self.members.len() > 1;
        }
        // A side that alone supports a swept cell is still measured there: it may be its best.
        !self.members.is_empty()
            && self.session.can_give_a_result()
            && !self.session.measurements().has_failed(SideId::A, self.cell)
    }

    async fn verify(&mut self) -> Result<(), CutShort> {
        for side in self.sides() {
            if !self.is_worthwhile() {
                break;
            }
            let start = self.session.launcher.now();
            match self
                .session
                .launcher
                .verify(side, &self.members[&side].vars)
                .await
            {
                Ok(Verification::Passed) => {
                    let launch =
                        self.ended_launch(side, Round::BEFORE_THE_FIRST, Purpose::Verify, start);
                    self.session.change(Change::Launch(launch));
                }
                Ok(Verification::NotNeeded) => {}
                Err(fault) => self.withdraw(side, fault)?,
            }
        }
        Ok(())
    }

    async fn find_timing(&mut self) -> Result<Timing, CutShort> {
        let spec = self.session.plan().spec.clone();
        let rhythm = match spec.schedule {
            Schedule::Fixed { .. } => Rhythm {
                warmup: spec.fixed_warmup(),
                window: spec.fixed_window(),
                tuned: Vars::default(),
            },
            Schedule::Adaptive { .. } => self.prime_all().await?,
        };
        if !self.session.recipe.runs_until_stopped() || !self.is_worthwhile() {
            return Ok(Timing::Whole);
        }
        let warmup = spec.warmup.unwrap_or(rhythm.warmup);
        let length = spec.window.unwrap_or(rhythm.window);
        self.session.change_cell(self.cell, |state| {
            state.warmup_s = Some(rounded(warmup));
            state.window_s = Some(rounded(length));
            state.tuned = rhythm.tuned;
        });
        Ok(Timing::Window { warmup, length })
    }

    /// A first launch of each side, and the rhythm that suits the slowest.
    async fn prime_all(&mut self) -> Result<Rhythm, CutShort> {
        let mut rhythm = Rhythm::default();
        let mut speed = f64::INFINITY;
        for side in self.sides() {
            let Some(observed) = self.prime(side).await? else {
                continue;
            };
            let pace = observed.pace.unwrap_or_default();
            rhythm.warmup = rhythm.warmup.max(pace.warmup);
            rhythm.window = rhythm.window.max(pace.window);
            if let Some(reading) = observed.figures.readings.first() {
                speed = speed.min(reading.sample.value);
            }
        }
        if let Some(first) = self.members.values().next()
            && speed.is_finite()
        {
            let tuning =
                self.session
                    .launcher
                    .tune(&first.vars, speed, self.session.plan().precision_pct);
            let affordable = self.time_left() / (2 * MIN_ROUNDS * self.members.len()) as u32;
            rhythm.window = rhythm.window.max(tuning.shortest_window.min(affordable));
            rhythm.tuned = tuning.vars;
        }
        for member in self.members.values_mut() {
            member.vars = member.vars.clone().with(&rhythm.tuned);
        }
        Ok(rhythm)
    }

    async fn prime(&mut self, side: SideId) -> Result<Option<Observed>, CutShort> {
        let first = self.prime_once(side).await?;
        let pace = first.as_ref().and_then(|observed| observed.pace);
        let rose_for_long = pace.is_some_and(|pace| pace.warmup > WARMUP_WORTH_A_SECOND_LOOK);
        if rose_for_long && self.session.plan().spec.warmup.is_none() {
            return self.prime_once(side).await;
        }
        Ok(first)
    }

    async fn prime_once(&mut self, side: SideId) -> Result<Option<Observed>, CutShort> {
        if !self.is_worthwhile() {
            return Ok(None);
        }
        let spec = &self.session.plan().spec;
        let timing = match (spec.warmup, spec.window) {
            _ if !self.session.recipe.runs_until_stopped() => Timing::Whole,
            (Some(warmup), Some(length)) => Timing::Window { warmup, length },
            _ => Timing::Probe {
                limit: self.time_left() / (2 * self.members.len() + 1) as u32,
            },
        };
        self.launch(side, Round::BEFORE_THE_FIRST, Purpose::Prime, timing)
            .await
    }

    async fn rounds(&mut self, timing: Timing) -> Result<Ending, CutShort> {
        let began = self.session.launcher.now();
        let mut round = Round::BEFORE_THE_FIRST;
        loop {
            round.0 += 1;
            for side in self.sides() {
                if !self.is_worthwhile() {
                    return Ok(Ending::Unfinished);
                }
                self.launch(side, round, Purpose::Measure, timing).await?;
            }
            let decision = match self.session.plan().spec.schedule {
                Schedule::Fixed { repeats } if round.0 >= repeats => Decision::Stop(Ending::Done),
                Schedule::Fixed { .. } => Decision::KeepMeasuring,
                Schedule::Adaptive { .. } => self.decide(round, began),
            };
            if let Decision::Stop(ending) = decision {
                return Ok(ending);
            }
        }
    }

    fn decide(&mut self, Round(rounds): Round, began: Duration) -> Decision {
        let round_time = (self.session.launcher.now() - began) / rounds as u32;
        let time_left = self.time_left();
        let mut candidates = self.sides();
        candidates.retain(|side| side.is_candidate());
        if let Some(&first) = candidates.first()
            && let Some(standing) =
                self.evidence
                    .standing(self.session.measurements(), first, round_time, time_left)
        {
            self.session.tell(Event::Standing(standing));
        }
        if rounds >= MIN_ROUNDS
            && let Decision::Stop(ending) =
                self.evidence
                    .decide(self.session.measurements(), &candidates, rounds)
        {
            return Decision::Stop(ending);
        }
        if (rounds >= 2 && round_time > time_left) || rounds == MAX_ROUNDS {
            return Decision::Stop(Ending::OutOfTime);
        }
        Decision::KeepMeasuring
    }

    /// `None` when it went wrong, and its side has left the rotation.
    async fn launch(
        &mut self,
        side: SideId,
        round: Round,
        purpose: Purpose,
        timing: Timing,
    ) -> Result<Option<Observed>, CutShort> {
        self.session.tell(Event::Launching {
            cell: self.cell,
            side,
            round,
            purpose,
        });
        let start = self.session.launcher.now();
        let request = Request {
            side,
            vars: &self.members[&side].vars,
            timing,
            purpose,
        };
        let outcome = self.session.launcher.launch(request).await;
        let launch = self.ended_launch(side, round, purpose, start);
        match outcome.and_then(|observed| self.take_in(launch, &observed).map(|()| observed)) {
            Ok(observed) => Ok(Some(observed)),
            Err(fault) => self.withdraw(side, fault).map(|()| None),
        }
    }

    fn ended_launch(
        &self,
        side: SideId,
        round: Round,
        purpose: Purpose,
        start: Duration,
    ) -> Launch {
        let seconds = rounded(self.session.launcher.now() - start);
        Launch {
            cell: self.cell,
            side,
            round,
            purpose,
            start_s: rounded(start),
            seconds,
            ..Launch::default()
        }
    }

    /// Holds a launch to those before it, and records it.
    fn take_in(&mut self, mut launch: Launch, observed: &Observed) -> Result<(), Fault> {
        let winners = &self.session.measurements().cells[self.cell].winners;
        let settings = winners
            .get(launch.side)
            .copied()
            .flatten()
            .unwrap_or(self.cell);
        let consistency = self.consistency.entry(settings).or_default();
        let outcome = consistency.check(
            launch.side,
            observed,
            self.session.recipe.runs_until_stopped(),
        );
        outcome.map_err(|fault| self.members[&launch.side].redactor.fault(fault))?;
        let member = self
            .members
            .get_mut(&launch.side)
            .expect("only members are launched");
        let samples = self.session.samples(observed, &member.redactor)?;
        if launch.purpose == Purpose::Measure {
            member.was_measured = true;
            launch.startup_s = rounded(observed.startup);
            launch.samples = samples;
            launch.skipped = observed.figures.skipped;
            launch.tallies = observed.figures.tallies.clone();
            launch.gpu = observed.gpu.clone();
            self.evidence.push(self.session.measurements(), &launch);
        }
        self.session.change(Change::Launch(launch));
        Ok(())
    }

    fn withdraw(&mut self, side: SideId, fault: Fault) -> Result<(), CutShort> {
        if fault.kind == FaultKind::Interrupted {
            return Err(CutShort);
        }
        let was_measured = self
            .members
            .remove(&side)
            .is_some_and(|member| member.was_measured);
        let plan = self.session.plan();
        let cell = &plan.cells[self.cell];
        if fault.kind == FaultKind::Unsupported && cell.is_swept() && !was_measured {
            self.session
                .change_cell(self.cell, |state| state.unsupported.push(side));
            return Ok(());
        }
        let in_sweep = *cell != Cell::Only;
        let scope = if in_sweep && fault.kind != FaultKind::Wrong {
            Scope::Cell(self.cell)
        } else {
            Scope::Run
        };
        let place = if in_sweep {
            format!(" at {}", cell.name())
        } else {
            String::new()
        };
        let message = format!("{side}, {}{place}: {fault}", plan.sides[side].title());
        self.session.change(Change::Failure(Failure {
            side,
            scope,
            message,
        }));
        Ok(())
    }
}
