//! Implements `Launcher` with real processes, started from a bundle's built sides. A launch passes
//! through the `CommandResolver`, the `LaunchStarter` and the `LaunchExecutor`, and the
//! `RetryPolicy` then says whether to repeat it. This module connects them, and makes the checks
//! that surround a launch.

mod commands;
mod executor;
mod first_launches;
mod hooks;
mod installed_packages;
mod kept_caches;
mod retry;
mod staged_launches;
mod staging_policy;
mod starter;
mod unused_changes;

use super::launcher::{FirstLaunchReview, KeptFile, LaunchRequest, Launcher, VerifyOutcome};
use crate::bundle::build_site::BuildSiteLocks;
use crate::bundle::{Bundle, CacheWarmth};
use crate::interrupt::Interrupt;
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::machine;
use crate::launch::probe::PausePoint;
use crate::launch::process::{ProcessCommand, suspension};
use crate::watch::FileStamp;
use bench_core::exit::Interrupted;
use bench_core::model::{
    CellId, Evidence, Finding, LaunchAdvice, LaunchError, LaunchErrorKind, LaunchPurpose, Plan,
    SideId, Vars,
};
use bench_read::output::LaunchResult;
use bench_read::readers::{GpuTrace, TunedSettings};
use commands::{CommandResolver, ResolvedLaunch};
use executor::LaunchExecutor;
use first_launches::{FirstLaunchOutcome, FirstLaunchWatcher};
use kept_caches::KeptCaches;
use retry::{LaunchAttempt, RetryCause, RetryPolicy};
use staging_policy::StagingPolicy;
use starter::LaunchStarter;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

/// Slurm ends a job by signalling its processes one after another, and bench last. After a failed
/// launch, bench waits this long for its own signal, so that it does not blame the side.
const SLURM_SIGNAL_WAIT: Duration = Duration::from_millis(500);

/// The `Launcher` that runs a bundle's programs as real processes on this machine.
pub struct ProcessLauncher<'a> {
    commands: CommandResolver<'a>,
    starter: LaunchStarter<'a>,
    executor: LaunchExecutor<'a>,
    first_launches: FirstLaunchWatcher<'a>,
    plan: &'a Plan,
    /// Whether launches of the current cell's priming have run at the same time.
    has_primed_together: bool,
    cache_warmth: CacheWarmth<'a>,
    kept_caches: KeptCaches<'a>,
    /// The `verify` commands that have passed, which need not run again.
    verified: HashSet<(SideId, ProcessCommand)>,
    /// When measuring began, moved later by the time of the attempts that a suspension spoilt.
    clock_start: Instant,
    interrupt: &'a Interrupt,
}

impl<'a> ProcessLauncher<'a> {
    pub fn new(
        bundle: &'a Bundle,
        plan: &'a Plan,
        cpus: Vec<usize>,
        telemetry: Option<GpuTelemetry>,
        interrupt: &'a Interrupt,
    ) -> Self {
        let workload = &bundle.workload;
        let first_launches = FirstLaunchWatcher::new(bundle, plan);
        ProcessLauncher {
            starter: LaunchStarter::new(StagingPolicy::new(&workload.recipe, plan, cpus.len())),
            commands: CommandResolver {
                bundle,
                run_vars: &plan.spec.vars,
                cpus,
                redirects: first_launches.saved_redirects(),
            },
            executor: LaunchExecutor::new(workload, &plan.spec, telemetry),
            first_launches,
            plan,
            has_primed_together: false,
            cache_warmth: CacheWarmth::of(&bundle.root),
            kept_caches: KeptCaches::in_bundle(bundle),
            verified: HashSet::new(),
            clock_start: Instant::now(),
            interrupt,
        }
    }

