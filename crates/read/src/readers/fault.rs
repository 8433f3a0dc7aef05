//! Defines the error for a launch that produced no usable values. The error has a kind because
//! callers treat a crash, a wrong result and unsupported settings differently.

use bench_core::exit::Interrupted;
use bench_core::text::QUOTE;
use std::fmt;

/// The reason why one launch of a measured program produced no usable values.
#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FaultKind,
    /// What went wrong, phrased to complete the sentence "The program …".
    pub message: String,
    /// Lines of the program's output that show the problem.
    pub quoted: Vec<String>,
}

/// The ways in which a launch of a measured program can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The program crashed, stalled, or printed nothing that could be read.
    Failed,
    /// The program's output is incorrect, so none of this side's values count.
    Wrong,
    /// The program does not support the settings that it was given.
    Unsupported,
    /// The launch was cut short because bench was interrupted.
    Interrupted,
}

impl Fault {
    fn new(kind: FaultKind, message: impl Into<String>) -> Fault {
        Fault {
            kind,
            message: message.into(),
            quoted: Vec::new(),
        }
    }

    pub fn failed(message: impl Into<String>) -> Fault {
        Fault::new(FaultKind::Failed, message)
    }

    pub fn wrong(message: impl Into<String>) -> Fault {
        Fault::new(FaultKind::Wrong, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Fault {
        Fault::new(FaultKind::Unsupported, message)
    }

    pub fn interrupted() -> Fault {
        Fault::new(FaultKind::Interrupted, "interrupted")
    }

    pub fn quoting(mut self, line: &str) -> Fault {
        self.quoted.push(line.to_owned());
        self
    }
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Fault {
        if error.is::<Interrupted>() {
            return Fault::interrupted();
        }
        Fault::failed(format!("{error:#}"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.quoted
            .iter()
            .try_for_each(|line| write!(f, "\n{QUOTE}{line}"))
    }
}
