//! Defines `ProcessEnd`, which says how a program ended. It is needed to evaluate a launch, because
//! an exit can be the normal end of one program and a failure of another.

use bench_core::exit::Interrupted;
use nix::sys::signal::Signal;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// How a supervised program came to an end.
#[derive(Debug, Clone, Copy)]
pub enum ProcessEnd {
    /// The program ended without bench stopping it.
    Exited(ExitStatus),
    /// Bench stopped the program because its `OutputHandler` asked for that.
    Stopped,
    /// Bench stopped the program because bench itself received a signal, such as Ctrl-C.
    Interrupted(Interrupted),
}

/// Describes an exit status for an error message, such as "exited with code 1".
pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        Some(number) => {
            format!(
                "was killed by signal {number} ({})",
                Signal::try_from(number).map_or("unknown", Signal::as_str)
            )
        }
        None => format!("exited with code {}", status.code().unwrap_or_default()),
    }
}
