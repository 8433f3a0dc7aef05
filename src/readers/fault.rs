//! Why a launch gave no figures.

use crate::interrupt::Interrupted;
use crate::text::QUOTE;
use std::fmt;

#[derive(Debug, Clone)]
pub struct Fault {
    pub kind: FaultKind,
    /// Completes "the program …".
    pub message: String,
    /// The program's lines that show it.
    pub quoted: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Failed,
    /// The output is incorrect, so none of this side's figures count.
    Wrong,
    /// The program declined these settings.
    Unsupported,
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
