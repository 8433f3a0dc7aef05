//! Implements `bench doctor`, which reports what this machine can do and what may make its
//! measurements noisy. It suggests fixes, but changes nothing itself.

mod abilities;
mod check;
mod noise;

use bench_runner::console;
use bench_runner::launch::gpu::telemetry::Telemetry;
use bench_runner::launch::machine;

pub async fn doctor() {
    let telemetry =
        Telemetry::open(bench_core::folders::variable("CUDA_VISIBLE_DEVICES").as_deref());
    let machine = machine::describe(telemetry.as_ref());
    console::print_line(&format!(
        "bench {} on {}, {}",
        env!("CARGO_PKG_VERSION"),
        machine.system,
        machine.cpu
    ));
    let parts = [
        ("What this machine can do", abilities::all(&machine).await),
        (
            "What may make it noisy",
            noise::all("/".as_ref(), telemetry.as_ref()),
        ),
    ];
    for (title, checks) in parts {
        console::print_line(&format!("\n{title}"));
        checks
            .iter()
            .for_each(|it| console::print_line(&it.to_string()));
    }
}
