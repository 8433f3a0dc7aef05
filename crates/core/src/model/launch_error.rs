//! Defines the error for a launch that produced no usable values. Its parts are kept apart, so that
//! callers can act on them and only the `words` module joins them into a message. It is saved under
//! the names that its fields and variants have here, so those names must not change.

use crate::exit::Interrupted;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reason why one launch of a measured program produced no usable values.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LaunchError {
    pub kind: LaunchErrorKind,
    /// What went wrong, phrased to complete the sentence "The program …".
    pub cause: String,
    /// The number of the signal that killed the program, unless bench stopped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// Lines of the program's output that show the problem.
    pub quoted: Vec<String>,
    /// Whether `quoted` holds simply the last lines that the program printed.
    pub quotes_last_lines: bool,
    pub advice: Vec<LaunchAdvice>,
    /// The names of the variables that the program did not get, because they look secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld: Vec<String>,
}

/// The ways in which a launch of a measured program can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LaunchErrorKind {
    /// The program could not be started.
    NotStarted,
    /// The program crashed, stalled, or printed nothing that could be read.
    Failed,
    /// The program's output is incorrect, so none of this side's values count.
    WrongOutput,
    /// The program does not support the settings that it was given.
    Unsupported,
    /// The launch was cut short because bench was interrupted. No side is blamed for that, so it is
    /// never saved.
    #[serde(skip)]
    Interrupted,
}

/// A suggestion that is shown with the error of a failed launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LaunchAdvice {
    /// Run `bench try` to see what the recipe reads.
    TryRecipe,
    /// The launch ran only some of the benchmarks, so let it run all of them.
    RunAllRows,
    /// Make the recipe capture a name that tells the quoted rows apart.
    CaptureRowNames,
    /// The program was built on another machine, so give it what it lacks on this one.
    SupplyMissingDependencies,
}

impl LaunchError {
    fn new(kind: LaunchErrorKind, cause: impl Into<String>) -> LaunchError {
        LaunchError {
            kind,
            cause: cause.into(),
            signal: None,
            quoted: Vec::new(),
            quotes_last_lines: false,
            advice: Vec::new(),
            withheld: Vec::new(),
        }
    }

    pub fn not_started(error: anyhow::Error) -> LaunchError {
        LaunchError::new(LaunchErrorKind::NotStarted, format!("{error:#}"))
    }

    pub fn failed(cause: impl Into<String>) -> LaunchError {
        LaunchError::new(LaunchErrorKind::Failed, cause)
    }

    pub fn wrong_output(cause: impl Into<String>) -> LaunchError {
        LaunchError::new(LaunchErrorKind::WrongOutput, cause)
    }

    pub fn unsupported(cause: impl Into<String>) -> LaunchError {
        LaunchError::new(LaunchErrorKind::Unsupported, cause)
    }

    pub fn interrupted() -> LaunchError {
        LaunchError::new(LaunchErrorKind::Interrupted, "interrupted")
    }

    pub fn quoting(mut self, line: &str) -> LaunchError {
        self.quoted.push(line.to_owned());
        self
    }

    pub fn advising(mut self, advice: LaunchAdvice) -> LaunchError {
        self.advice.push(advice);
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
