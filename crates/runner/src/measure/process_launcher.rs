//! Implements `Launcher` with real processes, started from a bundle's built sides. Around each
//! launch it handles staging, CPU pinning, GPU telemetry and the check of Python imports. It
//! repeats a launch that was spoilt by something other than the side itself, such as Ctrl-Z.

use super::launcher::{Launcher, Request, Verification};
use super::monitor::Monitor;
use super::own_code::{self, OwnCode};
use super::stage::{Entrant, Stage};
use super::staging::Staging;
use crate::bundle::other_copies::Watch;
use crate::bundle::{Bundle, Warmth, site};
use crate::interrupt::Interrupt;
use crate::launch::gpu::telemetry::Telemetry;
use crate::launch::probe::Hold;
use crate::launch::process::suspension;
use crate::launch::{self, Beginning, process};
use bench_core::exit::Interrupted;
use bench_core::model::{CellId, Purpose, RunSpec, SideId, Vars};
use bench_read::output::{Observed, Observer};
use bench_read::readers::{Fault, FaultKind, Setup, Tuning};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// The time from the end of one launch to the start of the next. It is kept the same whatever bench
/// does in between, so that every launch starts in the same conditions.
const PAUSE: Duration = Duration::from_millis(2);
/// The time between launches for a recipe that uses a GPU.
const PAUSE_ON_A_GPU: Duration = Duration::from_millis(50);

/// The `Launcher` that runs a bundle's programs as real processes on this machine.
pub struct ProcessLauncher<'a> {
    bundle: &'a Bundle,
    spec: &'a RunSpec,
    cpus: Vec<usize>,
    telemetry: Option<Telemetry>,
    interrupt: &'a Interrupt,
    began: Instant,
    last_ended: Instant,
    /// The `verify` commands that have passed, which need not run again.
    verified: HashSet<(SideId, process::Command)>,
    /// The sides that have been launched at least once.
    launched: HashSet<SideId>,
    own_code: OwnCode<'a>,
    warmth: Warmth<'a>,
    staging: Staging<'a>,
    stage: Stage,
}

impl<'a> ProcessLauncher<'a> {
    pub fn new(
        bundle: &'a Bundle,
        spec: &'a RunSpec,
        cpus: Vec<usize>,
        telemetry: Option<Telemetry>,
        interrupt: &'a Interrupt,
    ) -> Self {
        ProcessLauncher {
            staging: Staging::new(&bundle.workload.recipe, spec, cpus.len()),
            stage: Stage::default(),
            bundle,
            spec,
            cpus,
            telemetry,
            interrupt,
            began: Instant::now(),
            last_ended: Instant::now(),
            verified: HashSet::new(),
            launched: HashSet::new(),
            own_code: OwnCode::in_bundle(&bundle.root),
            warmth: Warmth::of(&bundle.root),
        }
    }

    fn given(&self, side: SideId, of_cell: &Vars) -> Vars {
        self.bundle.manifest.given(&self.spec.vars, side, of_cell)
    }

    fn settings(&self, request: Request) -> Vars {
        self.spec.vars.clone().with(request.vars)
    }

