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

/// C source of a fake NVML and CUDA driver for a machine with two unlike cards and a MIG slice. CUDA
/// puts the second card first, unless it is told to go by the bus. Someone computes on the first card.
const TWO_CARDS: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static const char *names[] = {"Slow GPU", "Fast GPU", "A slice"};
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { *device = index + 1; return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *device) { *device = 3; return strncmp(uuid, "MIG-03", 6) ? 6 : 0; }
int nvmlDeviceGetName(long device, char *name, unsigned size) { strcpy(name, names[device - 1]); return 0; }
int nvmlDeviceGetUUID(long device, char *uuid, unsigned size) { sprintf(uuid, "GPU-0%ld000000-0000-0000-0000-000000000000", device); return 0; }
int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *count, void *list) { *count = device == 1; return *count ? 7 : 0; }
int cuInit(unsigned flags) { printf("a line without an end"); return fflush(stdout); }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    uuid[0] = !list || list[0] == 'M' ? 3 : getenv("CUDA_DEVICE_ORDER") ? 1 + atoi(list) : 2 - atoi(list);
    return 0;
}
"#;

/// Creates a project with these recipe keys, whose folder `lib` holds both fake libraries.
fn project_with_gpus(keys: &str, program: &str, source: &str) -> TestProject {
    let project = TestProject::with_two_programs(keys, program, program);
    install_gpus(&project, source);
    project
}

fn install_gpus(project: &TestProject, source: &str) {
    project.write("lib/gpus.c", source);
    for name in ["libnvidia-ml.so.1", "libcuda.so.1"] {
        let mut cc = project.command(
            "cc",
            &format!("-shared -fPIC -o ../lib/{name} ../lib/gpus.c"),
        );
        FinishedCommand::from(cc.output().unwrap()).exits(0);
    }
}

fn bench_with_gpus(project: &TestProject, arguments: &str) -> std::process::Command {
    let mut bench = project.bench(arguments);
    bench.env("LD_LIBRARY_PATH", project.path("lib"));
    bench
}

#[test]
fn the_readings_are_those_of_the_device_that_cuda_means() {
    let program = "sleep 0.15; echo speed: 1.0 H/s";
    for (keys, options, model) in [
        ("env.CUDA_VISIBLE_DEVICES = '0'", "", "Fast GPU"),
        (
            "env.CUDA_VISIBLE_DEVICES = '0'",
            "--skip-gpu-check",
            "Fast GPU",
        ),
        (
            "vars.gpu = '0'\nenv.CUDA_VISIBLE_DEVICES = '{gpu}'",
            "--set gpu=1",
            "Slow GPU",
        ),
        ("", "--on ssh://box --gpus 1", "Fast GPU"),
        ("", "", "A slice"),
        (
            "env.CUDA_VISIBLE_DEVICES = 'MIG-03'",
            "--skip-gpu-check",
            "A slice",
        ),
    ] {
        let project = project_with_gpus(&format!("gpu = 'cuda'\n{keys}"), program, TWO_CARDS);
        project.write("bin/ssh", script("exec sh"));
        let path = format!(
            "{}:{}",
            project.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        let mut bench = bench_with_gpus(
            &project,
            &format!("compare main new --repeats 1 --json ../r.json {options}"),
        );
        let ran = FinishedCommand::from(bench.env("PATH", path).output().unwrap()).exits(0);
        let record = bench_core::store::from_json(&project.read("r.json")).unwrap();
        assert_eq!(
            record.measurements.machine.gpus,
            [model],
            "{keys} {options}"
        );
        assert_eq!(
            ran.stdout.contains("shared with another process"),
            model == "Slow GPU"
        );
    }
}

#[test]
fn only_runs_on_the_same_card_warn_of_each_other() {
    let project = project_with_gpus("gpu = 'cuda'", "sleep 0.1; echo speed: 1.0 H/s", TWO_CARDS);
    let on_card = |card, arguments| {
        let mut bench = bench_with_gpus(&project, arguments);
        bench.env("CUDA_VISIBLE_DEVICES", card);
        bench
    };
    let long = spawn(&mut on_card(
        "0",
        "compare new main --repeats 2000 --json ../long.json",
    ));
    wait_until(|| project.path("long.json").exists());
    let warns = ["0", "1"].map(|card| {
        let ran = FinishedCommand::from(
            on_card(card, "compare main new --repeats 1")
                .output()
                .unwrap(),
        );
        ran.exits(0).stdout.contains("another bench")
    });
    signal_and_wait(long, nix::sys::signal::Signal::SIGINT);
    assert_eq!(warns, [true, false]);
}

#[test]
fn a_stored_build_does_not_serve_another_model_of_gpu() {
    let project = project_with_gpus("build = 'true'", "", TWO_CARDS);
    let prepare = || {
        FinishedCommand::from(
            bench_with_gpus(&project, "prepare main new")
                .output()
                .unwrap(),
        )
    };
    prepare().says("building");
    prepare().never_says("building");
    install_gpus(&project, &TWO_CARDS.replace("Fast GPU", "New GPU"));
    prepare().says("building");
}

#[test]
#[ignore = "needs nvcc"]
fn with_nvcc_a_bundle_for_the_native_architecture_is_refused_on_another_model() {
    let nvcc = std::env::var("TEST_NVCC_FOLDER").expect("scripts/test sets it") + "/nvcc";
    for (architecture, code) in [("native", 2), ("sm_80", 0)] {
        // The fake driver cannot answer nvcc, which is asked all the same.
        let build = format!("build = 'touch k.cu; {nvcc} -arch={architecture} -E k.cu >k || true'");
        let project = project_with_gpus(&build, "echo speed: 1.0 H/s", TWO_CARDS);
        let run = |arguments| {
            FinishedCommand::from(bench_with_gpus(&project, arguments).output().unwrap())
        };
        run("prepare main new --workdir ../bundle").exits(0);
        run("run --root ../bundle --repeats 1").exits(0);
        install_gpus(&project, &TWO_CARDS.replace(" GPU\"", " card\""));
        let moved = run("run --root ../bundle --repeats 1").exits(code);
        assert_eq!(
            moved.stderr.contains("-arch=native for Slow GPU"),
            code == 2
        );
    }
}
