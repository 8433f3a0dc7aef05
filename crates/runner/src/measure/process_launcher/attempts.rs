//! Runs one launch until it has an outcome that stands. It starts forked, staged or plain, and is
//! repeated if something other than its side may have spoilt it.

use super::ProcessLauncher;
use super::commands::ResolvedLaunch;
use super::forking::ForkReview;
use super::import_follower::ImportFollower;
use super::output_store::OutputStore;
use super::retry::{self, LaunchAttempt, RetryCause, RetryPolicy};
use crate::bundle::build_site::BuildSiteLocks;
use crate::launch::fork::{ForkRequest, ForkedLaunch};
use crate::launch::probe::PausePoint;
use crate::launch::process::suspension;
use crate::launch::{LaunchStart, machine};
use crate::measure::LaunchRequest;
use bench_core::model::{LaunchError, LaunchErrorKind, LaunchPurpose, Side};
use bench_core::text;
use bench_read::output::LaunchResult;
use bench_read::readers::GpuTrace;
use std::time::{Duration, Instant};

/// Slurm ends a job by signalling its processes one after another, and bench last. After a failed
/// launch, bench waits this long for its own signal, so that it does not blame the side.
const SLURM_SIGNAL_WAIT: Duration = Duration::from_millis(500);

type LaunchOutcome = Result<LaunchResult, LaunchError>;

