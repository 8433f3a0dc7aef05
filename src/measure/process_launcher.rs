//! Launches as real processes.

use super::launcher::{Launcher, Request, Verification};
use crate::bundle::other_copies::{self, Watch};
use crate::bundle::{Bundle, Warmth, side_folder, site};
use crate::interrupt::Interrupt;
use crate::launch::gpu::telemetry::{Sampling, Telemetry};
use crate::launch::process::suspension;
use crate::launch::{self, Observed, Observer, Onlooker, process};
use crate::model::{Purpose, RunSpec, SideId, Vars};
use crate::readers::{Fault, FaultKind, Setup, Timing, Tuning, Window};
use crate::text;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Every launch starts this long after the last one ended, whatever we had to do meanwhile.
const PAUSE: Duration = Duration::from_millis(2);
const PAUSE_ON_A_GPU: Duration = Duration::from_millis(50);
const FIRST_WAITING_NOTE: Duration = Duration::from_secs(5);
const WAITING_NOTE: Duration = Duration::from_secs(60);
/// An editor may open a watched file too, but hardly in so many launches in a row.
const WATCHED_ATTEMPTS: usize = 3;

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
    /// These were seen to keep to their own side's Python code.
    cleared: HashSet<process::Command>,
    other_copies: HashMap<SideId, Vec<PathBuf>>,
    warmth: Warmth<'a>,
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
            bundle,
            spec,
            cpus,
            telemetry,
            interrupt,
            began: Instant::now(),
            last_ended: Instant::now(),
            verified: HashSet::new(),
            launched: HashSet::new(),
            cleared: HashSet::new(),
            other_copies: HashMap::new(),
            warmth: Warmth::of(&bundle.root),
        }
    }

    fn given(&self, side: SideId, of_cell: &Vars) -> Vars {
        self.bundle.manifest.given(&self.spec.vars, side, of_cell)
    }

    fn command(
        &self,
        side: SideId,
        template: &str,
        of_cell: &Vars,
    ) -> anyhow::Result<(process::Command, Vars)> {
        let values = self.bundle.workload.values(&self.given(side, of_cell))?;
        let command = self.bundle.command(side, template, &values)?;
        Ok((
            process::Command {
                cpus: self.cpus.clone(),
                ..command
            },
            values,
        ))
    }

    /// Fails a command that imports another revision's code.
    async fn run(
        &mut self,
        request: Request<'_>,
        command: &process::Command,
        values: &Vars,
    ) -> Result<Observed, Fault> {
        let side = request.side;
        let folder = self.bundle.root.join(side_folder(side));
        if let Entry::Vacant(entry) = self.other_copies.entry(side) {
            entry.insert(other_copies::files(command, &folder).await);
        }
        if self.other_copies[&side].is_empty() || self.cleared.contains(command) {
            return self.run_unsuspended(request, command, values).await;
        }
        let mut files = self.other_copies[&side].clone();
        let mut attempts = 0;
        loop {
            let watch = Watch::over(&files);
            let observed = self.run_unsuspended(request, command, values).await?;
            let Some(file) = watch.and_then(Watch::opened) else {
                self.cleared.insert(command.clone());
                return Ok(observed);
            };
            attempts += 1;
            if attempts == WATCHED_ATTEMPTS {
                return Err(Fault::wrong(format!(
                    "runs {}, which is not this side's code. Have the recipe's build install the project \
                     (`pip install --no-deps .`); start Python without -I or -E; and add to PYTHONPATH \
                     rather than replace it",
                    file.display()
                )));
            }
            // That import may have compiled the file, and the next would open only the result.
            files = other_copies::files(command, &folder).await;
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
        let is_first = self.launched.insert(request.side);
        let mut monitor = Monitor {
            side: request.side,
            telemetry,
            sampling: None,
            next_note: if is_first {
                FIRST_WAITING_NOTE
            } else {
                WAITING_NOTE
            },
            ended: Instant::now(),
        };
        let observed = launch::observe(command, observer, &mut monitor, self.interrupt).await;
        self.last_ended = monitor.ended;
        let gpu = monitor
            .sampling
            .and_then(|sampling| sampling.finish(&occupied));
        Ok(Observed { gpu, ..observed? })
    }
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault> {
        let (mut command, values) = self.command(
            request.side,
            self.bundle.run_command(request.side),
            request.vars,
        )?;
        let settings = self.spec.vars.clone().with(request.vars);
        self.warmth.note_start(request.side, &settings)?;
        let filter = self.bundle.workload.filter_for(request.rows);
        command
            .environment
            .extend(filter.map(|(name, value)| (name.into(), Some(value.into()))));
        let mut outcome = self.run(request, &command, &values).await;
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

    async fn verify(&mut self, side: SideId, vars: &Vars) -> Result<Verification, Fault> {
        let Some(template) = self.bundle.verify_command(side) else {
            return Ok(Verification::NotNeeded);
        };
        let (command, values) = self.command(side, template, vars)?;
        let key = (side, command.clone());
        if self.verified.contains(&key) {
            return Ok(Verification::NotNeeded);
        }
        tracing::info!("revision {side}: verifying");
        let request = Request {
            side,
            vars,
            timing: Timing::Whole,
            purpose: Purpose::Verify,
            rows: &[],
        };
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

/// What only a real launch has: GPU readings, and a user who waits.
struct Monitor<'a> {
    side: SideId,
    telemetry: Option<&'a Telemetry>,
    sampling: Option<Sampling>,
    next_note: Duration,
    ended: Instant,
}

impl Onlooker for Monitor<'_> {
    fn tick(&mut self, now: Duration, window: &Window) {
        if self.sampling.is_none() && window.contains(now) {
            self.sampling = self.telemetry.map(Telemetry::start);
        }
        if now >= self.next_note && window.first_status().is_none() {
            tracing::info!(
                "revision {}: waiting for its first reading ({} so far)",
                self.side,
                text::duration(now)
            );
            self.next_note = (2 * now).min(now + WAITING_NOTE);
        }
    }

    fn ending(&mut self) {
        self.ended = Instant::now();
        if let Some(sampling) = &self.sampling {
            sampling.stop();
        }
    }
}
