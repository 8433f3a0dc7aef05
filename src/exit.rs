//! Exit codes, and the errors that choose them.

use crate::interrupt::Interrupted;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub const RESULT: u8 = 0;
pub const NO_RESULT: u8 = 1;
pub const REFUSED: u8 = 2;
pub const SLOWER: u8 = 3;
pub const UNDECIDED: u8 = 4;

/// Bad usage or a bad recipe, found before anything was built or launched.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// An error that ends the program with [`REFUSED`].
#[macro_export]
macro_rules! refusal {
    ($($message:tt)*) => {
        anyhow::Error::new($crate::exit::Refusal(format!($($message)*)))
    };
}

/// Returns a [`refusal!`].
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

/// Logs an error that ends a command, and returns its code.
pub fn log(error: &anyhow::Error) -> u8 {
    let message = format!("{error:#}");
    // It may quote what the user typed.
    tracing::error!("{}", crate::model::secret::redact_sure(&message));
    for_error(error)
}

static HAS_LOST_OUTPUT: AtomicBool = AtomicBool::new(false);

/// For output that could not be written. The command goes on, so as to lose no more, and then fails.
pub fn note_loss(error: &anyhow::Error) {
    HAS_LOST_OUTPUT.store(true, Relaxed);
    log(error);
}

pub fn with_losses(code: u8) -> u8 {
    worst([
        code,
        if HAS_LOST_OUTPUT.load(Relaxed) {
            NO_RESULT
        } else {
            RESULT
        },
    ])
}

/// The code that stands for several results.
pub fn worst(codes: impl IntoIterator<Item = u8>) -> u8 {
    let rank = |code: &u8| match *code {
        RESULT => 0,
        UNDECIDED => 1,
        SLOWER => 2,
        NO_RESULT => 3,
        _ => 4,
    };
    codes.into_iter().max_by_key(rank).unwrap_or(RESULT)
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
