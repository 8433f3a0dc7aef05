//! Sets up the environment in which a side is built and run. Each side gets its own home, temporary
//! folder and caches, so that none can run what another compiled. Paths into the user's checkout
//! are redirected to the side's own tree.

use super::checkout::CheckoutPathMapper;
use super::layout::{OWN_PROGRAMS, PACKAGES, TREE};
use super::python::{self, SidePhase};
use crate::launch::process::{EnvironmentChanges, ProcessCommand};
use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::model::BundleManifest;
use std::ffi::OsString;
use std::io::ErrorKind::ReadOnlyFilesystem;
use std::path::{Path, PathBuf};

/// The variables that are pointed at folders inside each side's folder, with those folders'
/// relative paths.
const PER_SIDE_FOLDERS: [(&str, &str); 7] = [
    ("HOME", "home"),
    ("CARGO_INSTALL_ROOT", "home/.local"),
    ("TMPDIR", "tmp"),
    ("XDG_CACHE_HOME", "home/.cache"),
    ("XDG_CONFIG_HOME", "home/.config"),
    ("XDG_DATA_HOME", "home/.local/share"),
    ("XDG_STATE_HOME", "home/.local/state"),
];
/// The same for the folders in which GPUs' drivers keep compiled kernels.
pub const DRIVER_CACHES: [(&str, &str); 5] = [
    ("CUDA_CACHE_PATH", "home/.cache/cuda"),
    ("__GL_SHADER_DISK_CACHE_PATH", "home/.cache/nvidia"),
    ("POCL_CACHE_DIR", "home/.cache/pocl"),
    ("MESA_SHADER_CACHE_DIR", "home/.cache/mesa"),
    ("AMD_COMGR_CACHE_DIR", "home/.cache/comgr"),
];
/// The variables that are removed from a side's environment. Most would make all sides write to
/// the same place.
const REMOVED_VARIABLES: [&str; 24] = [
    "PIP_TARGET",
    "PIP_PREFIX",
    "PIP_ROOT",
    "PIP_PYTHON",
    "UV_PROJECT_ENVIRONMENT",
    "UV_SYSTEM_PYTHON",
    "PYTHONPYCACHEPREFIX",
    "TRITON_CACHE_DIR",
    "TRITON_HOME",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "GITHUB_STEP_SUMMARY",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "OLDPWD",
    "LC_ALL",
];

pub fn cargo_home() -> PathBuf {
    folders::env_path("CARGO_HOME").unwrap_or_else(|| folders::home().join(".cargo"))
}

pub fn rustup_home() -> PathBuf {
    folders::env_path("RUSTUP_HOME").unwrap_or_else(|| folders::home().join(".rustup"))
}

pub fn python_user_base() -> PathBuf {
    folders::env_path("PYTHONUSERBASE").unwrap_or_else(|| folders::home().join(".local"))
}

/// Whether a side's environment is the same whatever value the user gives the variable `name`.
pub fn ignores(name: &str) -> bool {
    let is_replaced = PER_SIDE_FOLDERS
        .iter()
        .chain(&DRIVER_CACHES)
        .any(|(it, _)| *it == name)
        || REMOVED_VARIABLES.contains(&name);
    // These two are replaced, but the values of others are derived from them.
    name.starts_with("BENCH_") || (is_replaced && !["HOME", "LC_ALL"].contains(&name))
}

