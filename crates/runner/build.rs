//! Compiles the probe into a shared library, which the runner embeds. Stable Cargo cannot make one
//! crate depend on another's output file, so this script calls rustc itself. That is enough,
//! because the probe has no dependencies.

use std::env::{var, var_os};
use std::path::PathBuf;
use std::process::Command;

const PROBE_SOURCES: &str = "../probe/src";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PROBE_SOURCES}");
    let library = PathBuf::from(var("OUT_DIR")?).join("probe.so");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.arg(format!("{PROBE_SOURCES}/lib.rs"));
    rustc.args([
        "--crate-name=probe",
        "--crate-type=cdylib",
        "--edition=2024",
    ]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    rustc.args(["--target", &var("TARGET")?, "-o"]).arg(library);
    if var("CARGO_CFG_TARGET_OS")? == "linux" {
        // An OpenCL loader may unload its layers while the probe's thread still runs.
        rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    }
    if let Some(linker) = var_os("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", linker.display()));
    }
    if !rustc.status()?.success() {
        return Err("cannot compile the probe".into());
    }
    Ok(())
}
