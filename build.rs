//! Packs the sources that the runner is built from, so that an installed `bench` can build one for any base image.

use std::path::{Path, PathBuf};

const CARRIED: [&str; 8] = [
    "python",
    "Cargo.toml",
    "Cargo.lock",
    "Dockerfile",
    "build.rs",
    "src",
    "bench",
    "docker",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let archive = PathBuf::from(std::env::var("OUT_DIR")?).join("sources.tar");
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
