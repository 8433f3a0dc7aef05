//! Where CUPTI may be. `bench doctor` looks in the same places.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const NAME: &str = "libcupti.so";
const IN_PYTHON_PACKAGES: [&str; 2] = ["nvidia/cuda_cupti/lib", "triton/backends/nvidia/lib/cupti"];
const IN_A_TOOLKIT: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];

/// The best first: the one that the program has loaded, the user's, the program's own, the machine's.
/// `loaded` has a line for each of the program's files, as its `maps` has.
pub fn candidates(loaded: &str) -> Vec<PathBuf> {
    let loaded: BTreeSet<&Path> = loaded
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
        .collect();
    // Two in one process would contend for the driver.
    if let Some(own) = loaded.iter().find(|path| is_named(path, NAME)) {
        return vec![own.into()];
    }
    let listed = |name| {
        Vec::from_iter(
            std::env::var_os(name)
                .iter()
                .flat_map(std::env::split_paths),
        )
    };
    let mut folders = listed("LD_LIBRARY_PATH");
    let above = loaded.iter().flat_map(|path| path.ancestors());
    let packages =
        above.filter(|it| it.ends_with("site-packages") || it.ends_with("dist-packages"));
    for packages in BTreeSet::from_iter(packages) {
        folders.extend(
            entries(&packages.join("nvidia"), "cu1")
                .iter()
                .map(|it| it.join("lib")),
        );
        folders.extend(IN_PYTHON_PACKAGES.map(|it| packages.join(it)));
    }
    let runtimes = loaded.iter().filter(|path| is_named(path, "libcudart.so"));
    folders.extend(runtimes.filter_map(|path| Some(path.parent()?.to_owned())));
    let mut toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .map(listed)
        .concat();
    let compilers = listed("PATH")
        .into_iter()
        .filter(|folder| folder.join("nvcc").exists());
    toolkits.extend(compilers.filter_map(|folder| Some(folder.parent()?.to_owned())));
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    folders.extend(
        toolkits
            .iter()
            .flat_map(|toolkit| IN_A_TOOLKIT.map(|it| toolkit.join(it))),
    );
    folders.push(format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH).into());
    folders
        .iter()
        .filter_map(|folder| entries(folder, NAME).into_iter().next())
        .collect()
}

fn is_named(path: &Path, start: &str) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

/// The newest version first.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all
        .map(|entry| entry.path())
        .filter(|path| is_named(path, start));
    BTreeSet::from_iter(named).into_iter().rev().collect()
}
