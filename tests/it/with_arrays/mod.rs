//! Tests `outputs` and `call` with the real NumPy, PyTorch and JAX, on the CPU.
#![cfg(target_os = "linux")]

mod calls;
mod files;
mod gpu_clock;
mod threads;

use crate::support::*;

fn search_path() -> String {
    let folder = std::env::var("TEST_ARRAYS_FOLDER").expect("scripts/test sets it");
    let bench = std::path::Path::new(env!("CARGO_BIN_EXE_bench")).with_file_name("");
    format!(
        "{folder}:{}:{}",
        bench.display(),
        std::env::var("PATH").unwrap()
    )
}

fn run(project: &TestProject, arguments: &str) -> FinishedCommand {
    project.run_with_env(arguments, &[("PATH", &search_path())])
}