/// Returns the changes to bench's own environment for building and running the side in `folder`. It
/// also creates the side's home and cache folders.
pub fn for_side(folder: &Path) -> Result<EnvironmentChanges> {
    let bench_variables = std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| name.as_encoded_bytes().starts_with(b"BENCH_"));
    let mut changes: Vec<_> = bench_variables
        .chain(REMOVED_VARIABLES.map(OsString::from))
        .map(|name| (name, None))
        .collect();
    let mut set = |name: &str, value: OsString| changes.push((name.into(), Some(value)));
    for (name, path) in PER_SIDE_FOLDERS.into_iter().chain(DRIVER_CACHES) {
        let path = folder.join(path);
        match std::fs::create_dir_all(&path) {
            // In a read-only container, every side goes without caches.
            Err(error) if error.kind() == ReadOnlyFilesystem => {}
            made => made.with_context(|| {
                format!("cannot make {}; a bundle must be writable", path.display())
            })?,
        }
        set(name, path.into());
    }
    // These are set explicitly, so that the toolchains are still found once `HOME` has changed.
    set("CARGO_HOME", cargo_home().into());
    set("RUSTUP_HOME", rustup_home().into());
    set("PYTHONUSERBASE", python_user_base().into());
    // A `target-dir` in the user's Cargo configuration would make all sides build in one folder.
    if std::fs::read_to_string(cargo_home().join("config.toml"))
        .is_ok_and(|config| config.contains("target-dir"))
    {
        set("CARGO_TARGET_DIR", "target".into());
    }
    // A build that asks git for its version must not find a repository above the bundle.
    set("GIT_CEILING_DIRECTORIES", folder.into());
    // Without this, `git status` in the user's checkout would write its index.
    set("GIT_OPTIONAL_LOCKS", "0".into());
    // Numbers must be printed the same way in every locale, while text keeps the user's encoding.
    set("LC_NUMERIC", "C".into());
    if let Some(locale) = folders::env_var("LC_ALL") {
        set("LC_CTYPE", locale.into());
    }
    Ok(changes)
}

/// Makes `command` use the side's own code instead of the user's checkout or an installed copy. It
/// rewrites paths in the arguments and variables, and puts the side's venv and Python hook first on
/// the search paths.
pub fn redirect_to_side(
    command: &mut ProcessCommand,
    side: &Path,
    manifest: &BundleManifest,
    phase: SidePhase,
) -> Result<()> {
    python::write_hook(side)?;
    let checkout =
        CheckoutPathMapper::new(&manifest.repository, side).filter(|_| !manifest.runs_in_place);
    if let Some(checkout) = &checkout {
        for argument in &mut command.argv {
            *argument = checkout.redirect(argument);
        }
        for value in command
            .environment
            .iter_mut()
            .filter_map(|(_, value)| value.as_mut())
        {
            if let Some(text) = value.to_str() {
                *value = checkout.redirect(text).into();
            }
        }
    }
    let venv = Some(side.join(python::VENV)).filter(|venv| venv.is_dir());
    let packages = Some(side.join(PACKAGES)).filter(|it| it.is_dir());
    let in_venv = packages.iter().chain(&venv).map(|it| it.join("bin"));
    let first_entries = [
        (
            "PATH",
            Vec::from_iter(in_venv.chain([side.join(OWN_PROGRAMS)])),
        ),
        ("PYTHONPATH", vec![side.join(python::HOOK_FOLDER)]),
        ("LD_LIBRARY_PATH", Vec::new()),
    ];
    for (name, first) in first_entries {
        let current = command.variable(name);
        let entries = current
            .iter()
            .filter(|list| !list.is_empty())
            .flat_map(std::env::split_paths);
        let entries = entries.map(|entry| {
            checkout
                .as_ref()
                .and_then(|it| it.counterpart(&entry))
                .unwrap_or(entry)
        });
        let mut entries: Vec<PathBuf> = first.into_iter().chain(entries).collect();
        if name == "PATH"
            && matches!(phase, SidePhase::Run)
            && (python::is_a_project(&side.join(TREE))
                || (command.argv.iter()).any(|it| python::sets_the_search_path(it)))
        {
            entries = [python::write_shims(side, &entries, &command.argv)?, entries].concat();
        }
        if !entries.is_empty() {
            let list = std::env::join_paths(entries)
                .context("move the bundle to a path without a colon")?;
            command.environment.push((name.into(), Some(list)));
        }
    }
    let changes = &mut command.environment;
    if let Some(venv) = venv {
        changes.push(("VIRTUAL_ENV".into(), Some(venv.into())));
    }
    changes.push(("SIDE_PHASE".into(), Some(phase.to_string().into())));
    changes.push((
        "SIDE_CHECKOUT".into(),
        checkout.map(|it| it.user_checkout.into()),
    ));
    Ok(())
}
