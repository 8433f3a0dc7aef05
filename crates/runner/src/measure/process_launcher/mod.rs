//! Implements `Launcher` with real processes, started from a bundle's built sides. A launch passes
//! through the `CommandResolver`, the `LaunchStarter` and the `LaunchExecutor`, and the
//! `RetryPolicy` then says whether to repeat it. This module connects them, and makes the checks
//! that surround a launch.

mod commands;
mod executor;
mod hooks;
mod import_check;
mod retry;
mod staged_launches;
mod staging_policy;
mod starter;

use super::launcher::{LaunchRequest, Launcher, VerifyOutcome};
use crate::bundle::build_site::BuildSiteLocks;
use crate::bundle::other_copies::FileOpenWatch;
use crate::bundle::{Bundle, CacheWarmth};
use crate::interrupt::Interrupt;
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::machine;
use crate::launch::probe::PausePoint;
use crate::launch::process::{ProcessCommand, suspension};
use bench_core::exit::Interrupted;
use bench_core::model::{CellId, LaunchAdvice, LaunchError, LaunchPurpose, Plan, SideId, Vars};
use bench_read::output::LaunchResult;
use bench_read::readers::TunedSettings;
use commands::{CommandResolver, ResolvedLaunch};
use executor::LaunchExecutor;
use import_check::PythonImportCheck;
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
    import_check: PythonImportCheck<'a>,
    cache_warmth: CacheWarmth<'a>,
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
        ProcessLauncher {
            starter: LaunchStarter::new(StagingPolicy::new(&workload.recipe, plan, cpus.len())),
            commands: CommandResolver {
                bundle,
                run_vars: &plan.spec.vars,
                cpus,
            },
            executor: LaunchExecutor::new(workload, &plan.spec, telemetry),
            import_check: PythonImportCheck::in_bundle(&bundle.root),
            cache_warmth: CacheWarmth::of(&bundle.root),
            verified: HashSet::new(),
            clock_start: Instant::now(),
            interrupt,
        }
    }

    fn root(&self) -> &'a Path {
        &self.commands.bundle.root
    }

    /// Runs a launch, and repeats it for as long as the `RetryPolicy` asks.
    async fn run_with_retries(
        &mut self,
        launch: &ResolvedLaunch<'_>,
    ) -> Result<LaunchResult, LaunchError> {
        let LaunchRequest { cell, side, .. } = launch.request;
        let mut retries = RetryPolicy::new(self.starter.started_concurrently(launch));
        loop {
            let began = Instant::now();
            let mut attempt = self.attempt(launch).await;
            if attempt.outcome.is_err() && machine::is_in_a_slurm_job() {
                let wait = self.interrupt.sleep(SLURM_SIGNAL_WAIT);
                wait.await.map_err(|_| LaunchError::interrupted())?;
            }
            match retries.review(&mut attempt) {
                None => return attempt.outcome,
                Some(RetryCause::Suspended) => {
                    self.clock_start += began.elapsed();
                    tracing::info!(
                        "revision {side}: bench was suspended, so this launch is repeated"
                    );
                }
                Some(RetryCause::OpenedOtherProjectCopy) => {}
                Some(RetryCause::FailedAfterConcurrentStart) => {
                    self.starter.discard_waiting(cell);
                    self.starter.policy.give_up(PausePoint::AtFirstGpuWork);
                }
            }
        }
    }

    /// Runs a launch once, while watching for anything that would spoil it.
    async fn attempt(&mut self, launch: &ResolvedLaunch<'_>) -> LaunchAttempt {
        let (side, command) = (launch.request.side, &launch.command);
        let files = self.import_check.files_to_watch(side, command).await;
        let watch = FileOpenWatch::start(&files);
        let resume_count = suspension::resume_count();
        let outcome = self.run_once(launch).await;
        let was_suspended =
            suspension::resume_count() != resume_count && self.interrupt.raised().is_none();
        let foreign_import = watch.and_then(FileOpenWatch::opened_file);
        if foreign_import.is_some() {
            self.import_check.forget_file_lists();
        } else if outcome.is_ok() && !was_suspended && !files.is_empty() {
            self.import_check.mark_passed(command);
        }
        LaunchAttempt {
            outcome,
            was_suspended,
            file_from_other_copy: foreign_import.map(Path::to_owned),
        }
    }

    async fn run_once(&mut self, launch: &ResolvedLaunch<'_>) -> Result<LaunchResult, LaunchError> {
        let LaunchRequest { side, purpose, .. } = launch.request;
        let sites = BuildSiteLocks::acquire(self.root(), [side], self.interrupt).await?;
        sites.link(side)?;
        let started_concurrently = self.starter.started_concurrently(launch);
        let start = self.starter.start(launch, self.interrupt).await?;
        let (mut result, elapsed) = self.executor.run(launch, start, self.interrupt).await?;
        result.started_concurrently = started_concurrently;
        if purpose != LaunchPurpose::Verify {
            self.starter.policy.review_launch(&result, elapsed)?;
        }
        Ok(result)
    }

    /// Starts the requested launches together, and waits until they are paused. Returns whether
    /// they can be used, which they cannot if one has imported another copy of the project's Python
    /// code.
    async fn start_together(
        &mut self,
        requests: &[LaunchRequest<'_>],
        pause_point: PausePoint,
    ) -> Result<bool, LaunchError> {
        // The locks are held until every launch is paused. Each launch locks its build site again
        // when its turn comes.
        let sides = requests.iter().map(|request| request.side);
        let sites = BuildSiteLocks::acquire(self.root(), sides, self.interrupt).await?;
        let (mut launches, mut watched) = (Vec::new(), HashSet::new());
        for &request in requests {
            let (side, launch) = (request.side, self.commands.resolve_run_command(request)?);
            let settings = self.commands.settings(request);
            self.cache_warmth.record_start(side, &settings)?;
            sites.link(side)?;
            watched.extend(
                self.import_check
                    .files_to_watch(side, &launch.command)
                    .await,
            );
            launches.push(launch);
        }
        let watched = Vec::from_iter(watched);
        let watch = FileOpenWatch::start(&watched);
        let are_kept = self
            .starter
            .start_ahead(&launches, pause_point, self.interrupt)
            .await;
        if watch.and_then(FileOpenWatch::opened_file).is_some() {
            self.import_check.forget_file_lists();
            return Ok(false);
        }
        are_kept
    }
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.clock_start.elapsed()
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let launch = self.commands.resolve_run_command(request)?;
        let settings = self.commands.settings(request);
        self.cache_warmth.record_start(request.side, &settings)?;
        let mut outcome = self.run_with_retries(&launch).await;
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
        let Some(launch) = self.commands.resolve_verify_command(request)? else {
            return Ok(VerifyOutcome::NotNeeded);
        };
        let key = (request.side, launch.command.clone());
        if self.verified.contains(&key) {
            return Ok(VerifyOutcome::NotNeeded);
        }
        tracing::info!("revision {}: verifying", request.side);
        self.run_with_retries(&launch).await?;
        self.verified.insert(key);
        Ok(VerifyOutcome::Passed)
    }

    fn tune(&self, vars: &Vars, speed: f64, precision_pct: f64) -> TunedSettings {
        self.commands.tune(vars, speed, precision_pct)
    }
}
