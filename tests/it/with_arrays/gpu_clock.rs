//! Tests the order of a timed call's requests to CUDA's driver, with a fake driver and a fake CuPy.

use super::search_path;
use crate::support::*;

/// Logs the calls since the last wait, and gives each timed call 2 ms.
const DRIVER: &str = r#"
#include <stdio.h>
#include <string.h>
static char calls[4096];
#define LOGGED(name) int name(void) { strcat(calls, #name " "); return 0; }
#define QUIET(name) int name(void) { return 0; }
LOGGED(cuMemsetD32Async) LOGGED(cuLaunchHostFunc) LOGGED(cuEventRecord) LOGGED(cuCtxWaitEvent)
LOGGED(cuCtxRecordEvent) LOGGED(cuStreamWaitEvent) LOGGED(kernel)
QUIET(cuDevicePrimaryCtxRetain) QUIET(cuCtxSetCurrent) QUIET(cuEventCreate) QUIET(cuMemAlloc_v2)
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *is_active) { *is_active = device; return 0; }
int cuCtxSynchronize(void) {
    FILE *log = *calls ? fopen("../calls", "w") : NULL;
    if (log) fputs(calls, log), fclose(log);
    return *calls = 0;
}
int cuEventElapsedTime(float *milliseconds) { *milliseconds = 2; return 0; }
"#;
const CUPY: &str = "import ctypes, numpy\nfrom numpy import random\ndriver = ctypes.CDLL('libcuda.so.1')\n\
    class ndarray:\n def __init__(s, data): s.data = data\n def get(s): return s.data\n \
    def __getattr__(s, name): return getattr(s.data, name)\n def __eq__(s, other): return s.data == other.data\n \
    def __ne__(s, other): return s.data != other.data\n def copy(s): return ndarray(s.data.copy())\n";
const CASE: &str = "import cupy\ndef f(x):\n cupy.driver.kernel(); return x\n\
    def case(seed): return f, (cupy.ndarray(cupy.random.random(9)),)";

#[test]
#[ignore = "needs NumPy"]
fn all_streams_wait_for_the_start_and_the_end_waits_for_all_streams() {
    let project = TestProject::new();
    project.write("driver.c", DRIVER);
    let mut cc = project.command(
        "cc",
        "-shared -fPIC -Wl,-soname,libcuda.so.1 -o ../libcuda.so.1 ../driver.c",
    );
    FinishedCommand::from(cc.output().unwrap()).exits(0);
    let (path, libraries) = (search_path(), project.path("").display().to_string());
    for (keys, lead) in [
        ("", "cuMemsetD32Async cuMemsetD32Async"),
        ("warm_l2 = true", "cuLaunchHostFunc"),
    ] {
        let recipe = format!("call = 'speed.py:case'\n{keys}");
        project.commit(
            "main",
            &[
                ("bench.toml", &recipe),
                ("speed.py", CASE),
                ("cupy.py", CUPY),
            ],
        );
        (project.run_with_env("try", &[("PATH", &path), ("LD_LIBRARY_PATH", &libraries)]))
            .exits(0)
            .says("2.000000e-03 s");
        let timed =
            "cuEventRecord cuCtxWaitEvent kernel cuCtxRecordEvent cuStreamWaitEvent cuEventRecord";
        assert_eq!(project.read("calls"), format!("{lead} {timed} "));
    }
}
