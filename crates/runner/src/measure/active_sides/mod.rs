//! Keeps track of the sides that are still being measured in one cell. Every launch goes through
//! here to be checked and recorded. A side whose launch fails is withdrawn, so that the others can
//! carry on.

mod equal_answers;
mod equal_work;

use super::checks::SideWork;
use super::consistency::ConsistencyChecker;
use super::launcher::{FirstLaunchReview, LaunchRequest, Launcher, VerifyOutcome};
use super::outputs::OutputChecker;
use super::session::{MeasurementSession, RunInterrupted, rounded_seconds};
use bench_core::model::{
    Cell, CellId, FailedLaunch, FailureReason, FailureScope, Finding, Launch, LaunchError,
    LaunchErrorKind, LaunchPurpose, MeasurementUpdate, Round, RunEvent, Sample, SideFailure,
    SideId, Vars,
};
use bench_core::words;
use bench_read::output::LaunchResult;
use bench_read::readers::{Redactor, WindowMode};
use std::collections::BTreeMap;
use std::time::Duration;

/// The sides that are still being measured in one cell. It launches them, records the results, and
/// withdraws a side that fails.
pub struct ActiveSides<'a> {
    pub cell: CellId,
    members: BTreeMap<SideId, ActiveSide<'a>>,
    /// The checkers, keyed by the cell whose settings a side runs with. When a sweep's winners are
    /// measured, sides can have different settings, and only those with the same ones must agree.
    consistency: BTreeMap<CellId, ConsistencyChecker>,
    output_checkers: BTreeMap<CellId, OutputChecker>,
    /// The time spent on this cell's launches, whatever their purpose.
    pub spent: Duration,
    /// The names of the harness's benchmarks that launches are to run. If this is empty, all of
    /// them run.
    pub row_filter: Vec<String>,
    /// The purpose of the launches in this cell's rounds: measuring, tracing kernels or profiling.
    pub purpose: LaunchPurpose,
}

/// The state of one side that is still being measured in a cell.
struct ActiveSide<'a> {
    vars: Vars,
    redactor: Redactor<'a>,
    was_measured: bool,
    work: SideWork,
}

impl<'a> ActiveSides<'a> {
    pub fn new<L>(
        session: &MeasurementSession<'a, L>,
        cell: CellId,
        sides: Vec<(SideId, Vars)>,
    ) -> Self {
        let plan = session.plan();
        let to_member = |(side, vars): (SideId, Vars)| {
            let values = plan
                .vars
                .clone()
                .with(&plan.sides[side].variant)
                .with(&vars);
            let member = ActiveSide {
                vars,
                redactor: Redactor::new(session.recipe, &values),
                was_measured: false,
                work: SideWork::default(),
            };
            (side, member)
        };
        ActiveSides {
            cell,
            members: sides.into_iter().map(to_member).collect(),
            consistency: BTreeMap::new(),
            output_checkers: BTreeMap::new(),
            spent: Duration::ZERO,
            row_filter: Vec::new(),
            purpose: LaunchPurpose::Measure,
        }
    }

    pub fn sides(&self) -> Vec<SideId> {
        self.members.keys().copied().collect()
    }

    /// Returns the cell's variables for the first side that is still active.
    pub fn first_vars(&self) -> Option<&Vars> {
        Some(&self.members.values().next()?.vars)
    }

    pub fn add_vars(&mut self, vars: &Vars) {
        for member in self.members.values_mut() {
            member.vars = member.vars.clone().with(vars);
        }
    }

    /// Forgets how long the launches so far took, since later ones will start in another way.
    pub fn forget_launch_times(&mut self) {
        (self.members.values_mut()).for_each(|it| it.work.forget_launch_times());
    }

    /// Removes the sides that have been excluded from the whole run, as by a wrong answer in
    /// another cell.
    pub fn remove_failed_sides<L>(&mut self, session: &MeasurementSession<L>) {
        self.members
            .retain(|side, _| !session.measurements().has_failed_everywhere(*side));
    }

    /// Returns whether enough sides are left for more launches in this cell to be of use.
    pub fn is_worth_measuring<L>(&self, session: &MeasurementSession<L>) -> bool {
        if !session.plan().cells[self.cell].is_swept() {
            return self.members.contains_key(&SideId::A) && self.members.len() > 1;
        }
        // A swept cell that only one side supports is still measured, since it may be that side's
        // best.
        !self.members.is_empty()
            && session.can_give_a_result()
            && !session.measurements().has_failed(SideId::A, self.cell)
    }

