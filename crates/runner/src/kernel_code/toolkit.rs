//! Finds NVIDIA's tools on the machine that measures. They may not be redistributed with bench.

use bench_core::{folders, regex};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The folders inside `site-packages` in which Python packages install such tools.
const IN_PYTHON_PACKAGES: [&str; 3] = [
    "triton/backends/nvidia/bin",
    "nvidia/cu13/bin",
    "nvidia/cuda_nvdisasm/bin",
];

/// Returns the copies of `tool`, best first. `loaded` lists a program's files as `/proc` does.
pub fn find(tool: &str, loaded: &str) -> Vec<PathBuf> {
    let packages = regex!(r"(/.*/(?:site|dist)-packages)/").captures_iter(loaded);
    let packages = BTreeSet::from_iter(packages.map(|it| PathBuf::from(&it[1])));
    let in_packages =
        (packages.iter()).flat_map(|it| IN_PYTHON_PACKAGES.map(|folder| it.join(folder)));
    let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(folders::env_path)
        .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let elsewhere = toolkits.map(|it| it.join("bin")).chain(in_packages);
    let all = (folders::find_in_path(tool).into_iter()).chain(elsewhere.map(|it| it.join(tool)));
    // A relative path would lead to whatever the folder that bench runs in holds.
    all.filter(|it| it.is_absolute() && it.is_file()).collect()
}
