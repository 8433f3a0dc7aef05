//! The machine that a record was made on.

use crate::folders;
use crate::gpu::telemetry::Telemetry;
use crate::record::Machine;

pub(super) fn describe(telemetry: Option<&Telemetry>) -> Machine {
    let cpu_info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = cpu_info.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let host = || nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
    Machine {
        name: folders::variable("BENCH_MACHINE").unwrap_or_else(host),
        system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        cpu: model.unwrap_or_default().to_owned(),
        gpus: telemetry.map(Telemetry::models).unwrap_or_default(),
        driver: telemetry.and_then(Telemetry::driver),
        ..Machine::default()
    }
}
