//! Describes the machine that bench is running on: its name, operating system, CPU and GPUs. A
//! run's record keeps this description, since a result holds only for the hardware that gave it.

use super::gpu::telemetry::GpuTelemetry;
use super::process::pinning;
use bench_core::folders;
use bench_core::model::Machine;
use bench_read::recipe::RecipeCpuPinning;
use std::collections::BTreeSet;

pub fn describe(telemetry: Option<&GpuTelemetry>) -> Machine {
    let host = nix::unistd::gethostname().unwrap_or_default();
    Machine {
        name: folders::env_var("BENCH_MACHINE")
            .unwrap_or_else(|| host.to_string_lossy().into_owned()),
        system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        cpu: cpu_model(),
        gpus: telemetry.map(GpuTelemetry::models).unwrap_or_default(),
        driver: telemetry.and_then(GpuTelemetry::driver_version),
        ..Machine::default()
    }
}

/// Reserves the CPUs that the measured programs will be pinned to. Returns none if it cannot.
pub fn pin(
    recipe: &RecipeCpuPinning,
    machine: &Machine,
    gpus: Option<&GpuTelemetry>,
) -> Vec<usize> {
    let near_gpu = gpus.map(GpuTelemetry::cpus_near_gpu).unwrap_or_default();
    pinning::reserve(&near_gpu, recipe.cpus_per_gpu * machine.gpus.len().max(1))
        .inspect_err(|reason| tracing::info!("not pinning: {reason}"))
        .unwrap_or_default()
}

pub fn is_in_a_slurm_job() -> bool {
    folders::env_var("SLURM_JOB_ID").is_some()
}

/// Returns this machine's operating system and architecture as Docker spells them, such as
/// `linux/amd64`.
pub fn docker_platform() -> String {
    let processor = std::env::consts::ARCH
        .replace("x86_64", "amd64")
        .replace("aarch64", "arm64");
    format!("{}/{processor}", std::env::consts::OS)
}

pub fn cpu_model() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let line = info
        .lines()
        .find(|line| line.starts_with("model name"))
        .unwrap_or_default();
    line.split_once(':')
        .map_or("", |(_, model)| model.trim())
        .to_owned()
}

/// Returns the PCI device ids of the GPUs that NVIDIA's driver serves. Asking the driver itself
/// would start it, which can take seconds.
pub fn nvidia_device_ids() -> BTreeSet<String> {
    let devices = std::fs::read_dir("/sys/bus/pci/drivers/nvidia")
        .into_iter()
        .flatten()
        .flatten();
    devices
        .filter_map(|it| std::fs::read_to_string(it.path().join("device")).ok())
        .collect()
}
