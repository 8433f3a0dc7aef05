//! Implements `Launcher` with real processes, started from a bundle's built sides. Around each
//! launch it handles staging, CPU pinning, GPU telemetry and the check of Python imports. It
//! repeats a launch that was spoilt by something other than the side itself, such as Ctrl-Z.

use super::hooks::TelemetryAndProgressHooks;
use super::import_check::{self, PythonImportCheck};
use super::launcher::{LaunchRequest, Launcher, VerifyOutcome};
use super::staged_launches::{LaunchToStage, StagedLaunches};
use super::staging_policy::StagingPolicy;
use crate::bundle::other_copies::FileOpenWatch;
use crate::bundle::{Bundle, CacheWarmth, build_site};
use crate::interrupt::Interrupt;
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::probe::PausePoint;
use crate::launch::process::suspension;
use crate::launch::{self, LaunchStart, process};
use bench_core::exit::Interrupted;
use bench_core::model::{CellId, LaunchPurpose, Plan, SideId, Vars};
use bench_read::output::{LaunchEvaluator, LaunchResult};
use bench_read::readers::{LaunchError, LaunchErrorKind, ReaderSetup, TunedSettings};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// The time from the end of one launch to the start of the next. It is kept the same whatever bench
/// does in between, so that every launch starts in the same conditions.
const LAUNCH_GAP: Duration = Duration::from_millis(2);
/// The time between launches for a recipe that uses a GPU.
const GPU_LAUNCH_GAP: Duration = Duration::from_millis(50);

/// The `Launcher` that runs a bundle's programs as real processes on this machine.
pub struct ProcessLauncher<'a> {
    bundle: &'a Bundle,
    plan: &'a Plan,
    cpus: Vec<usize>,
    telemetry: Option<GpuTelemetry>,
    interrupt: &'a Interrupt,
    clock_start: Instant,
    last_ended: Instant,
    /// The `verify` commands that have passed, which need not run again.
    verified: HashSet<(SideId, process::ProcessCommand)>,
    /// The sides that have been launched at least once.
    launched: HashSet<SideId>,
    import_check: PythonImportCheck<'a>,
    cache_warmth: CacheWarmth<'a>,
    staging: StagingPolicy<'a>,
    staged: StagedLaunches,
}

impl<'a> ProcessLauncher<'a> {
    pub fn new(
        bundle: &'a Bundle,
        plan: &'a Plan,
        cpus: Vec<usize>,
        telemetry: Option<GpuTelemetry>,
        interrupt: &'a Interrupt,
    ) -> Self {
        ProcessLauncher {
            staging: StagingPolicy::new(&bundle.workload.recipe, plan, cpus.len()),
            staged: StagedLaunches::default(),
            bundle,
            plan,
            cpus,
            telemetry,
            interrupt,
            clock_start: Instant::now(),
            last_ended: Instant::now(),
            verified: HashSet::new(),
            launched: HashSet::new(),
            import_check: PythonImportCheck::in_bundle(&bundle.root),
            cache_warmth: CacheWarmth::of(&bundle.root),
        }
    }

    fn chosen_vars(&self, side: SideId, of_cell: &Vars) -> Vars {
        self.bundle
            .manifest
            .user_vars(&self.plan.spec.vars, side, of_cell)
    }

    fn settings(&self, request: LaunchRequest) -> Vars {
        self.plan.spec.vars.clone().with(request.vars)
    }

    fn command(
        &self,
        request: LaunchRequest,
        template: &str,
    ) -> anyhow::Result<(process::ProcessCommand, Vars)> {
        let workload = &self.bundle.workload;
        let values = workload.resolve_vars(&self.chosen_vars(request.side, request.vars))?;
        let mut command = self
            .bundle
            .command(request.side, template, &values, request.seed)?;
        command.cpus.clone_from(&self.cpus);
        let filter = workload.filter_for(request.rows);
        command
            .environment
            .extend(filter.map(|(name, value)| (name.into(), Some(value.into()))));
        Ok((command, values))
    }

