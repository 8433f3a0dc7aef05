//! Forks a Python program's launches from a parent that has already loaded its slow modules. This is
//! bench's end of it. The other end is in `python/fork`, and the `Forking` of a run decides when it
//! is used.
//!
//! A launch's command always starts as usual. The Python in it then either logs its imports, for a
//! new parent to follow, or hands its program over to the parent.

mod connection;
mod forked_launch;
mod import_log;
mod kept_parents;
mod parent;
mod python_sources;
mod shared_bytecode;

pub use forked_launch::{ForkReport, ForkRequest, ForkedLaunch};
pub use import_log::{ImportLog, LoggedPython};
pub use kept_parents::{ParentKey, stop_kept_parents};
pub use parent::{PreloadedParent, StartingParent};

use super::process::ProcessCommand;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

/// The variable from which the import hook learns where to log, and where the parent is.
const VARIABLE: &str = "SIDE_FORKING";

/// The variables that differ from launch to launch or from shell to shell, and mean nothing to a
/// module that is being imported. The probe's are read only when the GPU's driver starts.
const IGNORED_VARIABLES: [&str; 12] = [
    VARIABLE,
    crate::cleanup::OWNER_VARIABLE,
    "PROBE_ADDRESS",
    "PROBE_TRACES",
    "PROBE_HOLD",
    crate::kernel_code::FOLDER_VARIABLE,
    crate::profile::FOLDER_VARIABLE,
    super::probe::CUDA_VARIABLE,
    super::probe::OPENCL_VARIABLE,
    "_",
    "OLDPWD",
    "SHLVL",
];

/// Returns the path by which bench's child processes can open one of its open files.
fn path_for_children(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

/// Lets the Python in `command` use the shared bytecode. It must not be a measured launch.
pub fn share_bytecode_with(command: &mut ProcessCommand) {
    instruct(command, "", "");
}

/// Tells the Python in `command` to ask the parent at `address`. Without one, it uses the shared
/// bytecode, and writes its imports to `log` if that is given.
fn instruct(command: &mut ProcessCommand, log: &str, address: &str) {
    static SCRIPT: LazyLock<Option<File>> = LazyLock::new(|| {
        let mut file = tempfile::tempfile().ok()?;
        file.write_all(python_sources::start_script().as_bytes())
            .ok()?;
        Some(file)
    });
    if let Some(script) = SCRIPT.as_ref().map(path_for_children) {
        let bytecode = match address {
            "" => shared_bytecode::path(),
            _ => String::new(),
        };
        let value = format!("{script} {log} {address} {bytecode}");
        (command.environment).push((VARIABLE.into(), Some(value.into())));
    }
}
