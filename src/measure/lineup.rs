//! The sides that are still in one cell. Launches one of them, and withdraws it if that goes wrong.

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

    pub async fn verify(
        &mut self,
        session: &mut Session<'_, impl Launcher>,
    ) -> Result<(), CutShort> {
        for side in self.sides() {
            if !self.is_worthwhile(session) {
                break;
            }
            let start = session.launcher.now();
            match session
                .launcher
                .verify(side, &self.members[&side].vars)
                .await
            {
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
        let Some(member) = self
            .members
            .get(&side)
            .filter(|_| self.is_worthwhile(session))
        else {
            return Ok(None);
        };
        let purpose = if round == Round::BEFORE_THE_FIRST {
            Purpose::Prime
        } else {
            Purpose::Measure
        };
        session.tell(Event::Launching {
            cell: self.cell,
            side,
            round,
            purpose,
        });
        let start = session.launcher.now();
        let request = Request {
            side,
            vars: &member.vars,
            timing,
            purpose,
            rows: &self.rows,
        };
        let outcome = session.launcher.launch(request).await;
        let launch = Launch {
            round,
            purpose,
            ..self.ended_launch(side, start, session.launcher.now())
        };
        match outcome
            .and_then(|observed| self.take_in(session, launch, &observed).map(|()| observed))
        {
            Ok(observed) => Ok(Some(observed)),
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

    /// Holds a launch to those before it, and records it.
    fn take_in<L>(
        &mut self,
        session: &mut Session<L>,
        mut launch: Launch,
        observed: &Observed,
    ) -> Result<(), Fault> {
        let winners = &session.measurements().cells[self.cell].winners;
        let settings = winners
            .get(launch.side)
            .copied()
            .flatten()
            .unwrap_or(self.cell);
        let member = self
            .members
            .get_mut(&launch.side)
            .expect("only members are launched");
        let consistency = self.consistency.entry(settings).or_default();
        let variant = &session.plan().sides[launch.side].variant;
        let outcome = consistency
            .check(launch.side, observed, session.recipe.runs_until_stopped())
            .and_then(|()| consistency.check_conditions(launch.side, variant, observed));
        outcome.map_err(|fault| member.redactor.fault(fault))?;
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
