//! Holds each launch to the earlier ones with the same settings: its conditions, the answers that it
//! prints and the files that it writes.

use super::ActiveSides;
use crate::measure::agreement::LaunchAnswers;
use crate::measure::launcher::{LaunchRequest, Launcher};
use crate::measure::outputs::{LaunchOutputs, OutputChecker, OutputsReview};
use crate::measure::session::{MeasurementSession, RunInterrupted};
use bench_core::model::{Launch, LaunchError, LaunchPurpose, MeasurementUpdate, Round, SideId};
use bench_read::output::LaunchResult;
use bench_read::readers::WindowMode;

impl ActiveSides<'_> {
    /// Checks that a launch is consistent with the earlier launches that had the same settings.
    pub(super) fn check_consistency<L>(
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
    pub(super) fn disagreements<L>(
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

    /// Compares the output files of a measured launch with the baseline's, and withdraws the sides that
    /// are wrong. Where the baseline does not run with the same settings, the first side that does counts.
    pub(super) async fn check_outputs(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        (mut side, round): (SideId, Round),
        mut outputs: LaunchOutputs,
    ) -> Result<(), RunInterrupted> {
        let settings_cell = self.settings_cell(session, side);
        let mut peers = self.sides().into_iter();
        let reference = peers.find(|it| self.settings_cell(session, *it) == settings_cell);
        let seed = (session.recipe.run.uses_seed).then(|| session.plan().seed_of(round));
        let wrong = loop {
            let checker = self.output_checkers.entry(settings_cell);
            let checker = checker.or_insert_with(|| OutputChecker::new(session.recipe));
            if let Err(error) = checker.add([side, reference.unwrap_or(side)], seed, outputs) {
                break vec![(side, error)];
            }
            side = match checker.review() {
                OutputsReview::Wrong(wrong) => break wrong,
                OutputsReview::RepeatReference(side) => side,
            };
            outputs = match self.repeat_for_outputs(session, side, round).await {
                Ok(outputs) => outputs,
                Err(error) => break vec![(side, error)],
            };
        };
        self.withdraw_all(session, wrong)
    }

    async fn repeat_for_outputs(
        &mut self,
        session: &mut MeasurementSession<'_, impl Launcher>,
        side: SideId,
        round: Round,
    ) -> Result<LaunchOutputs, LaunchError> {
        tracing::info!("revision {side}: the same input again, to see how much its results vary");
        let request = LaunchRequest {
            purpose: LaunchPurpose::Prime,
            ..self.request(session, side, round, WindowMode::WholeLaunch)
        };
        let start = session.launcher.now();
        let outcome = session.launcher.launch(request).await;
        let launch = Launch {
            purpose: LaunchPurpose::Prime,
            ..self.account_for_launch(side, start, session.launcher.now())
        };
        session.change(MeasurementUpdate::Launch(launch));
        Ok(outcome?
            .outputs
            .expect("every launch of this recipe has them"))
    }
}
