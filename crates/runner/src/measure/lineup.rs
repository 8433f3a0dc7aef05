//! Keeps track of the sides that are still being measured in one cell. Every launch goes through
//! here to be checked and recorded. A side whose launch fails is withdrawn, so that the others can
//! carry on.

use super::agreement::Answers;
use super::consistency::Consistency;
use super::launcher::{Launcher, Request, Verification};
use super::session::{CutShort, Session, rounded};
use bench_core::model::{
    Cell, CellId, Change, Event, Failure, Finding, Launch, Purpose, Round, Scope, SideId, Vars,
};
use bench_read::output::Observed;
use bench_read::readers::{Fault, FaultKind, Redactor, Timing};
use std::collections::BTreeMap;
use std::time::Duration;

/// The sides that are still being measured in one cell. It launches them, records the results, and
/// withdraws a side that fails.
pub struct Lineup<'a> {
    pub cell: CellId,
    members: BTreeMap<SideId, Member<'a>>,
    /// The checkers, keyed by the cell whose settings a side runs with. When a sweep's winners are
    /// measured, sides can have different settings, and only those with the same ones must agree.
    consistency: BTreeMap<CellId, Consistency>,
    /// The time spent on this cell's launches, whatever their purpose.
    pub spent: Duration,
    /// The names of the harness's benchmarks that launches are to run. If this is empty, all of
    /// them run.
    pub rows: Vec<String>,
    /// The purpose of the launches in this cell's rounds: measuring, or tracing kernels.
    pub purpose: Purpose,
}

/// The state of one side that is still being measured in a cell.
struct Member<'a> {
    vars: Vars,
    redactor: Redactor<'a>,
    was_measured: bool,
}

impl<'a> Lineup<'a> {
    pub fn new<L>(session: &Session<'a, L>, cell: CellId, sides: Vec<(SideId, Vars)>) -> Self {
        let plan = session.plan();
        let member = |(side, vars): (SideId, Vars)| {
            let values = plan
                .vars
                .clone()
                .with(&plan.sides[side].variant)
                .with(&vars);
            let member = Member {
                vars,
                redactor: Redactor::new(session.recipe, &values),
                was_measured: false,
            };
            (side, member)
        };
        Lineup {
            cell,
            members: sides.into_iter().map(member).collect(),
            consistency: BTreeMap::new(),
            spent: Duration::ZERO,
            rows: Vec::new(),
            purpose: Purpose::Measure,
        }
    }

    pub fn sides(&self) -> Vec<SideId> {
        self.members.keys().copied().collect()
    }

    pub fn first_vars(&self) -> Option<&Vars> {
        Some(&self.members.values().next()?.vars)
    }

    pub fn add_vars(&mut self, vars: &Vars) {
        for member in self.members.values_mut() {
            member.vars = member.vars.clone().with(vars);
        }
    }

    /// Removes the sides that have been excluded from the whole run, as by a wrong answer in
    /// another cell.
    pub fn catch_up<L>(&mut self, session: &Session<L>) {
        self.members
            .retain(|side, _| !session.measurements().has_failed_everywhere(*side));
    }

    /// Returns whether enough sides are left for more launches in this cell to be of use.
    pub fn is_worthwhile<L>(&self, session: &Session<L>) -> bool {
        if !session.plan().cells[self.cell].is_swept() {
            return self.members.contains_key(&SideId::A) && self.members.len() > 1;
        }
        // A swept cell that only one side supports is still measured, since it may be that side's
        // best.
        !self.members.is_empty()
            && session.can_give_a_result()
            && !session.measurements().has_failed(SideId::A, self.cell)
    }

    pub fn warn_of_uneven_remarks<L>(&self, session: &mut Session<L>) {
        if let Some(consistency) = self.consistency.get(&self.cell) {
            for finding in consistency.uneven_remarks(&self.sides()) {
                session.warn(finding);
            }
        }
    }

