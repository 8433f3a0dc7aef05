//! Chooses from the first launches what a recipe has left open: whether to read a GPU's sensors, and
//! whether to pin. A program that only feeds a GPU is steadier on a few fixed CPUs, while one that
//! computes on many would be distorted.

use crate::bundle::Bundle;
use crate::launch::gpu::telemetry::GpuTelemetry;
use crate::launch::gpu::{self, GpuInUseMarker};
use crate::launch::machine;
use crate::launch::process::pinning;
use bench_core::model::{Finding, Machine, Plan, SideId};
use bench_read::output::LaunchResult;
use bench_read::recipe::GpuApi;
use std::collections::BTreeMap;

/// A program that keeps more CPUs than this busy is not pinned.
const MAX_BUSY_CPUS: f64 = 1.5;
/// It may exceed the CPUs that it would get by this much, since the measure is rough.
const BUSY_CPUS_SLACK: f64 = 0.15;

/// What the sides' first launches have shown about their use of the machine.
#[derive(Default)]
pub struct MachineDefaults {
    gpu_api: Option<GpuApi>,
    /// How many CPUs each side's latest priming launch kept busy.
    busy_cpus: BTreeMap<SideId, f64>,
    are_chosen: bool,
    gpu_lock: Option<GpuInUseMarker>,
}

impl MachineDefaults {
    pub fn note_priming(&mut self, side: SideId, result: &LaunchResult) {
        self.gpu_api = self.gpu_api.or(result.gpu_api);
        self.busy_cpus.insert(side, result.busy_cpus);
    }

    /// Opens `telemetry` and pins, where that suits the program and nobody has said otherwise. Returns
    /// the machine as it now is, or `None` if the program uses no GPU or this was done before.
    pub async fn choose(
        &mut self,
        (bundle, plan): (&Bundle, &Plan),
        mut machine: Machine,
        telemetry: &mut Option<GpuTelemetry>,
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
        let wanted = run.pinning.cpus_per_gpu * machine.gpus.len().max(1);
        let available = wanted.min(pinning::allowed_cpus().len().saturating_sub(1));
        let limit = MAX_BUSY_CPUS.min(available as f64 + BUSY_CPUS_SLACK);
        let is_open = plan.spec.pin.or(run.pinning.by_default).is_none();
        let fits = !self.busy_cpus.is_empty() && self.busy_cpus.values().all(|it| *it <= limit);
        if is_open && fits && !plan.spec.schedule.is_fixed() {
            machine.pinned_cpus = machine::pin(&run.pinning, &machine, telemetry.as_ref());
        }
        Some(machine)
    }

    pub fn finding(&self) -> Option<Finding> {
        let lock = self.gpu_lock.as_ref();
        lock.filter(|it| it.was_already_in_use)
            .map(|_| Finding::AnotherBenchOnTheGpu)
    }
}