    fn root(&self) -> &'a Path {
        &self.commands.bundle.root
    }

    /// Returns the notes on how the sides were kept apart, for the run's record.
    pub fn findings(&self) -> Vec<Finding> {
        [
            self.commands.redirects.findings(),
            self.first_launches.findings(),
        ]
        .concat()
    }

    /// Runs a launch, watching it if it is the side's first. Returns `None` if it failed for a
    /// reason that a newly resolved command will not have.
    async fn run_watched(
        &mut self,
        launch: &mut ResolvedLaunch<'_>,
    ) -> Option<Result<LaunchResult, LaunchError>> {
        launch.watch = self.first_launches.watch_for(launch.request);
        let scratch = self.first_launches.scratch_stamps(launch.request);
        let outcome = self.run_with_retries(launch).await;
        let (error, redirects) = (outcome.as_ref().err(), &mut self.commands.redirects);
        match self.first_launches.after_launch(launch, error, redirects) {
            Ok(true) => None,
            Ok(false) => Some(
                outcome.and_then(|it| first_launches::check_scratch_files(&scratch).map(|()| it)),
            ),
            Err(error) => Some(Err(error)),
        }
    }

    /// Runs a launch, and repeats it for as long as the `RetryPolicy` asks.
    async fn run_with_retries(
        &mut self,
        launch: &ResolvedLaunch<'_>,
    ) -> Result<LaunchResult, LaunchError> {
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

    async fn run_once(&mut self, launch: &ResolvedLaunch<'_>) -> Result<LaunchResult, LaunchError> {
        let LaunchRequest { side, purpose, .. } = launch.request;
        let sites = BuildSiteLocks::acquire(self.root(), [side], self.interrupt).await?;
        sites.link(side)?;
        let started_concurrently = self.starter.started_concurrently(launch);
        let start = self.starter.start(launch, self.interrupt).await?;
        let wants_work = launch.request.wants_gpu_work;
        let traces_work = wants_work && self.starter.policy.traces_kernels(&launch.request);
        let (mut result, elapsed) = self
            .executor
            .run(launch, start, traces_work, self.interrupt)
            .await?;
        if wants_work && !traces_work && self.starter.policy.avoids_tracing {
            result.gpu_trace = GpuTrace::Failed("failed while it was traced".into());
        }
        result.started_concurrently = started_concurrently;
        if purpose != LaunchPurpose::Verify {
            self.starter.policy.review_launch(&result, elapsed)?;
        }
        Ok(result)
    }

    /// Starts the requested launches together, and waits until they are paused. Returns false if
    /// that failed. It starts none if they would get in each other's way.
    async fn start_together(
        &mut self,
        requests: &[LaunchRequest<'_>],
        pause_point: PausePoint,
    ) -> Result<bool, LaunchError> {
        // The locks are held until every launch is paused. Each launch locks its build site again
        // when its turn comes.
        let sides = requests.iter().map(|request| request.side);
        let sites = BuildSiteLocks::acquire(self.root(), sides, self.interrupt).await?;
        let are_priming = requests[0].purpose == LaunchPurpose::Prime;
        if (sites.sides_sharing_a_site()).any(|side| self.first_launches.may_use_build_site(side)) {
            if !are_priming {
                self.starter
                    .start_each_alone("the sides share a build, and find their files by its path");
            }
            return Ok(true);
        }
        let mut launches = Vec::new();
        for &request in requests {
            let settings = self.commands.settings(request);
            self.cache_warmth.record_start(request.side, &settings)?;
            sites.link(request.side)?;
            launches.push(ResolvedLaunch {
                watch: self.first_launches.watch_for(request),
                ..self.commands.resolve_run_command(request)?
            });
        }
        self.has_primed_together |= are_priming;
        // Launches of one side may overwrite each other's files if they differ in their settings.
        let may_differ = self.plan.is_sweep() || self.commands.bundle.workload.recipe.run.uses_seed;
        let scratch = if may_differ && !are_priming {
            self.first_launches.own_scratch_stamps()
        } else {
            Vec::new()
        };
        let are_kept = self
            .starter
            .start_ahead(&launches, pause_point, self.interrupt)
            .await;
        if let Some((file, _)) = scratch
            .iter()
            .find(|(file, stamp)| FileStamp::of_link(file) != Some(*stamp))
        {
            self.starter
                .start_each_alone(&format!("a side's launches all write {}", file.display()));
        }
        are_kept
    }
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.clock_start.elapsed()
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let settings = self.commands.settings(request);
        let is_cold = request.purpose == LaunchPurpose::Prime
            && self.cache_warmth.is_cold(request.side, &settings);
        self.cache_warmth.record_start(request.side, &settings)?;
        if request.purpose == LaunchPurpose::Measure {
            self.kept_caches.note_measured_launch();
        }
        let mut outcome = loop {
            let mut launch = self.commands.resolve_run_command(request)?;
            if let Some(outcome) = self.run_watched(&mut launch).await {
                break outcome;
            }
        };
        if let Some(result) = outcome.as_ref().ok().filter(|_| is_cold) {
            self.kept_caches.note_cold_launch(request.side, result);
        }
        if let Err(error) = &mut outcome
            && !request.row_filter.is_empty()
        {
            error.advice.push(LaunchAdvice::RunAllRows);
        }
        if !retry::is_interrupted(&outcome) {
            self.cache_warmth.record_end(request.side, &settings)?;
        }
        outcome
    }

    fn needs_first_launches(&self, cell: CellId) -> bool {
        let sides = self.plan.sides.keys();
        self.first_launches.is_due(cell) || !self.cache_warmth.is_equally_warm(sides)
    }

    fn evidence_from_files(&self, sides: [SideId; 2]) -> Vec<Evidence> {
        self.first_launches.evidence(sides)
    }

    fn kept_file(&self) -> Option<KeptFile> {
        self.kept_caches.most_likely_picks()
    }

    fn remove_kept_files(&mut self) -> Result<(), anyhow::Error> {
        self.kept_caches.remove_picks()
    }

    fn review_first_launches(&mut self, cell: CellId) -> FirstLaunchReview {
        let has_primed_together = std::mem::take(&mut self.has_primed_together);
        if !self.first_launches.is_due(cell) {
            return FirstLaunchReview::Done(Vec::new());
        }
        match self
            .first_launches
            .review(cell, &mut self.commands.redirects)
        {
            FirstLaunchOutcome::Redirected => FirstLaunchReview::Repeat,
            FirstLaunchOutcome::Refused(refused) => FirstLaunchReview::Done(refused),
            FirstLaunchOutcome::Accepted { shared_file: None } => {
                FirstLaunchReview::Done(Vec::new())
            }
            FirstLaunchOutcome::Accepted {
                shared_file: Some(file),
            } => {
                self.starter
                    .start_each_alone(&format!("the sides all write {}", file.display()));
                if !has_primed_together {
                    return FirstLaunchReview::Done(Vec::new());
                }
                // Side by side, every launch finds a cache empty and fills it. Only launches that
                // follow each other show whether one takes what another wrote.
                self.first_launches.reopen(cell);
                FirstLaunchReview::Repeat
            }
        }
    }

    fn staging_capacity(&self) -> usize {
        self.starter.policy.capacity()
    }

    async fn stage(&mut self, requests: &[LaunchRequest<'_>]) -> Result<(), Interrupted> {
        let cell = requests[0].cell;
        self.starter.discard_waiting(cell);
        let is_cold = |it: &LaunchRequest| {
            let settings = self.commands.settings(*it);
            self.cache_warmth.is_cold(it.side, &settings)
        };
        let Some((size, pause_point)) = self.starter.policy.choose_batch(requests, is_cold) else {
            return Ok(());
        };
        // An error from starting together is ignored. If it is real, it will recur and be reported
        // when that launch starts alone.
        let are_kept = self.start_together(&requests[..size], pause_point).await;
        if !are_kept.unwrap_or(false) {
            self.starter.discard_waiting(cell);
            if let Some(signal) = self.interrupt.raised() {
                return Err(signal);
            }
            self.starter.policy.give_up(pause_point);
        }
        Ok(())
    }

    fn unstage(&mut self, cell: CellId) {
        self.starter.discard_waiting(cell);
    }

    async fn verify(&mut self, request: LaunchRequest<'_>) -> Result<VerifyOutcome, LaunchError> {
        loop {
            let Some(mut launch) = self.commands.resolve_verify_command(request)? else {
                return Ok(VerifyOutcome::NotNeeded);
            };
            let key = (request.side, launch.command.clone());
            if self.verified.contains(&key) {
                return Ok(VerifyOutcome::NotNeeded);
            }
            tracing::info!("revision {}: verifying", request.side);
            if let Some(outcome) = self.run_watched(&mut launch).await {
                outcome?;
                self.verified.insert(key);
                return Ok(VerifyOutcome::Passed);
            }
        }
    }

    fn tune(&self, vars: &Vars, speed: f64, precision_pct: f64) -> TunedSettings {
        self.commands.tune(vars, speed, precision_pct)
    }
}
