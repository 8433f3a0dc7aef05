//! The program's exit codes, and the mapping from errors to them. Scripts and CI jobs rely on these
//! codes to tell a slower candidate from a failed run or a usage error.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The command succeeded, and the gate passed if there was one.
pub const SUCCESS: u8 = 0;
/// The command failed, or a side gave no result.
pub const NO_RESULT: u8 = 1;
/// The command line or the recipe is invalid.
pub const REFUSED: u8 = 2;
/// The gate failed: a candidate is slower, or lacks the required gain.
pub const SLOWER: u8 = 3;
/// The gate could not be decided.
pub const UNDECIDED: u8 = 4;

/// An error in the command line or the recipe, which ends bench with the exit code `REFUSED`. Most
/// are found before anything is built or launched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Creates a `Refusal` error from a format string. It ends the program with the exit code
/// `REFUSED`.
#[macro_export]
macro_rules! refusal {
    ($($message:tt)*) => {
        anyhow::Error::new($crate::exit::Refusal(format!($($message)*)))
    };
}

/// Returns early with a `Refusal` error, as `anyhow::bail!` does with other errors.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::refusal!($($message)*))
    };
}

pub fn for_error(error: &anyhow::Error) -> u8 {
    if let Some(signal) = error.downcast_ref::<Interrupted>() {
        signal.exit_code()
    } else if error.is::<Refusal>() {
        REFUSED
    } else {
        NO_RESULT
    }
}

/// Logs the error that ends a command, and returns its exit code.
pub fn log(error: &anyhow::Error) -> u8 {
    let message = format!("{error:#}");
    // The message may quote a secret that the user typed.
    tracing::error!("{}", crate::model::secret::redact_certain_secrets(&message));
    for_error(error)
}

/// The error for an operation that was cancelled by the signal with this number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("interrupted by signal {0}")]
pub struct Interrupted(pub i32);

impl Interrupted {
    pub fn exit_code(self) -> u8 {
        128 + self.0 as u8
    }
}

static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Logs that some output could not be written. The command continues, so that no more is lost, but
/// will exit with a failure.
pub fn report_lost_output(error: &anyhow::Error) {
    HAS_LOST_OUTPUT.store(true, Relaxed);
    log(error);
}

/// Returns `code`, raised to at least `NO_RESULT` if some output could not be written.
pub fn with_lost_output(code: u8) -> u8 {
    if HAS_LOST_OUTPUT.load(Relaxed) {
        worst([code, NO_RESULT])
    } else {
        code
    }
}

/// Returns the most severe of several exit codes.
pub fn worst(codes: impl IntoIterator<Item = u8>) -> u8 {
    let rank = |code: &u8| match *code {
        SUCCESS => 0,
        UNDECIDED => 1,
        SLOWER => 2,
        NO_RESULT => 3,
        _ => 4,
    };
    codes.into_iter().max_by_key(rank).unwrap_or(SUCCESS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn failure_wins_over_slower_over_undecided() {
        assert_eq!(super::worst([0, 4, 3, 1]), 1);
        assert_eq!(super::worst([3, 4, 0]), 3);
        assert_eq!(super::worst([0, 4]), 4);
    }
}
