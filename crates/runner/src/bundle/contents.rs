//! Inspects the sides' built files for facts that help to interpret a result. It finds candidates
//! that are identical to the baseline, and suggests the compiler flag that tests whether a
//! difference is due to code layout.

use super::layout::{OWN_PROGRAMS, REQUIREMENTS, TREE, side_folder};
use super::open::Bundle;
use super::python::VENV;
use crate::isolation::likeness;
use crate::launch;
use bench_core::model::{Plan, SideId};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

impl Bundle {
    fn path_in_side(&self, side: SideId, name: &str) -> PathBuf {
        self.root.join(side_folder(side)).join(name)
    }
}

/// Returns the candidates whose files and commands are all identical to the baseline's. An
/// identical executable alone would prove nothing, since kernels and scripts are read at run time.
pub fn candidates_identical_to_baseline(bundle: &Bundle, plan: &Plan) -> Vec<SideId> {
    let commands = |side| -> Option<Vec<_>> {
        let tree = bundle.path_in_side(SideId::A, TREE);
        let command_in_cell = |cell: &bench_core::model::Cell| {
            let user_vars = bundle
                .manifest
                .user_vars(&plan.spec.vars, side, &cell.vars());
            let values = bundle.workload.resolve_vars(&user_vars).ok()?;
            launch::resolve_command(
                &tree,
                &bundle.workload,
                bundle.run_command(side),
                &values,
                0,
            )
            .ok()
        };
        plan.cells.iter().map(command_in_cell).collect()
    };
    let is_identical = |side: &SideId| {
        let has_identical_folder = |name| {
            folders_are_identical(
                &bundle.path_in_side(SideId::A, name),
                &bundle.path_in_side(*side, name),
            )
            .unwrap_or(false)
        };
        [TREE, VENV, OWN_PROGRAMS, REQUIREMENTS]
            .into_iter()
            .all(has_identical_folder)
            && commands(*side)
                .is_some_and(|commands_of_side| Some(commands_of_side) == commands(SideId::A))
    };
    plan.candidates().filter(is_identical).collect()
}

fn folders_are_identical(one: &Path, other: &Path) -> io::Result<bool> {
    if !one.exists() && !other.exists() {
        return Ok(true);
    }
    // Bytecode caches are ignored, because Python writes them as it runs, with each side's own path
    // in them.
    let walk = |folder| {
        let all = WalkDir::new(folder)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        let is_bytecode_cache = |entry: &DirEntry| {
            let is_in_the_cache = entry
                .path()
                .parent()
                .is_some_and(|it| it.ends_with("__pycache__"));
            entry.file_name() == "__pycache__"
                || (is_in_the_cache && entry.path().extension() == Some("pyc".as_ref()))
        };
        all.filter(move |entry| !entry.as_ref().is_ok_and(is_bytecode_cache))
    };
    let attributes = |entry: &DirEntry| {
        let metadata = entry.metadata()?;
        let size = metadata.is_file().then_some(metadata.len());
        let target = entry
            .path_is_symlink()
            .then(|| entry.path().read_link())
            .transpose()?;
        io::Result::Ok((
            entry.depth(),
            entry.file_name().to_owned(),
            metadata.permissions().mode(),
            size,
            target,
        ))
    };
    // Most trees differ in a name or a size, so no file is read until all of those agree.
    let mut files = Vec::new();
    let mut others = walk(other);
    for entry in walk(one) {
        let (entry, Some(counterpart)) = (entry?, others.next().transpose()?) else {
            return Ok(false);
        };
        if attributes(&entry)? != attributes(&counterpart)? {
            return Ok(false);
        }
        if entry.file_type().is_file() {
            files.push((
                entry.metadata()?.len(),
                entry.into_path(),
                counterpart.into_path(),
            ));
        }
    }
    if others.next().is_some() {
        return Ok(false);
    }
    files.sort();
    for (_, file, counterpart) in files {
        if !likeness::have_the_same_bytes(&file, &counterpart) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns the compiler flag that tests whether code layout explains a difference. It is `None`
/// unless the build makes native code for the CPU and does not align it already.
pub fn alignment_flag(bundle: &Bundle) -> Option<&'static str> {
    let build = bundle.manifest.sides[SideId::A].build.as_deref()?;
    if bundle.workload.recipe.run.gpu.is_some()
        || ["nvcc", "hipcc", "align-"]
            .iter()
            .any(|word| build.contains(word))
    {
        return None;
    }
    let tree = bundle.path_in_side(SideId::A, TREE);
    let mut entries = WalkDir::new(&tree).into_iter().flatten();
    if !entries.any(|entry| is_native_code(&entry).unwrap_or(false)) {
        return None;
    }
    let folder = tree.join(&bundle.workload.recipe.build.folder);
    let is_built_with = |tool: &str, file: &str| build.contains(tool) || folder.join(file).exists();
    Some(
        if is_built_with("rustc", "Cargo.toml") || build.contains("cargo") {
            "RUSTFLAGS='-C llvm-args=-align-all-functions=6'"
        } else if is_built_with("go build", "go.mod") {
            "-ldflags=-randlayout=N, for several N"
        } else {
            "-falign-functions=64"
        },
    )
}

fn is_native_code(entry: &DirEntry) -> io::Result<bool> {
    if !entry.file_type().is_file() || entry.metadata()?.permissions().mode() & 0o100 == 0 {
        return Ok(false);
    }
    Ok(likeness::is_native_code(entry.path()))
}
