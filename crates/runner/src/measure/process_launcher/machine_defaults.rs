//! Chooses from the first launches what a recipe has left open: whether to read a GPU's sensors, to
//! keep its driver started, and to pin. A program that only feeds a GPU is steadier on a few fixed CPUs,
//! while one that computes on many would be distorted. Pinning is undone if the first round shows that
//! it slows a side.

use super::reading_check::LogReadings;
use crate::bundle::Bundle;
use crate::interrupt::Interrupt;
use crate::launch::gpu::driver_holder::{self, DriverHolder};
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::gpu::{self, GpuInUseMarker};
use crate::launch::machine;
use crate::launch::process::pinning;
use bench_core::model::{Finding, Machine, Plan, SideId};
use bench_read::output::LaunchResult;
use bench_read::recipe::GpuApi;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// A program that keeps more CPUs than this busy is not pinned.
const MAX_BUSY_CPUS: f64 = 1.5;
/// It may exceed the CPUs that it would get by this much, since the measure is rough.
const BUSY_CPUS_SLACK: f64 = 0.15;
/// A pinned launch may read this much worse than its side's first launch, on the log scale.
const MAX_LOSS_BY_PINNING: f64 = 0.05;
const DRIVER_START_TIMEOUT: Duration = Duration::from_secs(30);

/// Whether pinning has slowed the program, so that the later steps of a search need not try it.
static HAS_PINNING_SLOWED: AtomicBool = AtomicBool::new(false);

/// What the sides' first launches have shown about their use of the machine.
#[derive(Default)]
pub struct MachineDefaults {
    gpu_api: Option<GpuApi>,
    /// How many CPUs each side's latest priming launch kept busy.
    busy_cpus: BTreeMap<SideId, f64>,
    /// What each side read before it was pinned by default, until the first round has been reviewed.
    unpinned_readings: BTreeMap<SideId, LogReadings>,
    is_slowed_by_pinning: bool,
    affinity_before_pinning: Option<pinning::BenchProcessAffinityGuard>,
    are_chosen: bool,
    gpu_lock: Option<GpuInUseMarker>,
    driver_holder: Option<DriverHolder>,
}

impl MachineDefaults {
    pub fn note_priming(&mut self, side: SideId, result: &LaunchResult) {
        self.gpu_api = self.gpu_api.or(result.gpu_api);
        self.busy_cpus.insert(side, result.busy_cpus);
        if !self.are_chosen {
            self.unpinned_readings.insert(side, LogReadings::of(result));
        }
    }

    /// Keeps the driver started from now on, if a priming launch has used it.
    pub fn hold_the_driver(&mut self, bundle: &Bundle, plan: &Plan) {
        let is_due = self.driver_holder.is_none() && !self.are_chosen;
        if let Some(api) = self.gpu_api.filter(|_| is_due)
            && driver_holder::suits(api, &bundle.workload.recipe, &plan.spec)
            && let Ok(variables) = gpu::selection::cuda_variables(bundle, &plan.spec)
        {
            self.driver_holder = DriverHolder::kept_or_new(api, &variables).ok();
        }
    }

    pub fn note_measured(&mut self, side: SideId, result: &LaunchResult) {
        let Some(unpinned) = self
            .unpinned_readings
            .get(&side)
            .filter(|_| self.are_chosen)
        else {
            return;
        };
        let loss = LogReadings::of(result).loss_against(unpinned);
        self.is_slowed_by_pinning |= loss > MAX_LOSS_BY_PINNING;
    }

    /// Returns the machine without its pinning, if that has slowed a side. Only the first call counts.
    pub fn undo_harmful_pinning(&mut self, machine: &Machine) -> Option<Machine> {
        self.unpinned_readings.clear();
        if !std::mem::take(&mut self.is_slowed_by_pinning) {
            return None;
        }
        tracing::info!(
            "the program is slower on the CPUs that it was pinned to, so it gets them all"
        );
        HAS_PINNING_SLOWED.store(true, Ordering::Relaxed);
        self.affinity_before_pinning = None;
        Some(Machine {
            pinned_cpus: Vec::new(),
            ..machine.clone()
        })
    }

    /// Opens `telemetry` and pins, where that suits the program and nobody has said otherwise. Returns
    /// the machine as it now is, or `None` if the program uses no GPU or this was done before.
    pub async fn choose(
        &mut self,
        (bundle, plan): (&Bundle, &Plan),
        mut machine: Machine,
        telemetry: &mut Option<GpuTelemetry>,
        interrupt: &Interrupt,
    ) -> Option<Machine> {
        let run = &bundle.workload.recipe.run;
        let api = run.gpu.or(self.gpu_api).filter(|_| !self.are_chosen)?;
        self.are_chosen = true;
        if run.gpu.is_none() {
            *telemetry = gpu::selection::open_sensors(api, bundle, &plan.spec, Vec::new()).await;
            self.gpu_lock =
                (!machine::is_in_a_slurm_job()).then(|| gpu::mark_in_use(telemetry.as_ref()));
            if let Some(telemetry) = telemetry {
                (machine.gpus, machine.driver) = (telemetry.models(), telemetry.driver_version());
            }
        }
        // A child that is still starting the driver would disturb a measurement.
        if let Some(mut holder) = self.driver_holder.take() {
            let devices = interrupt.run_or_cancel(holder.devices());
            if let Ok(Ok(_)) = tokio::time::timeout(DRIVER_START_TIMEOUT, devices).await {
                holder.keep();
            }
        }
        let wanted = run.pinning.cpus_per_gpu * machine.gpus.len().max(1);
        let available = wanted.min(pinning::allowed_cpus().len().saturating_sub(1));
        let limit = MAX_BUSY_CPUS.min(available as f64 + BUSY_CPUS_SLACK);
        let is_open = plan.spec.pin.or(run.pinning.by_default).is_none();
        let fits = !self.busy_cpus.is_empty() && self.busy_cpus.values().all(|it| *it <= limit);
        let may_help = fits && !HAS_PINNING_SLOWED.load(Ordering::Relaxed);
        if is_open && may_help && !plan.spec.schedule.is_fixed() {
            self.affinity_before_pinning = Some(pinning::BenchProcessAffinityGuard::save());
            machine.pinned_cpus = machine::pin(&run.pinning, &machine, telemetry.as_ref());
        }
        if !is_open || machine.pinned_cpus.is_empty() {
            self.unpinned_readings.clear();
        }
        Some(machine)
    }

    pub fn finding(&self) -> Option<Finding> {
        let lock = self.gpu_lock.as_ref();
        lock.filter(|it| it.was_already_in_use)
            .map(|_| Finding::AnotherBenchOnTheGpu)
    }
}
