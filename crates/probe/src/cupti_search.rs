//! Lists the places where CUPTI, NVIDIA's profiling library, may be installed. The probe needs it
//! to time CUDA kernels. `bench doctor` includes this same file, so that it looks in the same
//! places.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const LIBRARY_NAME: &str = "libcupti.so";
/// The folders inside `site-packages` in which Python packages install CUPTI.
const IN_PYTHON_PACKAGES: [&str; 2] = ["nvidia/cuda_cupti/lib", "triton/backends/nvidia/lib/cupti"];
/// The folders inside a CUDA toolkit that may hold CUPTI.
const IN_A_TOOLKIT: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];

/// Returns the paths of the CUPTI libraries to try, best first: one that the program has loaded,
/// one on `LD_LIBRARY_PATH`, those that came with the program, and then the machine's. `loaded` has
/// a line for each file that the program has loaded, as in `/proc/self/maps`.
pub fn candidates(loaded: &str) -> Vec<PathBuf> {
    let loaded: BTreeSet<&Path> = loaded
        .lines()
        .filter_map(|line| Some(Path::new(&line[line.find('/')?..])))
        .collect();
    // Two copies of CUPTI in one process would compete for the driver.
    if let Some(in_use) = loaded
        .iter()
        .find(|path| has_name_prefix(path, LIBRARY_NAME))
    {
        return vec![in_use.into()];
    }
    let paths_in_variable = |name| {
        Vec::from_iter(
            std::env::var_os(name)
                .iter()
                .flat_map(std::env::split_paths),
        )
    };
    let mut folders = paths_in_variable("LD_LIBRARY_PATH");
    let ancestors = loaded.iter().flat_map(|path| path.ancestors());
    let packages =
        ancestors.filter(|it| it.ends_with("site-packages") || it.ends_with("dist-packages"));
    for packages in BTreeSet::from_iter(packages) {
        folders.extend(
            entries_with_prefix(&packages.join("nvidia"), "cu1")
                .iter()
                .map(|it| it.join("lib")),
        );
        folders.extend(IN_PYTHON_PACKAGES.map(|it| packages.join(it)));
    }
    let runtimes = loaded
        .iter()
        .filter(|path| has_name_prefix(path, "libcudart.so"));
    folders.extend(runtimes.filter_map(|path| Some(path.parent()?.to_owned())));
    let mut toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .map(paths_in_variable)
        .concat();
    let compilers = paths_in_variable("PATH")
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
        .filter_map(|folder| entries_with_prefix(folder, LIBRARY_NAME).into_iter().next())
        .collect()
}

fn has_name_prefix(path: &Path, prefix: &str) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
}

/// Returns the entries of `folder` whose names begin with `prefix`, in reverse order of name so
/// that the newest version comes first.
fn entries_with_prefix(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all
        .map(|entry| entry.path())
        .filter(|path| has_name_prefix(path, prefix));
    BTreeSet::from_iter(named).into_iter().rev().collect()
}
