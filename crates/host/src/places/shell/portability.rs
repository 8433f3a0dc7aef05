//! Recognises launches that failed because the bundle was built on a different machine from the one
//! that ran it. The runner cannot know where its bundle came from, so the host adds the advice.

use bench_core::model::{FailureReason, LaunchAdvice, LaunchError, LaunchErrorKind, SideFailure};
use bench_core::regex;

/// Adds advice to each failure that suggests a program built for a different machine.
pub fn add_advice(failures: &mut [SideFailure]) {
    for failure in failures {
        if let FailureReason::Launch(launch) = &mut failure.reason
            && suggests_another_machine(&launch.error)
        {
            launch
                .error
                .advice
                .push(LaunchAdvice::SupplyMissingDependencies);
        }
    }
}

/// Whether the program could not be started, used an instruction that the CPU lacks, or printed a
/// loader's or an interpreter's complaint about something missing.
fn suggests_another_machine(error: &LaunchError) -> bool {
    let signs = regex!(
        "error while loading shared|Exec format|SIGILL|Illegal instruction|No module named|No such file|not found"
    );
    error.kind == LaunchErrorKind::NotStarted
        || error.signal == Some(nix::libc::SIGILL)
        || error.quoted.iter().any(|line| signs.is_match(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_signal_and_output_are_examined_but_not_the_error_message() {
        let killed_by = |signal| LaunchError {
            signal: Some(signal),
            ..LaunchError::failed("was killed")
        };
        let printing = |line| LaunchError::failed("exited with code 1").quoting(line);
        for (error, expected) in [
            (
                LaunchError::not_started(anyhow::anyhow!("cannot start")),
                true,
            ),
            (killed_by(nix::libc::SIGILL), true),
            (killed_by(nix::libc::SIGSEGV), false),
            (printing("libc.so.6: version `GLIBC_2.38' not found"), true),
            (printing("wrong checksum"), false),
            (
                LaunchError::failed("printed no reading for `keys not found`"),
                false,
            ),
        ] {
            assert_eq!(suggests_another_machine(&error), expected, "{error:?}");
        }
    }
}
