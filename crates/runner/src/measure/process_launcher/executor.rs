//! Gives one launch its turn: it waits out the gap since the previous launch, and then runs the
//! program to its end while its output and the GPU's sensors are read. How the process starts, and
//! what happens if it fails, are decided elsewhere.

use super::commands::ResolvedLaunch;
use super::hooks::TelemetryAndProgressHooks;
use crate::bundle::python::SidePhase;
use crate::bundle::withheld;
use crate::interrupt::Interrupt;
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::{self, LaunchStart};
use bench_core::model::{LaunchError, LaunchPurpose, RunSpec, SideId};
use bench_read::output::{LaunchEvaluator, LaunchResult};
use bench_read::readers::{ReaderSetup, Workload};
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// The time from the end of one launch to the start of the next. It is kept the same whatever bench
/// does in between, so that every launch starts in the same conditions.
const LAUNCH_GAP: Duration = Duration::from_millis(2);
/// The least time from the end of one launch to the start of the next, for a program that uses a
/// GPU. A forked launch needs none, since its Python takes about as long to start and hand over.
const GPU_LAUNCH_GAP: Duration = Duration::from_millis(50);

/// Runs launches one at a time and evenly spaced, and reads their output and the GPU's sensors.
pub struct LaunchExecutor<'a> {
    workload: &'a Workload,
    spec: &'a RunSpec,
    pub telemetry: Option<GpuTelemetry>,
    /// Whether the recipe or a first launch has shown that the program uses a GPU.
    pub uses_a_gpu: bool,
    last_ended: Instant,
    /// The sides that have been launched at least once.
    launched: HashSet<SideId>,
    /// Whether the latest launch loaded the probe.
    pub has_loaded_probe: bool,
}

impl<'a> LaunchExecutor<'a> {
    pub fn new(workload: &'a Workload, spec: &'a RunSpec, telemetry: Option<GpuTelemetry>) -> Self {
        LaunchExecutor {
            workload,
            spec,
            telemetry,
            uses_a_gpu: workload.recipe.run.gpu.is_some(),
            last_ended: Instant::now(),
            launched: HashSet::new(),
            has_loaded_probe: false,
        }
    }

    /// Runs `launch` to its end. With `traces_work`, the result holds all the GPU work that the probe
    /// reported.
    pub async fn run(
        &mut self,
        launch: &ResolvedLaunch<'_>,
        start: LaunchStart,
        traces_work: bool,
        interrupt: &Interrupt,
    ) -> Result<LaunchResult, LaunchError> {
        let (request, command) = (launch.request, &launch.command);
        let setup = ReaderSetup {
            recipe: &self.workload.recipe,
            vars: &launch.vars,
            folder: &command.folder,
            purpose: request.purpose,
            allow_missing: &self.spec.allow_missing,
            on_reading: None,
        };
        let mut evaluator = LaunchEvaluator::new(
            self.workload.reader_kind,
            setup,
            request.window_mode,
            self.spec.timeouts(),
        );
        if traces_work {
            evaluator.collect_gpu_work();
        }
        interrupt
            .sleep(self.rest_of_gap(launch))
            .await
            .map_err(|_| LaunchError::interrupted())?;

        let is_measured = request.purpose == LaunchPurpose::Measure;
        let telemetry = self.telemetry.as_ref().filter(|_| is_measured);
        let cards_in_use = telemetry
            .map(GpuTelemetry::cards_in_use)
            .unwrap_or_default();
        let is_first = self.launched.insert(request.side);
        let mut hooks = TelemetryAndProgressHooks::new(request.side, telemetry, is_first);
        hooks.is_priming = request.purpose == LaunchPurpose::Prime;
        let result = launch::execute(command, start, evaluator, &mut hooks, interrupt).await;
        self.last_ended = hooks.ended_at;
        self.has_loaded_probe = hooks.has_loaded_probe;
        let gpu = hooks
            .sampler
            .and_then(|sampler| sampler.finish(&cards_in_use));
        let result = result.map_err(|error| LaunchError {
            withheld: withheld::names(&self.workload.recipe, SidePhase::Run),
            ..error
        })?;
        Ok(LaunchResult { gpu, ..result })
    }

    fn rest_of_gap(&self, launch: &ResolvedLaunch) -> Duration {
        let gap = match self.uses_a_gpu && !launch.is_forked {
            true => GPU_LAUNCH_GAP,
            false => LAUNCH_GAP,
        };
        (self.last_ended + gap).saturating_duration_since(Instant::now())
    }
}