impl ProcessLauncher<'_> {
    /// Runs a launch in the quickest way that can be trusted. A side's first launch may take several:
    /// a plain one that a parent is learnt from, and a forked one that checks the parent.
    pub(super) async fn run_until_it_stands(
        &mut self,
        launch: &mut ResolvedLaunch<'_>,
    ) -> LaunchOutcome {
        let request = launch.request;
        let mut has_failed_when_forked = false;
        loop {
            let is_first = request.purpose == LaunchPurpose::Prime && launch.watch.is_some();
            let mut next = launch.clone();
            if is_first {
                self.forking.offer_to_learn(request.side, &mut next.command);
            }
            if self.forking.forks(&request) && !self.starter.has_started(&next) {
                let (outcome, review) = self.run_forked(next).await;
                has_failed_when_forked = outcome.is_err() && review == ForkReview::Repeat;
                match review {
                    ForkReview::Stands => return outcome,
                    ForkReview::Repeat => {}
                    ForkReview::UndoAndRepeat => {
                        self.first_launches.discard(request.side);
                        launch.watch = self.first_launches.watch_for(request);
                        self.verified.retain(|(side, _)| *side != request.side);
                        self.has_discarded_a_watch = true;
                    }
                }
                continue;
            }
            let policy = &self.starter.policy;
            let is_staged_by_default = policy.stages_by_default() && policy.pauses(request.purpose);
            let follower = self.forking.follower();
            let outcome =
                ImportFollower::during(follower.as_deref(), self.run_with_retries(&next)).await;
            if outcome.is_err() && is_staged_by_default && !retry::is_interrupted(&outcome) {
                self.starter.discard_all_waiting();
                self.starter.policy.give_up(PausePoint::AtGpuInit);
                continue;
            }
            if request.purpose == LaunchPurpose::Prime {
                let result = outcome.as_ref().ok();
                self.forking
                    .after_plain(&request, result, self.interrupt)
                    .await;
            }
            if outcome.is_err() && has_failed_when_forked {
                self.forking.forget_cause();
            }
            if outcome.is_err() || !is_first || !self.forking.forks(&request) {
                return outcome;
            }
        }
    }

    async fn run_forked(&mut self, mut launch: ResolvedLaunch<'_>) -> (LaunchOutcome, ForkReview) {
        launch.is_forked = true;
        if let Some(parent) = self.forking.parent() {
            parent.attach_to(&mut launch.command);
        }
        let outcome = self.run_with_retries(&launch).await;
        let report = self.fork_report.take();
        let Some(report) = report.filter(|_| !retry::is_interrupted(&outcome)) else {
            return (outcome, ForkReview::Stands);
        };
        let watch = launch.watch.as_ref();
        let review = self
            .forking
            .after_forked(&launch.request, outcome.as_ref(), report, watch);
        (outcome, review)
    }

    /// Runs a launch, and repeats it for as long as the `RetryPolicy` asks.
    pub(super) async fn run_with_retries(&mut self, launch: &ResolvedLaunch<'_>) -> LaunchOutcome {
        let LaunchRequest { cell, side, .. } = launch.request;
        let mut retries = RetryPolicy::new(self.starter.started_concurrently(launch));
        let avoided_tracing = self.starter.policy.avoids_tracing;
        loop {
            let began = Instant::now();
            let attempt = self.attempt(launch).await;
            if attempt.outcome.is_err() && machine::is_in_a_slurm_job() {
                let wait = self.interrupt.sleep(SLURM_SIGNAL_WAIT);
                wait.await.map_err(|_| LaunchError::interrupted())?;
            }
            match retries.review(&attempt) {
                None => {
                    // If it fails without the probe too, tracing was not the cause.
                    self.starter.policy.avoids_tracing &=
                        avoided_tracing || attempt.outcome.is_ok();
                    return attempt.outcome;
                }
                Some(RetryCause::FailedWhileTraced) => {
                    self.starter.discard_waiting(cell);
                    self.starter.policy.avoids_tracing = true;
                }
                Some(RetryCause::Suspended) => {
                    self.clock_start += began.elapsed();
                    tracing::info!(
                        "revision {side}: bench was suspended, so this launch is repeated"
                    );
                }
                Some(RetryCause::FailedAfterConcurrentStart) => {
                    self.starter.discard_waiting(cell);
                    self.starter.policy.give_up(PausePoint::AtFirstGpuWork);
                }
            }
        }
    }

    /// Runs a launch once, and notes whether bench was suspended meanwhile.
    async fn attempt(&mut self, launch: &ResolvedLaunch<'_>) -> LaunchAttempt {
        let resume_count = suspension::resume_count();
        let outcome = self.run_once(launch).await;
        let was_suspended =
            suspension::resume_count() != resume_count && self.interrupt.raised().is_none();
        let policy = &self.starter.policy;
        // The probe's socket is set up before the program starts.
        let has_met_probe = self.executor.has_loaded_probe
            || matches!(&outcome, Err(it) if it.kind == LaunchErrorKind::NotStarted);
        LaunchAttempt {
            was_traced_by_default: has_met_probe
                && policy.traces_kernels(&launch.request)
                && !policy.needs_tracing(launch.request.purpose),
            outcome,
            was_suspended,
        }
    }

    async fn run_once(&mut self, launch: &ResolvedLaunch<'_>) -> LaunchOutcome {
        let LaunchRequest { side, purpose, .. } = launch.request;
        let sites = BuildSiteLocks::acquire(self.root(), [side], self.interrupt).await?;
        sites.link(side)?;
        if !self.starter.has_started(launch) {
            self.move_code_before(purpose);
        }
        let wants_work = launch.request.wants_gpu_work;
        let traces_work = wants_work && self.starter.policy.traces_kernels(&launch.request);
        let mut result = match launch.is_forked {
            true => self.execute_forked(launch, traces_work).await?,
            false => self.execute_unforked(launch, traces_work).await?,
        };
        let rules = &self.commands.bundle.workload.recipe.checks.outputs;
        if purpose != LaunchPurpose::Verify && !rules.is_empty() {
            let store = self.output_store.take();
            let store = store.map_or_else(|| OutputStore::in_bundle(self.root()), Ok)?;
            let store = self.output_store.insert(store);
            result.outputs = Some(store.take(rules, &launch.command.folder)?.into());
        }
        if wants_work && !traces_work && self.starter.policy.avoids_tracing {
            result.gpu_trace = GpuTrace::Failed("failed while it was traced".into());
        }
        match purpose {
            LaunchPurpose::Prime => {
                (self.forking.compile_cost()).note_priming(&result, self.is_next_launch_cold);
                self.machine_defaults.note_priming(side, &result);
                (self.machine_defaults).hold_the_driver(self.commands.bundle, self.plan);
            }
            LaunchPurpose::Measure => {
                self.machine_defaults.note_measured(side, &result);
                let busy = result
                    .usage
                    .cpu_s
                    .unwrap_or(0.0)
                    .max(result.duration.as_secs_f64());
                self.longest_busy_seconds = self.longest_busy_seconds.max(busy);
            }
            _ => {}
        }
        if std::mem::take(&mut self.is_next_launch_cold) {
            self.kept_caches.note_cold_launch(side, &result);
        }
        Ok(result)
    }

    async fn execute_unforked(
        &mut self,
        launch: &ResolvedLaunch<'_>,
        traces_work: bool,
    ) -> LaunchOutcome {
        let started_concurrently = self.starter.started_concurrently(launch);
        let start = self.starter.start(launch, self.interrupt).await?;
        let run = self
            .executor
            .run(launch, start, traces_work, self.interrupt);
        let mut result = run.await?;
        result.started_concurrently = started_concurrently;
        if launch.request.purpose != LaunchPurpose::Verify {
            self.starter
                .policy
                .review_launch(&launch.request, &result)?;
        }
        Ok(result)
    }

    /// Has the parent fork, and runs the command whose Python hands its program to that process.
    async fn execute_forked(
        &mut self,
        launch: &ResolvedLaunch<'_>,
        traces_work: bool,
    ) -> LaunchOutcome {
        let (request, watch) = (&launch.request, launch.watch.as_ref());
        let parent = self.forking.parent().expect("only then is a launch forked");
        let is_warm = !self.sides_without_picks.remove(&request.side) && !self.is_next_launch_cold;
        let Side {
            commit,
            label,
            build,
            ..
        } = &self.plan.sides[request.side];
        let recipe = &self.commands.bundle.workload.recipe;
        let fork_request = ForkRequest {
            side: self.forking.side_folder(request.side),
            program: text::digest(format!("{commit} {label:?} {build:?} {}", launch.vars)),
            is_warm,
            needs_every_line: recipe.checks.can_object_to_a_line(),
            only_steers: self.plan.spec.is_a_halving_step(),
            times_kernels: recipe.times_kernels(),
            is_measured: request.purpose == LaunchPurpose::Measure,
        };
        let forked = ForkedLaunch::begin(parent, &fork_request, watch, &launch.command.cpus);
        let forked = match forked {
            Ok(forked) => forked,
            Err(error) => {
                self.fork_report = Some(Err(error));
                return Err(LaunchError::failed("could not be forked"));
            }
        };
        let probe_config = self.starter.policy.unstaged_probe_config(request);
        let start = LaunchStart::Now(probe_config, watch.cloned());
        let run = self
            .executor
            .run(launch, start, traces_work, self.interrupt);
        let (mut outcome, report) = forked.run(run, self.forking.usual_time).await;
        if let (Ok(result), Ok(report)) = (&mut outcome, &report) {
            report.add_usage_to(result);
        }
        self.fork_report = Some(report);
        outcome
    }
}
