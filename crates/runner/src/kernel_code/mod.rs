//! Looks at the code of the kernels that a run has traced. The probe leaves that code in a folder for
//! each side, from which this takes a digest of each kernel that ran and, for `--explain`, the
//! differences in the kernels that matter most. The folders end with the run.

mod counters;
mod cubin;
mod disassembly;
mod explain;
mod occupancy;
mod opencl;
mod toolkit;

use crate::bundle::side_folder;
use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use bench_core::folders;
use bench_core::model::{
    CodeDigest, CodeFindings, Kernel, KernelCode, KernelId, Measurements, SideId,
};
use bench_read::readers::kernel_names;
pub use counters::{CountedKernel, CounterReader};
pub use explain::Explainer;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// The variable that names the folder to the probe.
pub const FOLDER_VARIABLE: &str = "PROBE_CODE";

/// The folders in which the probe leaves the sides' code.
pub struct CodeFolders {
    root: TempDir,
    _cleanup_guard: CleanupRegistration,
}

/// One version of a kernel that a side has loaded.
#[derive(Clone)]
struct LoadedKernel {
    symbol: String,
    digest: CodeDigest,
    /// Where its machine code is. An OpenCL kernel has none.
    in_cubin: Option<(PathBuf, cubin::CubinEntry)>,
}

/// For each side and each kernel that it ran, the versions that may have been the one.
pub struct LoadedCode(BTreeMap<(SideId, KernelId), Vec<LoadedKernel>>);

fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = twox_hash::XxHash3_128::new();
    for part in parts {
        hasher.write(&part.as_ref().len().to_le_bytes());
        hasher.write(part.as_ref());
    }
    format!("{:016x}", hasher.finish_128() as u64)
}

impl CodeFolders {
    pub fn new() -> std::io::Result<CodeFolders> {
        let root = folders::private_scratch("bench-code-")?;
        Ok(CodeFolders {
            _cleanup_guard: cleanup::register(CleanupItem::Folder(root.path().to_owned())),
            root,
        })
    }

    pub fn of(&self, side: SideId) -> PathBuf {
        self.root.path().join(side_folder(side))
    }

    /// Finds the code of the kernels in the traced launches of `measurements`.
    pub fn read(&self, measurements: &Measurements) -> LoadedCode {
        let mut found = BTreeMap::new();
        for side in measurements.plan.sides.keys() {
            let launches = measurements.launches.iter().filter(|it| it.side == side);
            let ids = BTreeSet::from_iter(launches.flat_map(|it| &it.kernels).map(|it| it.kernel));
            let names = BTreeSet::from_iter(ids.iter().map(|id| &*measurements.kernels[*id].name));
            let mut by_name: HashMap<String, Vec<LoadedKernel>> = HashMap::new();
            for file in self.of(side).read_dir().into_iter().flatten().flatten() {
                for loaded in kernels_in(&file.path(), |it| names.contains(&*name_of(it))) {
                    (by_name.entry(name_of(&loaded.symbol)).or_default()).push(loaded);
                }
            }
            for id in ids {
                let kernel = &measurements.kernels[id];
                let versions = by_name.get(&kernel.name).map(|it| versions_of(kernel, it));
                found.extend(
                    versions
                        .filter(|it| !it.is_empty())
                        .map(|it| ((side, id), it)),
                );
            }
        }
        LoadedCode(found)
    }
}

/// Returns the name that the table of kernels gives to `symbol`.
fn name_of(symbol: &str) -> String {
    kernel_names::shortened(&kernel_names::demangled(symbol, false))
}

fn kernels_in(file: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<LoadedKernel> {
    let bytes = || std::fs::read(file).unwrap_or_default();
    match file.extension().and_then(|it| it.to_str()) {
        Some("cubin") => cubin::kernels(file, &bytes(), is_wanted).unwrap_or_default(),
        Some("opencl") => opencl::kernels(&bytes(), is_wanted).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// Returns those of the `namesakes` that fit what the trace says about `kernel`.
fn versions_of(kernel: &Kernel, namesakes: &[LoadedKernel]) -> Vec<LoadedKernel> {
    let parameters = kernel.parameters.trim_end_matches('\'');
    let mut versions = namesakes.to_vec();
    versions.retain(|it| kernel_names::parameters(&it.symbol) == parameters);
    let has_its_registers = |it: &LoadedKernel| {
        let registers = it.in_cubin.as_ref().and_then(|(_, entry)| entry.registers);
        registers == kernel.resources.map(|it| it.registers)
    };
    if versions.iter().any(has_its_registers) {
        versions.retain(has_its_registers);
    }
    versions.sort_by(|one, other| one.digest.cmp(&other.digest));
    versions.dedup_by(|one, other| one.digest == other.digest);
    versions
}

impl LoadedCode {
    /// Returns the name by which the driver knows a kernel of `side`.
    pub fn symbol(&self, side: SideId, kernel: KernelId) -> Option<&str> {
        Some(&self.0.get(&(side, kernel))?.first()?.symbol)
    }

    pub fn digests(&self) -> CodeFindings {
        let kernels = self.0.iter().map(|(&(side, kernel), versions)| KernelCode {
            side,
            kernel,
            versions: versions.iter().map(|it| it.digest.clone()).collect(),
        });
        CodeFindings {
            kernels: kernels.collect(),
            ..CodeFindings::default()
        }
    }
}