    fn request<L>(
        &self,
        session: &MeasurementSession<L>,
        side: SideId,
        round: Round,
        window_mode: WindowMode,
    ) -> LaunchRequest<'_> {
        LaunchRequest {
            cell: self.cell,
            side,
            seed: session.plan().seed_of(round),
            cell_vars: &self.members[&side].vars,
            window_mode,
            purpose: if round == Round::BEFORE_THE_FIRST {
                LaunchPurpose::Prime
            } else {
                self.purpose
            },
            row_filter: &self.row_filter,
            wants_gpu_work: round == Round::BEFORE_THE_FIRST
                && !self.members[&side].was_measured
                && !session.recipe.runs_until_stopped(),
        }
    }

    /// Whether `side` is active, and has filled its caches in an earlier launch.
    pub fn is_warm(&self, session: &MeasurementSession<impl Launcher>, side: SideId) -> bool {
        let request = || {
            self.request(
                session,
                side,
                Round::BEFORE_THE_FIRST,
                WindowMode::WholeLaunch,
            )
        };
        self.members.contains_key(&side) && session.launcher.is_warm(request())
    }

    /// Asks the launcher to start these launches ahead of their turns.
    pub async fn stage(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        turns: &[(SideId, Round)],
    ) -> Result<(), RunInterrupted> {
        if !self.is_worth_measuring(session) {
            return Ok(());
        }
        let start = session.launcher.now();
        let requests =
            Vec::from_iter(turns.iter().map(|(side, round)| {
                self.request(session, *side, *round, WindowMode::WholeLaunch)
            }));
        session
            .launcher
            .stage(&requests)
            .await
            .map_err(|_| RunInterrupted)?;
        self.spent += session.launcher.now() - start;
        Ok(())
    }

    /// Runs each side's `verify` command, and withdraws the sides for which it fails.
    pub async fn verify(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
    ) -> Result<(), RunInterrupted> {
        for side in self.sides() {
            if !self.is_worth_measuring(session) {
                break;
            }
            let start = session.launcher.now();
            let request = LaunchRequest {
                purpose: LaunchPurpose::Verify,
                wants_gpu_work: false,
                ..self.request(
                    session,
                    side,
                    Round::BEFORE_THE_FIRST,
                    WindowMode::WholeLaunch,
                )
            };
            match session.launcher.verify(request).await {
                Ok(VerifyOutcome::Passed) => {
                    let launch = Launch {
                        purpose: LaunchPurpose::Verify,
                        ..self.account_for_launch(side, start, session.launcher.now())
                    };
                    session.change(MeasurementUpdate::Launch(launch));
                }
                Ok(VerifyOutcome::NotNeeded) => {}
                Err(error) => self.withdraw(session, side, error)?,
            }
        }
        Ok(())
    }

    /// Has the launcher judge the priming launches, and withdraws the sides that it refuses. Returns
    /// whether they have to be made again, in which case the sides have been verified again too.
    pub async fn review_priming(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
    ) -> Result<bool, RunInterrupted> {
        let FirstLaunchReview::Done(refused) = session.launcher.review_first_launches(self.cell)
        else {
            self.consistency.clear();
            (self.members.values_mut()).for_each(|it| it.work = SideWork::default());
            self.verify(session).await?;
            return Ok(true);
        };
        self.withdraw_all(session, refused)?;
        Ok(false)
    }

    /// Launches `side`, then checks and records the result. A launch before the first round is a
    /// priming launch, and is not measured. Returns `None` if the side is not active, or was
    /// withdrawn because of this launch.
    pub async fn launch(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        side: SideId,
        round: Round,
        window_mode: WindowMode,
    ) -> Result<Option<LaunchResult>, RunInterrupted> {
        if !self.members.contains_key(&side) || !self.is_worth_measuring(session) {
            return Ok(None);
        }
        let request = self.request(session, side, round, window_mode);
        let LaunchRequest { purpose, seed, .. } = request;
        session.emit(RunEvent::Launching {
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
            ..self.account_for_launch(side, start, session.launcher.now())
        };
        let is_unmeasured = purpose == LaunchPurpose::Profile
            || matches!(window_mode, WindowMode::Unmeasured { .. });
        if outcome.is_ok() && is_unmeasured {
            session.change(MeasurementUpdate::Launch(launch));
            return Ok(outcome.ok());
        }
        let outcome = outcome.and_then(|result| {
            self.check_consistency(session, &launch, &result)
                .map(|()| result)
        });
        let mut result = match outcome {
            Ok(result) => result,
            Err(error) => return self.withdraw(session, side, error).map(|()| None),
        };
        let wrong = self.disagreements(session, side, seed, &result);
        self.withdraw_all(session, wrong)?;
        let outputs = result
            .outputs
            .take()
            .filter(|_| purpose == LaunchPurpose::Measure);
        if let Some(outputs) = outputs.filter(|_| self.members.contains_key(&side)) {
            self.check_outputs(session, (side, round), outputs).await?;
        }
        if !self.members.contains_key(&side) {
            return Ok(None);
        }
        match self.record_launch(session, launch, &result) {
            Ok(()) => Ok(Some(result)),
            Err(error) => self.withdraw(session, side, error).map(|()| None),
        }
    }

    /// Makes a launch of `side` that counts for nothing in the record, and returns its samples.
    pub async fn launch_unmeasured(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        side: SideId,
        window_mode: WindowMode,
    ) -> Result<Option<Vec<Sample>>, RunInterrupted> {
        self.row_filter.clear();
        let launch = self.launch(session, side, Round::BEFORE_THE_FIRST, window_mode);
        let Some(result) = launch.await? else {
            return Ok(None);
        };
        Ok(session
            .register_samples(
                &result,
                LaunchPurpose::Measure,
                &self.members[&side].redactor,
            )
            .ok())
    }

    /// Adds a finished launch's duration to the time spent, and returns its record without any
    /// results.
    fn account_for_launch(&mut self, side: SideId, start: Duration, end: Duration) -> Launch {
        self.spent += end - start;
        Launch {
            cell: self.cell,
            side,
            start_s: rounded_seconds(start),
            seconds: rounded_seconds(end - start),
            ..Launch::default()
        }
    }

    /// Returns the cell whose settings `side` runs with: its winning cell when a sweep's winners
    /// are measured, and otherwise this one.
    fn settings_cell<L>(&self, session: &MeasurementSession<L>, side: SideId) -> CellId {
        let winners = &session.measurements().cells[self.cell].best_cells;
        winners.get(side).copied().flatten().unwrap_or(self.cell)
    }

    fn record_launch<L>(
        &mut self,
        session: &mut MeasurementSession<L>,
        mut launch: Launch,
        result: &LaunchResult,
    ) -> Result<(), LaunchError> {
        let member = self
            .members
            .get_mut(&launch.side)
            .expect("only members are launched");
        if launch.purpose != LaunchPurpose::Prime {
            launch.kernels = session.register_kernel_times(result, &member.redactor);
            if result.values.may_lack_last_calls {
                session.warn(Finding::KernelTraceTruncated { side: launch.side });
            }
        }
        let samples = session.register_samples(result, launch.purpose, &member.redactor)?;
        if self.row_filter.is_empty() {
            member.work.add(launch.purpose, result, session.recipe);
        }
        if launch.purpose == LaunchPurpose::Measure {
            if !std::mem::replace(&mut member.was_measured, true) {
                for (reason, rows) in result
                    .values
                    .rows_not_run(|row| member.redactor.redact_row(row))
                {
                    session.warn(Finding::rows_not_run(launch.side, reason, rows));
                }
            }
            launch.startup_s = rounded_seconds(result.time_to_first_reading);
            launch.samples = samples;
            launch.unusable_readings = result.values.unusable_readings;
            launch.reader_counts = result.values.reader_counts.clone();
            launch.gpu = result.gpu.clone();
            launch.usage = result.usage;
        }
        session.change(MeasurementUpdate::Launch(launch));
        Ok(())
    }

    /// Withdraws those of the `wrong` sides that are still active.
    fn withdraw_all<L>(
        &mut self,
        session: &mut MeasurementSession<L>,
        wrong: Vec<(SideId, LaunchError)>,
    ) -> Result<(), RunInterrupted> {
        for (side, error) in wrong {
            if let Some(member) = self.members.get(&side) {
                self.withdraw(session, side, member.redactor.redact_error(error))?;
            }
        }
        Ok(())
    }

    /// Removes `side` from this cell after `error`, and records why. A wrong result excludes the
    /// side from the whole run, while another failure in a sweep affects only this cell. An
    /// interruption ends the run instead.
    fn withdraw<L>(
        &mut self,
        session: &mut MeasurementSession<L>,
        side: SideId,
        error: LaunchError,
    ) -> Result<(), RunInterrupted> {
        if error.kind == LaunchErrorKind::Interrupted {
            return Err(RunInterrupted);
        }
        let was_measured = self
            .members
            .remove(&side)
            .is_some_and(|member| member.was_measured);
        if self.purpose == LaunchPurpose::Profile {
            // The profile itself says what went wrong.
            self.members.clear();
            return Ok(());
        }
        if self.purpose == LaunchPurpose::Trace && error.kind != LaunchErrorKind::WrongOutput {
            let cause = words::launch_error_summary(&error);
            session.warn(Finding::NotTraced { side, cause });
            return Ok(());
        }
        let cell = &session.plan().cells[self.cell];
        if error.kind == LaunchErrorKind::Unsupported && cell.is_swept() && !was_measured {
            session.change_cell(self.cell, |state| state.unsupported.push(side));
            return Ok(());
        }
        let in_sweep = *cell != Cell::Only;
        let scope = if in_sweep && error.kind != LaunchErrorKind::WrongOutput {
            FailureScope::Cell(self.cell)
        } else {
            FailureScope::Run
        };
        let cell = self.cell;
        session.change(MeasurementUpdate::Failure(SideFailure {
            side,
            scope,
            reason: FailureReason::Launch(FailedLaunch { cell, error }),
        }));
        Ok(())
    }
}