    /// Starts the requested launches together, and waits until they are paused. Returns whether
    /// they can be used, which they cannot if one has imported another copy of the project's Python
    /// code.
    async fn start_together(
        &mut self,
        requests: &[LaunchRequest<'_>],
        pause_point: PausePoint,
    ) -> Result<bool, LaunchError> {
        let (mut to_stage, mut watched) = (Vec::new(), HashSet::new());
        for request in requests {
            let (command, _) = self.command(*request, self.bundle.run_command(request.side))?;
            self.cache_warmth
                .record_start(request.side, &self.settings(*request))?;
            build_site::link_and_lock(&self.bundle.root, request.side, self.interrupt).await?;
            watched.extend(
                self.import_check
                    .files_to_watch(request.side, &command)
                    .await,
            );
            let probe_config = self.staging.probe_config(request.purpose, pause_point);
            to_stage.push(LaunchToStage {
                cell: request.cell,
                command,
                probe_config,
            });
        }
        let watched = Vec::from_iter(watched);
        let watch = FileOpenWatch::start(&watched);
        let rules = self.staging.options(pause_point, self.interrupt);
        let are_kept = self.staged.start_and_pause(to_stage, &rules).await;
        if watch.and_then(FileOpenWatch::opened_file).is_some() {
            self.import_check.forget_file_lists();
            return Ok(false);
        }
        are_kept
    }

    /// Returns the process that was started ahead for `request`, or says how to start one now. When
    /// staging is on, a launch that was not started ahead is started and paused here, so that it is
    /// treated like the others.
    async fn prepare_start(
        &mut self,
        request: LaunchRequest<'_>,
        command: &process::ProcessCommand,
    ) -> Result<LaunchStart, LaunchError> {
        let LaunchRequest { cell, purpose, .. } = request;
        if purpose == LaunchPurpose::Verify {
            return Ok(LaunchStart::Now(None));
        }
        let probe_config = self.staging.probe_config(purpose, PausePoint::AtTheStart);
        let mut started = self.staged.take(cell, command, probe_config.traces_kernels);
        if started.is_none() && self.plan.is_staged {
            let to_stage = LaunchToStage {
                cell,
                command: command.clone(),
                probe_config,
            };
            self.staged
                .start_and_pause(
                    vec![to_stage],
                    &self
                        .staging
                        .options(probe_config.pause_point, self.interrupt),
                )
                .await?;
            started = self.staged.take(cell, command, probe_config.traces_kernels);
        }
        Ok(match started {
            Some(started) => LaunchStart::AlreadyStarted(Box::new(started)),
            None => LaunchStart::Now(self.staging.unstaged_probe_config(purpose)),
        })
    }

    /// Runs a launch while watching whether it imports another copy of the project's Python code.
    /// If so it is repeated, and fails if that keeps happening.
    async fn run_checking_imports(
        &mut self,
        request: LaunchRequest<'_>,
        command: &process::ProcessCommand,
        values: &Vars,
    ) -> Result<LaunchResult, LaunchError> {
        let mut attempts = 0;
        loop {
            let files = self
                .import_check
                .files_to_watch(request.side, command)
                .await;
            let watch = FileOpenWatch::start(&files);
            let outcome = self
                .run_repeating_if_suspended(request, command, values)
                .await;
            let Some(file) = watch.and_then(FileOpenWatch::opened_file) else {
                if outcome.is_ok() && !files.is_empty() {
                    self.import_check.mark_passed(command);
                }
                return outcome;
            };
            self.import_check.forget_file_lists();
            outcome?;
            attempts += 1;
            if attempts == import_check::MAX_ATTEMPTS {
                return Err(import_check::foreign_import_error(file));
            }
        }
    }

    /// Runs a launch, and repeats it if bench was suspended meanwhile. The spoilt attempt does not
    /// count towards the run's time.
    async fn run_repeating_if_suspended(
        &mut self,
        request: LaunchRequest<'_>,
        command: &process::ProcessCommand,
        values: &Vars,
    ) -> Result<LaunchResult, LaunchError> {
        loop {
            let (resumptions, began) = (suspension::resume_count(), Instant::now());
            let outcome = self.run_once(request, command, values).await;
            if suspension::resume_count() == resumptions || self.interrupt.raised().is_some() {
                return outcome;
            }
            self.clock_start += began.elapsed();
            tracing::info!(
                "revision {}: bench was suspended, so this launch is repeated",
                request.side
            );
        }
    }

    async fn run_once(
        &mut self,
        request: LaunchRequest<'_>,
        command: &process::ProcessCommand,
        vars: &Vars,
    ) -> Result<LaunchResult, LaunchError> {
        let workload = &self.bundle.workload;
        let recipe = &workload.recipe;
        let setup = ReaderSetup {
            recipe,
            vars,
            folder: &command.folder,
            purpose: request.purpose,
            allow_missing: &self.plan.spec.allow_missing,
            on_reading: None,
        };
        let evaluator = LaunchEvaluator::new(
            workload.reader_kind,
            setup,
            request.timing,
            self.plan.spec.timeouts(),
        );

        let _site =
            build_site::link_and_lock(&self.bundle.root, request.side, self.interrupt).await?;
        let started_concurrently = self.staged.started_concurrently(
            request.cell,
            command,
            self.staging.traces_kernels(request.purpose),
        );
        let start = self.prepare_start(request, command).await?;
        let gap = if recipe.run.gpu.is_some() {
            GPU_LAUNCH_GAP
        } else {
            LAUNCH_GAP
        };
        let wait = (self.last_ended + gap).saturating_duration_since(Instant::now());
        self.interrupt
            .sleep(wait)
            .await
            .map_err(|_| LaunchError::interrupted())?;

        let is_measured = request.purpose == LaunchPurpose::Measure;
        let telemetry = if is_measured {
            self.telemetry.as_ref()
        } else {
            None
        };
        let occupied = telemetry
            .map(GpuTelemetry::cards_in_use)
            .unwrap_or_default();
        let mut hooks = TelemetryAndProgressHooks::new(
            request.side,
            telemetry,
            self.launched.insert(request.side),
        );
        let released = Instant::now();
        let result = launch::execute(command, start, evaluator, &mut hooks, self.interrupt).await;
        self.last_ended = hooks.ended_at;
        let gpu = hooks
            .sampler
            .and_then(|sampling| sampling.finish(&occupied));
        let result = LaunchResult {
            gpu,
            started_concurrently,
            ..result?
        };
        if request.purpose != LaunchPurpose::Verify {
            self.staging.review_launch(&result, released.elapsed())?;
        }
        Ok(result)
    }
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.clock_start.elapsed()
    }

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let (command, values) = self.command(request, self.bundle.run_command(request.side))?;
        let settings = self.settings(request);
        self.cache_warmth.record_start(request.side, &settings)?;
        let started_concurrently = self.staged.started_concurrently(
            request.cell,
            &command,
            self.staging.traces_kernels(request.purpose),
        );
        let mut outcome = self.run_checking_imports(request, &command, &values).await;
        // Slurm ends a job by signalling its processes one after another, and bench last. Waiting
        // briefly for that signal avoids blaming the side.
        if outcome.is_err() && launch::machine::is_in_a_slurm_job() {
            let moment = Duration::from_millis(500);
            self.interrupt
                .sleep(moment)
                .await
                .map_err(|_| LaunchError::interrupted())?;
        }
        // The failure may be due to starting beside the other sides, so try again alone.
        if started_concurrently
            && outcome
                .as_ref()
                .is_err_and(|error| error.kind != LaunchErrorKind::Interrupted)
        {
            self.staged.clear(request.cell);
            self.staging.give_up(PausePoint::AtTheFirstWork);
            outcome = self.run_checking_imports(request, &command, &values).await;
        }
        if let Err(error) = &mut outcome
            && !request.rows.is_empty()
        {
            error.message += ". Only the undecided rows ran; if they need the others, set narrow = false in [[metric]]";
        }
        if !outcome
            .as_ref()
            .is_err_and(|error| error.kind == LaunchErrorKind::Interrupted)
        {
            self.cache_warmth.record_end(request.side, &settings)?;
        }
        outcome
    }

    fn staging_capacity(&self) -> usize {
        self.staging.capacity()
    }

    async fn stage(&mut self, requests: &[LaunchRequest<'_>]) -> Result<(), Interrupted> {
        let cell = requests[0].cell;
        self.staged.clear(cell);
        let are_priming = requests.iter().all(|it| it.purpose == LaunchPurpose::Prime);
        let cold = requests
            .iter()
            .filter(|it| are_priming && self.cache_warmth.is_cold(it.side, &self.settings(**it)));
        let Some(pause_point) = self.staging.pause_point(cold.count() > 1) else {
            return Ok(());
        };
        let capacity = if are_priming {
            self.staging.capacity()
        } else {
            requests.len()
        };
        let together = &requests[..capacity.min(requests.len())];
        if together.len() < 2 {
            return Ok(());
        }

        // An error is dropped here. If it is real, it will recur and be reported when that launch
        // starts alone.
        let are_kept = self.start_together(together, pause_point).await;
        if !are_kept.unwrap_or(false) {
            self.staged.clear(cell);
            self.interrupt.raised().map_or(Ok(()), Err)?;
            self.staging.give_up(pause_point);
        }
        Ok(())
    }

    fn unstage(&mut self, cell: CellId) {
        self.staged.clear(cell);
    }

    async fn verify(&mut self, request: LaunchRequest<'_>) -> Result<VerifyOutcome, LaunchError> {
        let side = request.side;
        let Some(template) = self.bundle.verify_command(side) else {
            return Ok(VerifyOutcome::NotNeeded);
        };
        let (command, values) = self.command(request, template)?;
        let key = (side, command.clone());
        if self.verified.contains(&key) {
            return Ok(VerifyOutcome::NotNeeded);
        }
        tracing::info!("revision {side}: verifying");
        self.run_checking_imports(request, &command, &values)
            .await?;
        self.verified.insert(key);
        Ok(VerifyOutcome::Passed)
    }

    fn tune(&self, vars: &Vars, speed: f64, precision_pct: f64) -> TunedSettings {
        let workload = &self.bundle.workload;
        let given = self.chosen_vars(SideId::A, vars);
        match workload.resolve_vars(&given) {
            Ok(values) => workload
                .reader_kind
                .tune(&values, &given, speed, precision_pct),
            Err(_) => TunedSettings::default(),
        }
    }
}
