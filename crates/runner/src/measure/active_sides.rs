//! Keeps track of the sides that are still being measured in one cell. Every launch goes through
//! here to be checked and recorded. A side whose launch fails is withdrawn, so that the others can
//! carry on.

use super::agreement::LaunchAnswers;
use super::checks::{PairUnderCheck, SideWork};
use super::consistency::ConsistencyChecker;
use super::launcher::{FirstLaunchReview, LaunchRequest, Launcher, VerifyOutcome};
use super::session::{MeasurementSession, RunInterrupted, rounded_seconds};
use bench_core::model::{
    Cell, CellId, Evidence, FailedLaunch, FailureReason, FailureScope, Finding, Launch,
    LaunchError, LaunchErrorKind, LaunchPurpose, MeasurementUpdate, Round, RunEvent, Sample,
    SideFailure, SideId, Vars,
};
use bench_core::words;
use bench_read::output::LaunchResult;
use bench_read::readers::{GpuTrace, Redactor, WindowMode};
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

    /// Returns the pairs of active sides that are compared, and that no check has stopped.
    pub fn undoubted_pairs<L>(&self, session: &MeasurementSession<L>) -> Vec<[SideId; 2]> {
        let mut pairs = session.plan().compared_pairs();
        pairs.retain(|sides| {
            let mut doubts = session.measurements().doubts(self.cell, *sides);
            sides.iter().all(|side| self.members.contains_key(side))
                && doubts.all(|it| it.is_accepted)
        });
        pairs
    }

    /// Returns what the launches of two sides have shown against comparing them. With `includes_suspicions`, it
    /// includes what so few launches can only suggest.
    fn evidence<L>(
        &self,
        session: &MeasurementSession<L>,
        sides: [SideId; 2],
        includes_suspicions: bool,
    ) -> Vec<Evidence> {
        let [Some(a), Some(b)] = sides.map(|side| self.members.get(&side)) else {
            return Vec::new();
        };
        // The winners of a sweep may differ in their settings, and so in their work.
        if self.settings_cell(session, sides[0]) != self.settings_cell(session, sides[1]) {
            return Vec::new();
        }
        let pair = PairUnderCheck {
            measurements: session.measurements(),
            recipe: session.recipe,
            cell: self.cell,
            sides,
            work: [&a.work, &b.work],
            redactors: [&a.redactor, &b.redactor],
            includes_suspicions,
        };
        pair.evidence()
    }

    /// Whether no check has even a suspicion that more launches would have to settle.
    pub fn is_work_plainly_equal<L>(&self, session: &MeasurementSession<L>) -> bool {
        let pairs = session.plan().compared_pairs().into_iter();
        let mut found = pairs.flat_map(|sides| self.evidence(session, sides, true));
        found.all(|it| session.plan().spec.accept.contains(&it.check()))
    }

    /// Checks on the launches so far that the sides do the same work, and records each doubt.
    pub fn check_work(&self, session: &mut MeasurementSession<impl Launcher>) {
        for sides in session.plan().compared_pairs() {
            if !sides.iter().all(|side| self.members.contains_key(side)) {
                continue;
            }
            let mut found = session.launcher.evidence_from_files(sides);
            found.extend(self.evidence(session, sides, false));
            found
                .into_iter()
                .for_each(|it| session.doubt(self.cell, sides, it));
        }
        let untraced = self
            .members
            .values()
            .find_map(|it| match &it.work.gpu_trace {
                GpuTrace::Failed(cause) => Some(it.redactor.redact_line(cause)),
                _ => None,
            });
        if let Some(cause) = untraced.filter(|_| !session.recipe.times_kernels()) {
            session.warn(Finding::GpuWorkUnknown { cause });
        }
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
        for (side, error) in refused {
            if let Some(member) = self.members.get(&side) {
                self.withdraw(session, side, member.redactor.redact_error(error))?;
            }
        }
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
        let result = match outcome {
            Ok(result) => result,
            Err(error) => return self.withdraw(session, side, error).map(|()| None),
        };
        for (wrong_side, error) in self.disagreements(session, side, seed, &result) {
            if let Some(member) = self.members.get(&wrong_side) {
                self.withdraw(session, wrong_side, member.redactor.redact_error(error))?;
            }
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

    /// Checks that a launch is consistent with the earlier launches that had the same settings.
    fn check_consistency<L>(
        &mut self,
        session: &MeasurementSession<L>,
        launch: &Launch,
        result: &LaunchResult,
    ) -> Result<(), LaunchError> {
        let side = launch.side;
        let consistency = self
            .consistency
            .entry(self.settings_cell(session, side))
            .or_default();
        let variant = &session.plan().sides[side].variant;
        let mut outcome = consistency
            .check_stalls_and_devices(side, result)
            .and_then(|()| consistency.check_conditions(side, variant, result));
        if launch.purpose == LaunchPurpose::Measure && !session.recipe.times_kernels() {
            outcome = outcome.and_then(|()| consistency.check_timer_excludes_pause(side, result));
        }
        outcome.map_err(|error| self.members[&side].redactor.redact_error(error))
    }

    /// Compares a launch's answers with the reference answers, and returns the sides found to be
    /// wrong.
    fn disagreements<L>(
        &mut self,
        session: &MeasurementSession<L>,
        side: SideId,
        seed: u32,
        result: &LaunchResult,
    ) -> Vec<(SideId, LaunchError)> {
        // A launch that started concurrently may have read what another side wrote. Skipping it is
        // safe, because every later launch is checked.
        if result.started_concurrently || result.output_to_compare.answers.is_empty() {
            return Vec::new();
        }
        let settings_cell = self.settings_cell(session, side);
        let answers = LaunchAnswers {
            side,
            seed: session.recipe.run.uses_seed.then_some(seed),
            captured: &result.output_to_compare.answers,
            was_stopped: session.recipe.runs_until_stopped(),
            baseline_runs_same_settings: self.members.contains_key(&SideId::A)
                && self.settings_cell(session, SideId::A) == settings_cell,
        };
        self.consistency
            .entry(settings_cell)
            .or_default()
            .answer_checker
            .check(answers)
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
