//! Packs the workspace's sources into a tar archive that the binary embeds. An installed `bench`
//! can then compile a runner for an image in which its own binary does not start.

use std::path::PathBuf;

const SOURCES: [&str; 8] = [
    "Cargo.toml",
    "Cargo.lock",
    "Dockerfile",
    "build.rs",
    "bench",
    "crates",
    "docker",
    "src",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let archive = PathBuf::from(std::env::var("OUT_DIR")?).join("sources.tar");
    let mut tar = tar::Builder::new(std::fs::File::create(archive)?);
    tar.mode(tar::HeaderMode::Deterministic);
    for name in SOURCES {
        println!("cargo::rerun-if-changed={name}");
        for entry in walkdir::WalkDir::new(name).sort_by_file_name() {
            tar.append_path(entry?.path())?;
        }
    }
    Ok(tar.finish()?)
}