    fn command(
        &self,
        request: Request,
        template: &str,
    ) -> anyhow::Result<(process::Command, Vars)> {
        let workload = &self.bundle.workload;
        let values = workload.values(&self.given(request.side, request.vars))?;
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
        requests: &[Request<'_>],
        pause_point: Hold,
    ) -> Result<bool, Fault> {
        let (mut to_stage, mut watched) = (Vec::new(), HashSet::new());
        for request in requests {
            let (command, _) = self.command(*request, self.bundle.run_command(request.side))?;
            self.warmth
                .note_start(request.side, &self.settings(*request))?;
            site::occupy(&self.bundle.root, request.side, self.interrupt).await?;
            watched.extend(self.own_code.files_to_watch(request.side, &command).await);
            let probe_config = self.staging.errand(request.purpose, pause_point);
            to_stage.push(Entrant {
                cell: request.cell,
                command,
                errand: probe_config,
            });
        }
        let watched = Vec::from_iter(watched);
        let watch = Watch::over(&watched);
        let rules = self.staging.rules(pause_point, self.interrupt);
        let are_kept = self.stage.fill(to_stage, &rules).await;
        if watch.and_then(Watch::opened).is_some() {
            self.own_code.list_afresh();
            return Ok(false);
        }
        are_kept
    }

    /// Returns the process that was started ahead for `request`, or says how to start one now. When
    /// staging is on, a launch that was not started ahead is started and paused here, so that it is
    /// treated like the others.
    async fn beginning(
        &mut self,
        request: Request<'_>,
        command: &process::Command,
    ) -> Result<Beginning, Fault> {
        let Request { cell, purpose, .. } = request;
        if purpose == Purpose::Verify {
            return Ok(Beginning::Now(None));
        }
        let probe_config = self.staging.errand(purpose, Hold::AtTheStart);
        let mut started = self.stage.take(cell, command, probe_config.traces);
        if started.is_none() && self.staging.is_staged {
            let to_stage = Entrant {
                cell,
                command: command.clone(),
                errand: probe_config,
            };
            self.stage
                .fill(
                    vec![to_stage],
                    &self.staging.rules(probe_config.hold, self.interrupt),
                )
                .await?;
            started = self.stage.take(cell, command, probe_config.traces);
        }
        Ok(match started {
            Some(started) => Beginning::Earlier(Box::new(started)),
            None => Beginning::Now(self.staging.errand_in_turn(purpose)),
        })
    }

    /// Runs a launch while watching whether it imports another copy of the project's Python code.
    /// If so it is repeated, and fails if that keeps happening.
    async fn run(
        &mut self,
        request: Request<'_>,
        command: &process::Command,
        values: &Vars,
    ) -> Result<Observed, Fault> {
        let mut attempts = 0;
        loop {
            let files = self.own_code.files_to_watch(request.side, command).await;
            let watch = Watch::over(&files);
            let outcome = self.run_unsuspended(request, command, values).await;
            let Some(file) = watch.and_then(Watch::opened) else {
                if outcome.is_ok() && !files.is_empty() {
                    self.own_code.clear(command);
                }
                return outcome;
            };
            self.own_code.list_afresh();
            outcome?;
            attempts += 1;
            if attempts == own_code::ATTEMPTS {
                return Err(own_code::fault(file));
            }
        }
    }

    /// Runs a launch, and repeats it if bench was suspended meanwhile. The spoilt attempt does not
    /// count towards the run's time.
    async fn run_unsuspended(
        &mut self,
        request: Request<'_>,
        command: &process::Command,
        values: &Vars,
    ) -> Result<Observed, Fault> {
        loop {
            let (resumptions, began) = (suspension::resumptions(), Instant::now());
            let outcome = self.run_once(request, command, values).await;
            if suspension::resumptions() == resumptions || self.interrupt.raised().is_some() {
                return outcome;
            }
            self.began += began.elapsed();
            tracing::info!(
                "revision {}: bench was suspended, so this launch is repeated",
                request.side
            );
        }
    }

    async fn run_once(
        &mut self,
        request: Request<'_>,
        command: &process::Command,
        values: &Vars,
    ) -> Result<Observed, Fault> {
        let workload = &self.bundle.workload;
        let recipe = &workload.recipe;
        let setup = Setup {
            recipe,
            values,
            folder: &command.folder,
            purpose: request.purpose,
            allow_missing: &self.spec.allow_missing,
            tracer: None,
        };
        let evaluator = Observer::new(workload.kind, setup, request.timing, self.spec.timeouts());

        let _site = site::occupy(&self.bundle.root, request.side, self.interrupt).await?;
        let started_concurrently =
            self.stage
                .has_company(request.cell, command, self.staging.traces(request.purpose));
        let start = self.beginning(request, command).await?;
        let gap = if recipe.run.gpu.is_some() {
            PAUSE_ON_A_GPU
        } else {
            PAUSE
        };
        let wait = (self.last_ended + gap).saturating_duration_since(Instant::now());
        self.interrupt
            .sleep(wait)
            .await
            .map_err(|_| Fault::interrupted())?;

        let is_measured = request.purpose == Purpose::Measure;
        let telemetry = if is_measured {
            self.telemetry.as_ref()
        } else {
            None
        };
        let occupied = telemetry.map(Telemetry::occupied).unwrap_or_default();
        let mut hooks = Monitor::new(request.side, telemetry, self.launched.insert(request.side));
        let released = Instant::now();
        let result = launch::observe(command, start, evaluator, &mut hooks, self.interrupt).await;
        self.last_ended = hooks.ended;
        let gpu = hooks
            .sampling
            .and_then(|sampling| sampling.finish(&occupied));
        let result = Observed {
            gpu,
            had_company: started_concurrently,
            ..result?
        };
        if request.purpose != Purpose::Verify {
            self.staging.take_in(&result, released.elapsed())?;
        }
        Ok(result)
    }
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault> {
        let (command, values) = self.command(request, self.bundle.run_command(request.side))?;
        let settings = self.settings(request);
        self.warmth.note_start(request.side, &settings)?;
        let started_concurrently =
            self.stage
                .has_company(request.cell, &command, self.staging.traces(request.purpose));
        let mut outcome = self.run(request, &command, &values).await;
        // Slurm ends a job by signalling its processes one after another, and bench last. Waiting
        // briefly for that signal avoids blaming the side.
        if outcome.is_err() && launch::machine::is_in_a_slurm_job() {
            let moment = Duration::from_millis(500);
            self.interrupt
                .sleep(moment)
                .await
                .map_err(|_| Fault::interrupted())?;
        }
        // The failure may be due to starting beside the other sides, so try again alone.
        if started_concurrently
            && outcome
                .as_ref()
                .is_err_and(|error| error.kind != FaultKind::Interrupted)
        {
            self.stage.clear(request.cell);
            self.staging.give_up(Hold::AtTheFirstWork);
            outcome = self.run(request, &command, &values).await;
        }
        if let Err(error) = &mut outcome
            && !request.rows.is_empty()
        {
            error.message += ". Only the undecided rows ran; if they need the others, set narrow = false in [[metric]]";
        }
        if !outcome
            .as_ref()
            .is_err_and(|error| error.kind == FaultKind::Interrupted)
        {
            self.warmth.note_end(request.side, &settings)?;
        }
        outcome
    }

    fn room(&self) -> usize {
        if self.staging.is_staged {
            self.staging.room()
        } else {
            0
        }
    }

    async fn stage(&mut self, requests: &[Request<'_>]) -> Result<(), Interrupted> {
        let cell = requests[0].cell;
        self.stage.clear(cell);
        let are_priming = requests.iter().all(|it| it.purpose == Purpose::Prime);
        let cold = requests
            .iter()
            .filter(|it| are_priming && self.warmth.is_cold(it.side, &self.settings(**it)));
        let Some(pause_point) = self.staging.hold(cold.count() > 1) else {
            return Ok(());
        };
        let capacity = if are_priming {
            self.staging.room()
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
            self.stage.clear(cell);
            self.interrupt.raised().map_or(Ok(()), Err)?;
            self.staging.give_up(pause_point);
        }
        Ok(())
    }

    fn unstage(&mut self, cell: CellId) {
        self.stage.clear(cell);
    }

    async fn verify(&mut self, request: Request<'_>) -> Result<Verification, Fault> {
        let side = request.side;
        let Some(template) = self.bundle.verify_command(side) else {
            return Ok(Verification::NotNeeded);
        };
        let (command, values) = self.command(request, template)?;
        let key = (side, command.clone());
        if self.verified.contains(&key) {
            return Ok(Verification::NotNeeded);
        }
        tracing::info!("revision {side}: verifying");
        self.run(request, &command, &values).await?;
        self.verified.insert(key);
        Ok(Verification::Passed)
    }

    fn tune(&self, vars: &Vars, speed: f64, precision_pct: f64) -> Tuning {
        let workload = &self.bundle.workload;
        let given = self.given(SideId::A, vars);
        match workload.values(&given) {
            Ok(values) => workload.kind.tune(&values, &given, speed, precision_pct),
            Err(_) => Tuning::default(),
        }
    }
}
