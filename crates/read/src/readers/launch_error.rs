//! Defines the error for a launch that produced no usable values. The error has a kind because
//! callers treat a crash, a wrong result and unsupported settings differently.

use bench_core::exit::Interrupted;
use bench_core::text::QUOTE_PREFIX;
use std::fmt;

/// The reason why one launch of a measured program produced no usable values.
#[derive(Debug, Clone)]
pub struct LaunchError {
    pub kind: LaunchErrorKind,
    /// What went wrong, phrased to complete the sentence "The program …".
    pub message: String,
    /// Lines of the program's output that show the problem.
    pub quoted: Vec<String>,
}

/// The ways in which a launch of a measured program can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LaunchErrorKind {
    /// The program crashed, stalled, or printed nothing that could be read.
    Failed,
    /// The program's output is incorrect, so none of this side's values count.
    WrongOutput,
    /// The program does not support the settings that it was given.
    Unsupported,
    /// The launch was cut short because bench was interrupted.
    Interrupted,
}

impl LaunchError {
    fn new(kind: LaunchErrorKind, message: impl Into<String>) -> LaunchError {
        LaunchError {
            kind,
            message: message.into(),
            quoted: Vec::new(),
        }
    }

    pub fn failed(message: impl Into<String>) -> LaunchError {
        LaunchError::new(LaunchErrorKind::Failed, message)
    }

    pub fn wrong_output(message: impl Into<String>) -> LaunchError {
        LaunchError::new(LaunchErrorKind::WrongOutput, message)
    }

    pub fn unsupported(message: impl Into<String>) -> LaunchError {
        LaunchError::new(LaunchErrorKind::Unsupported, message)
    }

    pub fn interrupted() -> LaunchError {
        LaunchError::new(LaunchErrorKind::Interrupted, "interrupted")
    }

    pub fn quoting(mut self, line: &str) -> LaunchError {
        self.quoted.push(line.to_owned());
        self
    }
}

impl From<anyhow::Error> for LaunchError {
    fn from(error: anyhow::Error) -> LaunchError {
        if error.is::<Interrupted>() {
            return LaunchError::interrupted();
        }
        LaunchError::failed(format!("{error:#}"))
    }
}

impl fmt::Display for LaunchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.quoted
            .iter()
            .try_for_each(|line| write!(f, "\n{QUOTE_PREFIX}{line}"))
    }
}
