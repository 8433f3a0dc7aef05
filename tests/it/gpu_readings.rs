//! Tests that GPU readings (clock, power, throttling and other processes) reach the record and the
//! report. A fake NVML library supplies them, so no GPU is needed.
#![cfg(target_os = "linux")]

use crate::support::*;
use bench_core::model::LaunchPurpose;

/// C source of a fake NVML library, for one thermally throttled GPU that another process is using
/// and whose temperature cannot be read.
const NVML: &str = r#"
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = (void *)1; return 0; }
int nvmlDeviceGetName(void *device, char *name, unsigned size) { strcpy(name, "Test GPU"); return 0; }
int nvmlSystemGetDriverVersion(char *version, unsigned size) { strcpy(version, "999.1"); return 0; }
int nvmlDeviceGetClockInfo(void *device, int kind, unsigned *mhz) { *mhz = 1500; return 0; }
int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *degrees) { return 3; }
int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts) { *milliwatts = 200000; return 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *bits) { *bits = 0x20; return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, void *list) { *count = 1; return 7; }
"#;

#[test]
fn gpu_readings_reach_the_record_and_the_report() {
    let project = TestProject::with_two_programs(
        "gpu = 'cuda'\nends = 'window'",
        &printing_forever("100.0 MH/s"),
        &printing_forever("200.0 MH/s"),
    );
    project.write("lib/nvml.c", NVML);
    FinishedCommand::from(
        project
            .command(
                "cc",
                "-shared -fPIC -o ../lib/libnvidia-ml.so.1 ../lib/nvml.c",
            )
            .output()
            .unwrap(),
    )
    .exits(0);
    let options =
        "compare main new --seconds 1 --warmup 0 --repeats 1 --skip-gpu-check --json ../r.json";
    let ran = project
        .run_with_env(
            options,
            &[("LD_LIBRARY_PATH", project.path("lib").to_str().unwrap())],
        )
        .exits(0);
    ran.says("work per joule: A 500.0 KH/J, B 1000.0 KH/J")
        .says("throttled (thermal)")
        .says("shared with another process");
    let record = bench_core::store::from_json(&project.read("r.json"))
        .unwrap()
        .measurements;
    let mut launches = record.launches.iter();
    let measured = launches.find(|it| it.purpose == LaunchPurpose::Measure);
    let gpu = measured.unwrap().gpu.as_ref().unwrap();
    assert_eq!(
        (gpu.clock_mhz, gpu.temperature_c, gpu.power_w),
        (Some(1500.0), None, Some(200.0))
    );
    assert_eq!(
        (
            &record.machine.gpus[0][..],
            record.machine.driver.as_deref()
        ),
        ("Test GPU", Some("999.1"))
    );
}
