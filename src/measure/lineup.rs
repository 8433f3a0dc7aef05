//! The sides that are still in one cell. Launches one of them, and withdraws it if that goes wrong.

use super::agreement::Answers;
use super::consistency::Consistency;
use super::launcher::{Launcher, Request, Verification};
use super::session::{CutShort, Session, rounded};
use crate::launch::Observed;
use crate::model::{
    Cell, CellId, Change, Event, Failure, Finding, Launch, Purpose, Round, Scope, SideId, Vars,
};
use crate::readers::{Fault, FaultKind, Redactor, Timing};
use std::collections::BTreeMap;
use std::time::Duration;

pub struct Lineup<'a> {
    pub cell: CellId,
    members: BTreeMap<SideId, Member<'a>>,
    /// By the cell whose settings a side has: in a sweep's best cell, only some need agree.
    consistency: BTreeMap<CellId, Consistency>,
    /// On this cell's launches, of any purpose.
    pub spent: Duration,
    /// The rows that its launches are to run. Empty for all.
    pub rows: Vec<String>,
    /// Of the launches in its rounds.
    pub purpose: Purpose,
}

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

    /// Lets go of the sides that were wrong in another cell.
    pub fn catch_up<L>(&mut self, session: &Session<L>) {
        self.members
            .retain(|side, _| !session.measurements().has_failed_everywhere(*side));
    }

    pub fn is_worthwhile<L>(&self, session: &Session<L>) -> bool {
        if !session.plan().cells[self.cell].is_swept() {
            return self.members.contains_key(&SideId::A) && self.members.len() > 1;
        }
        // A side that alone supports a swept cell is still measured there: it may be its best.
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

    /// Lets these launches start ahead of their turns.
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
                Err(fault) => self.withdraw(session, side, fault)?,
            }
        }
        Ok(())
    }

    /// A launch before the first round is not measured. `None` when the side is not in the cell, or
    /// has now left it.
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
            outcome.and_then(|observed| self.check(session, &launch, &observed).map(|()| observed));
        let observed = match outcome {
            Ok(observed) => observed,
            Err(fault) => return self.withdraw(session, side, fault).map(|()| None),
        };
        for (wrong, fault) in self.disagreements(session, side, seed, &observed) {
            if let Some(member) = self.members.get(&wrong) {
                self.withdraw(session, wrong, member.redactor.fault(fault))?;
            }
        }
        if !self.members.contains_key(&side) {
            return Ok(None);
        }
        match self.take_in(session, launch, &observed) {
            Ok(()) => Ok(Some(observed)),
            Err(fault) => self.withdraw(session, side, fault).map(|()| None),
        }
    }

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

    /// The cell whose settings the side has.
    fn settings<L>(&self, session: &Session<L>, side: SideId) -> CellId {
        let winners = &session.measurements().cells[self.cell].winners;
        winners.get(side).copied().flatten().unwrap_or(self.cell)
    }

    /// Holds a launch to those before it.
    fn check<L>(
        &mut self,
        session: &Session<L>,
        launch: &Launch,
        observed: &Observed,
    ) -> Result<(), Fault> {
        let side = launch.side;
        let consistency = self
            .consistency
            .entry(self.settings(session, side))
            .or_default();
        let variant = &session.plan().sides[side].variant;
        let mut outcome = consistency
            .check(side, observed)
            .and_then(|()| consistency.check_conditions(side, variant, observed));
        if launch.purpose == Purpose::Measure && !session.recipe.times_kernels() {
            outcome = outcome.and_then(|()| consistency.check_the_wait(side, observed));
        }
        outcome.map_err(|fault| self.members[&side].redactor.fault(fault))
    }

    fn disagreements<L>(
        &mut self,
        session: &Session<L>,
        side: SideId,
        seed: u32,
        observed: &Observed,
    ) -> Vec<(SideId, Fault)> {
        // It may have read what another side wrote, and every later launch is checked.
        if observed.had_company || observed.seen.agreed.is_empty() {
            return Vec::new();
        }
        let settings = self.settings(session, side);
        let answers = Answers {
            side,
            seed: session.recipe.run.takes_a_seed.then_some(seed),
            agreed: &observed.seen.agreed,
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
        observed: &Observed,
    ) -> Result<(), Fault> {
        let member = self
            .members
            .get_mut(&launch.side)
            .expect("only members are launched");
        if launch.purpose != Purpose::Prime {
            launch.kernels = session.kernel_times(observed, &member.redactor);
            if observed.figures.lacks_last_calls {
                session.warn(Finding::KernelsCut { side: launch.side });
            }
        }
        let samples = session.samples(observed, &member.redactor)?;
        if launch.purpose == Purpose::Measure {
            if !std::mem::replace(&mut member.was_measured, true) {
                for (how, rows) in observed
                    .figures
                    .rows_not_run(|row| member.redactor.row(row))
                {
                    session.warn(Finding::RowsNotRun {
                        side: launch.side,
                        how,
                        rows,
                    });
                }
            }
            launch.startup_s = rounded(observed.startup);
            launch.samples = samples;
            launch.skipped = observed.figures.skipped;
            launch.tallies = observed.figures.tallies.clone();
            launch.gpu = observed.gpu.clone();
            launch.usage = observed.usage;
        }
        session.change(Change::Launch(launch));
        Ok(())
    }

    fn withdraw<L>(
        &mut self,
        session: &mut Session<L>,
        side: SideId,
        fault: Fault,
    ) -> Result<(), CutShort> {
        if fault.kind == FaultKind::Interrupted {
            return Err(CutShort);
        }
        let was_measured = self
            .members
            .remove(&side)
            .is_some_and(|member| member.was_measured);
        if self.purpose == Purpose::Trace && fault.kind != FaultKind::Wrong {
            let cause = fault.message.lines().next().unwrap_or_default().to_owned();
            session.warn(Finding::NotTraced { side, cause });
            return Ok(());
        }
        let plan = session.plan();
        let cell = &plan.cells[self.cell];
        if fault.kind == FaultKind::Unsupported && cell.is_swept() && !was_measured {
            session.change_cell(self.cell, |state| state.unsupported.push(side));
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
        session.change(Change::Failure(Failure {
            side,
            scope,
            message,
        }));
        Ok(())
    }
}
