//! Finds out whether the command that `bench init` runs uses CUDA or OpenCL, by offering it the probe.

use bench_read::recipe::GpuApi;
use bench_runner::launch::gpu::check;
use bench_runner::launch::probe::{self, PausePoint, ProbeConfig, ProbeServer};
use bench_runner::launch::process::ProcessCommand;

/// Returns `command` with the probe on offer, which only reports that it was loaded.
pub fn with_probe(command: ProcessCommand) -> (Option<ProbeServer>, ProcessCommand) {
    let config = ProbeConfig {
        api: None,
        traces_kernels: false,
        pause_point: PausePoint::Never,
    };
    let is_free = probe::can_be_injected(Some(GpuApi::Cuda));
    match is_free.then(|| ProbeServer::open(config, &command)) {
        Some(Ok((server, command))) => (Some(server), command),
        _ => (None, command),
    }
}

/// Returns the recipe's line for `gpu`. Call this when the command has ended.
pub async fn recipe_line(probe: Option<ProbeServer>) -> String {
    let api = probe.and_then(|mut it| {
        it.read(|_, _| {});
        it.api_in_use
    });
    match api {
        // A program may ask the driver for a GPU, and go on without one.
        Some(api) if check::require(api, &[]).await.is_ok() => format!("gpu = \"{api}\""),
        _ => "# gpu = \"cuda\"    # or \"opencl\", \"vulkan\", \"metal\", if it uses a GPU"
            .to_owned(),
    }
}
