//! Launches as real processes.

use super::launcher::{Launcher, Request, Verification};
use super::monitor::Monitor;
use super::own_code::{self, OwnCode};
use super::stage::{Entrant, Stage};
use super::staging::Staging;
use crate::bundle::other_copies::Watch;
use crate::bundle::{Bundle, Warmth, site};
use crate::interrupt::{Interrupt, Interrupted};
use crate::launch::gpu::telemetry::Telemetry;
use crate::launch::probe::Hold;
use crate::launch::process::suspension;
use crate::launch::{self, Beginning, Observed, Observer, process};
use crate::model::{CellId, Purpose, RunSpec, SideId, Vars};
use crate::readers::{Fault, FaultKind, Setup, Tuning};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Every launch starts this long after the last one ended, whatever we had to do meanwhile.
const PAUSE: Duration = Duration::from_millis(2);
const PAUSE_ON_A_GPU: Duration = Duration::from_millis(50);

pub struct ProcessLauncher<'a> {
    bundle: &'a Bundle,
    spec: &'a RunSpec,
    cpus: Vec<usize>,
    telemetry: Option<Telemetry>,
    interrupt: &'a Interrupt,
    began: Instant,
    last_ended: Instant,
    verified: HashSet<(SideId, process::Command)>,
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

    /// It counts for nothing if one has imported another revision's code on its way.
    async fn start_together(
        &mut self,
        requests: &[Request<'_>],
        hold: Hold,
    ) -> Result<bool, Fault> {
        let (mut entrants, mut watched) = (Vec::new(), HashSet::new());
        for request in requests {
            let (command, _) = self.command(*request, self.bundle.run_command(request.side))?;
            self.warmth
                .note_start(request.side, &self.settings(*request))?;
            site::occupy(&self.bundle.root, request.side, self.interrupt).await?;
            watched.extend(self.own_code.files_to_watch(request.side, &command).await);
            let errand = self.staging.errand(request.purpose, hold);
            entrants.push(Entrant {
                cell: request.cell,
                command,
                errand,
            });
        }
        let watched = Vec::from_iter(watched);
        let watch = Watch::over(&watched);
        let rules = self.staging.rules(hold, self.interrupt);
        let are_kept = self.stage.fill(entrants, &rules).await;
        if watch.and_then(Watch::opened).is_some() {
            self.own_code.list_afresh();
            return Ok(false);
        }
        are_kept
    }

    /// Under `staged`, one that was not started ahead is held all the same.
    async fn beginning(
        &mut self,
        request: Request<'_>,
        command: &process::Command,
    ) -> Result<Beginning, Fault> {
        let Request { cell, purpose, .. } = request;
        if purpose == Purpose::Verify {
            return Ok(Beginning::Now(None));
        }
        let errand = self.staging.errand(purpose, Hold::AtTheStart);
        let mut started = self.stage.take(cell, command, errand.traces);
        if started.is_none() && self.staging.is_staged {
            let entrant = Entrant {
                cell,
                command: command.clone(),
                errand,
            };
            self.stage
                .fill(
                    vec![entrant],
                    &self.staging.rules(errand.hold, self.interrupt),
                )
                .await?;
            started = self.stage.take(cell, command, errand.traces);
        }
        Ok(match started {
            Some(started) => Beginning::Earlier(Box::new(started)),
            None => Beginning::Now(self.staging.errand_in_turn(purpose)),
        })
    }

    /// Fails a command that imports another revision's code.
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

    /// Repeats a launch during which we were stopped, and takes its time off the clock.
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
        let observer = Observer::new(workload.kind, setup, request.timing, self.spec.timeouts());

        let _site = site::occupy(&self.bundle.root, request.side, self.interrupt).await?;
        let had_company =
            self.stage
                .has_company(request.cell, command, self.staging.traces(request.purpose));
        let beginning = self.beginning(request, command).await?;
        let pause = if recipe.run.gpu.is_some() {
            PAUSE_ON_A_GPU
        } else {
            PAUSE
        };
        let wait = (self.last_ended + pause).saturating_duration_since(Instant::now());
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
        let mut monitor = Monitor::new(request.side, telemetry, self.launched.insert(request.side));
        let released = Instant::now();
        let observed =
            launch::observe(command, beginning, observer, &mut monitor, self.interrupt).await;
        self.last_ended = monitor.ended;
        let gpu = monitor
            .sampling
            .and_then(|sampling| sampling.finish(&occupied));
        let observed = Observed {
            gpu,
            had_company,
            ..observed?
        };
        if request.purpose != Purpose::Verify {
            self.staging.take_in(&observed, released.elapsed())?;
        }
        Ok(observed)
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
        let had_company =
            self.stage
                .has_company(request.cell, &command, self.staging.traces(request.purpose));
        let mut outcome = self.run(request, &command, &values).await;
        // Slurm ends a job's processes one after another, and ours last. That is no fault of a side's.
        if outcome.is_err() && launch::machine::is_in_a_slurm_job() {
            let moment = Duration::from_millis(500);
            self.interrupt
                .sleep(moment)
                .await
                .map_err(|_| Fault::interrupted())?;
        }
        if had_company
            && outcome
                .as_ref()
                .is_err_and(|fault| fault.kind != FaultKind::Interrupted)
        {
            self.stage.clear(request.cell);
            self.staging.give_up(Hold::AtTheFirstWork);
            outcome = self.run(request, &command, &values).await;
        }
        if let Err(fault) = &mut outcome
            && !request.rows.is_empty()
        {
            fault.message += ". Only the undecided rows ran; if they need the others, set narrow = false in [[metric]]";
        }
        if !outcome
            .as_ref()
            .is_err_and(|fault| fault.kind == FaultKind::Interrupted)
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
        let are_first = requests.iter().all(|it| it.purpose == Purpose::Prime);
        let cold = requests
            .iter()
            .filter(|it| are_first && self.warmth.is_cold(it.side, &self.settings(**it)));
        let Some(hold) = self.staging.hold(cold.count() > 1) else {
            return Ok(());
        };
        let room = if are_first {
            self.staging.room()
        } else {
            requests.len()
        };
        let together = &requests[..room.min(requests.len())];
        if together.len() < 2 {
            return Ok(());
        }

        // Whatever went wrong will do so again, and be named, when that launch starts alone.
        let are_kept = self.start_together(together, hold).await;
        if !are_kept.unwrap_or(false) {
            self.stage.clear(cell);
            self.interrupt.raised().map_or(Ok(()), Err)?;
            self.staging.give_up(hold);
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
