//! What to start, and in which surroundings.

use std::ffi::OsString;
use std::path::PathBuf;

/// Changes to our own environment; `None` removes a variable.
pub type Environment = Vec<(OsString, Option<OsString>)>;

/// Has no `Debug`: its words and variables may hold secrets.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Command {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub environment: Environment,
    pub cpus: Vec<usize>,
    pub terminal: bool,
    /// Standard output does not wake us: it is read just before standard error, and at each tick.
    pub batch_stdout: bool,
}

impl Command {
    /// As the program will have it.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let changed = self
            .environment
            .iter()
            .rev()
            .find(|(changed, _)| changed == name);
        changed.map_or_else(|| std::env::var_os(name), |(_, value)| value.clone())
    }

    /// Gives `program` this command's environment.
    pub fn surround(&self, program: &mut tokio::process::Command) {
        for (name, value) in &self.environment {
            match value {
                Some(value) => program.env(name, value),
                None => program.env_remove(name),
            };
        }
    }
}
