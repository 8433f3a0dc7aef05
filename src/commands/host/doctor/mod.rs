//! Implements `bench doctor`, which reports what this machine can do and what may make its
//! measurements noisy. It suggests fixes, but changes nothing itself.

mod capabilities;
mod check;
mod noise;

use bench_runner::console;
use bench_runner::launch::gpu::selection::VISIBLE_DEVICES;
use bench_runner::launch::gpu::telemetry::GpuTelemetry;
use bench_runner::launch::machine;

pub async fn doctor() {
    let mut telemetry = GpuTelemetry::open();
    if let Some((telemetry, list)) = telemetry
        .as_mut()
        .zip(bench_core::folders::env_var(VISIBLE_DEVICES))
    {
        telemetry.restrict_to_list(&list);
    }
    let machine = machine::describe(telemetry.as_ref());
    console::print_line(&format!(
        "bench {} on {}, {}",
        env!("CARGO_PKG_VERSION"),
        machine.system,
        machine.cpu
    ));
    let sections = [
        (
            "What this machine can do",
            capabilities::all_checks(&machine).await,
        ),
        (
            "What may make it noisy",
            noise::all_checks("/".as_ref(), telemetry.as_ref()),
        ),
    ];
    for (title, checks) in sections {
        console::print_line(&format!("\n{title}"));
        checks
            .iter()
            .for_each(|it| console::print_line(&it.to_string()));
    }
}
