//! Compiles the probe, and packs the sources that the runner is built from, so that an installed
//! `bench` can build one for any base image.

use std::env::{var, var_os};
use std::path::{Path, PathBuf};
use std::process::Command;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const CARRIED: [&str; 9] = [
    "python",
    "probe",
    "Cargo.toml",
    "Cargo.lock",
    "Dockerfile",
    "build.rs",
    "src",
    "bench",
    "docker",
];

fn main() -> Outcome {
    let folder = PathBuf::from(var("OUT_DIR")?);
    compile_the_probe(&folder.join("probe.so"))?;
    pack_the_sources(&folder.join("sources.tar"))
}

/// Cargo cannot yet depend on a library as a file, and would leave a second package out of ours.
fn compile_the_probe(library: &Path) -> Outcome {
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args([
        "probe/lib.rs",
        "--crate-name=probe",
        "--crate-type=cdylib",
        "--edition=2024",
    ]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"]);
    rustc.args(["--target", &var("TARGET")?, "-o"]).arg(library);
    if let Some(linker) = var_os("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={}", linker.display()));
    }
    if !rustc.status()?.success() {
        return Err("cannot compile the probe".into());
    }
    Ok(())
}

fn pack_the_sources(archive: &Path) -> Outcome {
    let mut tar = tar::Builder::new(std::fs::File::create(archive)?);
    tar.mode(tar::HeaderMode::Deterministic);
    for name in CARRIED {
        println!("cargo::rerun-if-changed={name}");
        for entry in walkdir::WalkDir::new(name).sort_by_file_name() {
            let path = entry?.into_path();
            // `cargo package` rewrites the manifest to name files that are not carried.
            let original = Path::new("Cargo.toml.orig");
            let source = if path == Path::new("Cargo.toml") && original.exists() {
                original
            } else {
                &path
            };
            tar.append_path_with_name(source, &path)?;
        }
    }
    Ok(tar.finish()?)
}