    fn request<L>(
        &self,
        session: &Session<L>,
        side: SideId,
        round: Round,
        timing: Timing,
    ) -> Request<'_> {
        Request {
            cell: self.cell,
            side,
            seed: session.plan().seed_of(round),
            vars: &self.members[&side].vars,
            timing,
            purpose: if round == Round::BEFORE_THE_FIRST {
                Purpose::Prime
            } else {
                self.purpose
            },
            rows: &self.rows,
        }
    }

    /// Asks the launcher to start these launches ahead of their turns.
    pub async fn stage(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        turns: &[(SideId, Round)],
    ) -> Result<(), CutShort> {
        if !self.is_worthwhile(session) {
            return Ok(());
        }
        let start = session.launcher.now();
        let requests = Vec::from_iter(
            turns
                .iter()
                .map(|(side, round)| self.request(session, *side, *round, Timing::Whole)),
        );
        session
            .launcher
            .stage(&requests)
            .await
            .map_err(|_| CutShort)?;
        self.spent += session.launcher.now() - start;
        Ok(())
    }

    /// Runs each side's `verify` command, and withdraws the sides for which it fails.
    pub async fn verify(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
    ) -> Result<(), CutShort> {
        for side in self.sides() {
            if !self.is_worthwhile(session) {
                break;
            }
            let start = session.launcher.now();
            let request = Request {
                purpose: Purpose::Verify,
                ..self.request(session, side, Round::BEFORE_THE_FIRST, Timing::Whole)
            };
            match session.launcher.verify(request).await {
                Ok(Verification::Passed) => {
                    let launch = Launch {
                        purpose: Purpose::Verify,
                        ..self.ended_launch(side, start, session.launcher.now())
                    };
                    session.change(Change::Launch(launch));
                }
                Ok(Verification::NotNeeded) => {}
                Err(error) => self.withdraw(session, side, error)?,
            }
        }
        Ok(())
    }

    /// Launches `side`, then checks and records the result. A launch before the first round is a
    /// priming launch, and is not measured. Returns `None` if the side is not active, or was
    /// withdrawn because of this launch.
    pub async fn launch(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
        side: SideId,
        round: Round,
        timing: Timing,
    ) -> Result<Option<Observed>, CutShort> {
        if !self.members.contains_key(&side) || !self.is_worthwhile(session) {
            return Ok(None);
        }
        let request = self.request(session, side, round, timing);
        let Request { purpose, seed, .. } = request;
        session.tell(Event::Launching {
            cell: self.cell,
            side,
            round,
            purpose,
        });
        let start = session.launcher.now();
        let outcome = session.launcher.launch(request).await;
        let launch = Launch {
            round,
            purpose,
            ..self.ended_launch(side, start, session.launcher.now())
        };
        let outcome =
            outcome.and_then(|result| self.check(session, &launch, &result).map(|()| result));
        let result = match outcome {
            Ok(result) => result,
            Err(error) => return self.withdraw(session, side, error).map(|()| None),
        };
        for (wrong, error) in self.disagreements(session, side, seed, &result) {
            if let Some(member) = self.members.get(&wrong) {
                self.withdraw(session, wrong, member.redactor.fault(error))?;
            }
        }
        if !self.members.contains_key(&side) {
            return Ok(None);
        }
        match self.take_in(session, launch, &result) {
            Ok(()) => Ok(Some(result)),
            Err(error) => self.withdraw(session, side, error).map(|()| None),
        }
    }

    /// Adds a finished launch's duration to the time spent, and returns its record without any
    /// results.
    fn ended_launch(&mut self, side: SideId, start: Duration, end: Duration) -> Launch {
        self.spent += end - start;
        Launch {
            cell: self.cell,
            side,
            start_s: rounded(start),
            seconds: rounded(end - start),
            ..Launch::default()
        }
    }

    /// Returns the cell whose settings `side` runs with: its winning cell when a sweep's winners
    /// are measured, and otherwise this one.
    fn settings<L>(&self, session: &Session<L>, side: SideId) -> CellId {
        let winners = &session.measurements().cells[self.cell].winners;
        winners.get(side).copied().flatten().unwrap_or(self.cell)
    }

    /// Checks that a launch is consistent with the earlier launches that had the same settings.
    fn check<L>(
        &mut self,
        session: &Session<L>,
        launch: &Launch,
        result: &Observed,
    ) -> Result<(), Fault> {
        let side = launch.side;
        let consistency = self
            .consistency
            .entry(self.settings(session, side))
            .or_default();
        let variant = &session.plan().sides[side].variant;
        let mut outcome = consistency
            .check(side, result)
            .and_then(|()| consistency.check_conditions(side, variant, result));
        if launch.purpose == Purpose::Measure && !session.recipe.times_kernels() {
            outcome = outcome.and_then(|()| consistency.check_the_wait(side, result));
        }
        outcome.map_err(|error| self.members[&side].redactor.fault(error))
    }

    /// Compares a launch's answers with the reference answers, and returns the sides found to be
    /// wrong.
    fn disagreements<L>(
        &mut self,
        session: &Session<L>,
        side: SideId,
        seed: u32,
        result: &Observed,
    ) -> Vec<(SideId, Fault)> {
        // A launch that started concurrently may have read what another side wrote. Skipping it is
        // safe, because every later launch is checked.
        if result.had_company || result.seen.agreed.is_empty() {
            return Vec::new();
        }
        let settings = self.settings(session, side);
        let answers = Answers {
            side,
            seed: session.recipe.run.takes_a_seed.then_some(seed),
            agreed: &result.seen.agreed,
            was_stopped: session.recipe.runs_until_stopped(),
            awaits_a: self.members.contains_key(&SideId::A)
                && self.settings(session, SideId::A) == settings,
        };
        self.consistency
            .entry(settings)
            .or_default()
            .agreement
            .check(answers)
    }

    fn take_in<L>(
        &mut self,
        session: &mut Session<L>,
        mut launch: Launch,
        result: &Observed,
    ) -> Result<(), Fault> {
        let member = self
            .members
            .get_mut(&launch.side)
            .expect("only members are launched");
        if launch.purpose != Purpose::Prime {
            launch.kernels = session.kernel_times(result, &member.redactor);
            if result.figures.lacks_last_calls {
                session.warn(Finding::KernelsCut { side: launch.side });
            }
        }
        let samples = session.samples(result, &member.redactor)?;
        if launch.purpose == Purpose::Measure {
            if !std::mem::replace(&mut member.was_measured, true) {
                for (how, rows) in result.figures.rows_not_run(|row| member.redactor.row(row)) {
                    session.warn(Finding::RowsNotRun {
                        side: launch.side,
                        how,
                        rows,
                    });
                }
            }
            launch.startup_s = rounded(result.startup);
            launch.samples = samples;
            launch.skipped = result.figures.skipped;
            launch.tallies = result.figures.tallies.clone();
            launch.gpu = result.gpu.clone();
            launch.usage = result.usage;
        }
        session.change(Change::Launch(launch));
        Ok(())
    }

    /// Removes `side` from this cell after `error`, and records why. A wrong result excludes the
    /// side from the whole run, while another failure in a sweep affects only this cell. An
    /// interruption ends the run instead.
    fn withdraw<L>(
        &mut self,
        session: &mut Session<L>,
        side: SideId,
        error: Fault,
    ) -> Result<(), CutShort> {
        if error.kind == FaultKind::Interrupted {
            return Err(CutShort);
        }
        let was_measured = self
            .members
            .remove(&side)
            .is_some_and(|member| member.was_measured);
        if self.purpose == Purpose::Trace && error.kind != FaultKind::Wrong {
            let cause = error.message.lines().next().unwrap_or_default().to_owned();
            session.warn(Finding::NotTraced { side, cause });
            return Ok(());
        }
        let plan = session.plan();
        let cell = &plan.cells[self.cell];
        if error.kind == FaultKind::Unsupported && cell.is_swept() && !was_measured {
            session.change_cell(self.cell, |state| state.unsupported.push(side));
            return Ok(());
        }
        let in_sweep = *cell != Cell::Only;
        let scope = if in_sweep && error.kind != FaultKind::Wrong {
            Scope::Cell(self.cell)
        } else {
            Scope::Run
        };
        let at_cell = if in_sweep {
            format!(" at {}", cell.name())
        } else {
            String::new()
        };
        let message = format!("{side}, {}{at_cell}: {error}", plan.sides[side].title());
        session.change(Change::Failure(Failure {
            side,
            scope,
            message,
        }));
        Ok(())
    }
}
