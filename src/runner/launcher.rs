//! Launches as real processes.

use super::Options;
use crate::bundle::Bundle;
use crate::gpu::telemetry::{Sampling, Telemetry};
use crate::interrupt::Interrupt;
use crate::measure::{Launcher, Request};
use crate::process::{self, Watcher};
use crate::reading::{Fault, Observed, Observer, Timing};
use crate::recipe::Vars;
use crate::record::letter;
use crate::text;
use crate::workload::Tuning;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// Every launch starts this long after the last one ended, whatever we had to do meanwhile.
const PAUSE: Duration = Duration::from_millis(2);
const PAUSE_ON_A_GPU: Duration = Duration::from_millis(50);
const FIRST_WAITING_NOTE: Duration = Duration::from_secs(5);

pub(super) struct ProcessLauncher<'a> {
    bundle: &'a Bundle,
    options: &'a Options,
    cpus: Vec<usize>,
    telemetry: Option<Telemetry>,
    interrupt: &'a Interrupt,
    began: Instant,
    last_ended: Instant,
    verified: HashSet<(usize, Vec<String>)>,
    launched: HashSet<usize>,
}

/// Adds to the observer what only a real launch has: GPU readings, and a user who waits.
struct Attendant<'a> {
    observer: Observer<'a>,
    side: usize,
    telemetry: Option<&'a Telemetry>,
    sampling: Option<Sampling>,
    next_note: Duration,
}

impl<'a> ProcessLauncher<'a> {
    pub fn new(
        bundle: &'a Bundle,
        options: &'a Options,
        cpus: Vec<usize>,
        telemetry: Option<Telemetry>,
        interrupt: &'a Interrupt,
    ) -> Self {
        let now = Instant::now();
        ProcessLauncher {
            bundle,
            options,
            cpus,
            telemetry,
            interrupt,
            began: now,
            last_ended: now,
            verified: HashSet::new(),
            launched: HashSet::new(),
        }
    }

    fn command(&self, side: usize, template: &str, cell: &Vars) -> Result<(process::Command, Vars), Fault> {
        let values = self.options.values(&self.bundle.manifest, &self.bundle.recipe, side, cell).map_err(failed)?;
        let command = self.bundle.command(side, template, &values).map_err(failed)?;
        Ok((process::Command { cpus: self.cpus.clone(), ..command }, values))
    }

    async fn attend(
        &mut self,
        side: usize,
        command: &process::Command,
        observer: Observer<'_>,
        measured: bool,
    ) -> Result<Observed, Fault> {
        let telemetry = self.telemetry.as_ref().filter(|_| measured);
        let pause = if self.bundle.recipe.gpu.is_some() { PAUSE_ON_A_GPU } else { PAUSE };
        let start = self.last_ended + pause;
        self.interrupt
            .sleep(start.saturating_duration_since(Instant::now()))
            .await
            .map_err(|_| Fault::interrupted())?;
        let occupied = telemetry.map(Telemetry::occupied).unwrap_or_default();
        let next_note = if self.launched.insert(side) { FIRST_WAITING_NOTE } else { 12 * FIRST_WAITING_NOTE };
        let mut attendant = Attendant { observer, side, telemetry, sampling: None, next_note };
        let outcome = process::supervise(command, &mut attendant, self.interrupt).await;
        self.last_ended = Instant::now();
        let gpu = attendant.sampling.and_then(|sampling| sampling.finish(&occupied));
        let (end, elapsed) = outcome.map_err(failed)?;
        Ok(Observed { gpu, ..attendant.observer.finish(end, elapsed)? })
    }
}

fn failed(error: anyhow::Error) -> Fault {
    Fault::failed(format!("{error:#}"))
}

impl Launcher for ProcessLauncher<'_> {
    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault> {
        let recipe = &self.bundle.recipe;
        let (command, values) = self.command(request.side, self.bundle.run_template(request.side), request.vars)?;
        // A file that an earlier launch left must not pass for this one's result.
        for file in recipe.metrics.iter().filter_map(|metric| metric.file.as_ref()) {
            let _ = std::fs::remove_file(command.folder.join(file));
        }
        let reader = recipe.reader(&values, &command.folder, !request.priming);
        let observer = Observer::new(recipe, Some(reader), request.timing, self.options.limits);
        self.attend(request.side, &command, observer, !request.priming).await
    }

    async fn verify(&mut self, side: usize, vars: &Vars) -> Result<(), Fault> {
        let Some(template) = self.bundle.verify_template(side) else { return Ok(()) };
        let (command, _) = self.command(side, template, vars)?;
        let key = (side, command.words.clone());
        if !self.verified.contains(&key) {
            tracing::info!("revision {}: verifying", letter(side));
            let observer = Observer::new(&self.bundle.recipe, None, Timing::Whole, self.options.limits);
            self.attend(side, &command, observer, false).await?;
            self.verified.insert(key);
        }
        Ok(())
    }

    fn tune(&self, vars: &Vars, speed: f64, precision_pct: f64) -> Tuning {
        let (manifest, recipe) = (&self.bundle.manifest, &self.bundle.recipe);
        let given = self.options.given(manifest, 0, vars);
        let tune =
            || Some(recipe.workload()?.tune(&recipe.completed_values([&given]).ok()?, &given, speed, precision_pct));
        tune().unwrap_or_default()
    }
}

impl Watcher for Attendant<'_> {
    fn line(&mut self, at: Duration, line: &str) {
        self.observer.line(at, line);
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        let window = self.observer.window();
        if self.sampling.is_none() && window.contains(now) {
            self.sampling = self.telemetry.map(Telemetry::start);
        }
        if now >= self.next_note && window.first_status().is_none() {
            tracing::info!(
                "revision {}: waiting for its first reading ({} so far)",
                letter(self.side),
                text::duration(now)
            );
            self.next_note = (2 * now).min(now + Duration::from_secs(60));
        }
        self.observer.wants_stop(now)
    }

    fn accepts_prompt(&self, prompt: &str) -> bool {
        self.observer.accepts_prompt(prompt)
    }

    fn may_doze(&self, now: Duration) -> bool {
        self.observer.may_doze(now)
    }

    fn stopping(&mut self) {
        self.sampling.iter().for_each(Sampling::stop);
        self.observer.stopping();
    }
}
