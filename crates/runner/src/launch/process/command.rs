//! Describes a process to start: its arguments, working folder, environment and CPUs. It is plain
//! data that can be compared and hashed, so that bench can recognise a command that it has already
//! started or verified.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

/// Changes to bench's own environment, applied in order for a child process. A value of `None`
/// removes the variable.
pub type EnvironmentChanges = Vec<(OsString, Option<OsString>)>;

/// Everything that is needed to start a process. It has no `Debug`, because its arguments and
/// variables may hold secrets.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ProcessCommand {
    pub argv: Vec<String>,
    pub folder: PathBuf,
    pub environment: EnvironmentChanges,
    /// The CPUs to pin the process to. If this is empty, it is not pinned.
    pub cpus: Vec<usize>,
    /// Whether the process gets a pseudo-terminal instead of pipes.
    pub terminal: bool,
    /// Whether lines that the program overwrites are left out of its output.
    pub skips_redrawn_lines: bool,
    /// Whether standard output is read in batches. It then does not wake bench, and is read only
    /// just before standard error and at each timer tick.
    pub reads_stdout_in_batches: bool,
}

impl ProcessCommand {
    /// Returns the value that the environment variable `name` will have in the started process.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let changed = self
            .environment
            .iter()
            .rev()
            .find(|(changed, _)| changed == name);
        changed.map_or_else(|| std::env::var_os(name), |(_, value)| value.clone())
    }

    /// Returns the whole environment of the started process.
    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        let mut variables = BTreeMap::from_iter(std::env::vars_os());
        for (name, value) in &self.environment {
            match value {
                Some(value) => variables.insert(name.clone(), value.clone()),
                None => variables.remove(name),
            };
        }
        variables
    }

    /// Applies this command's environment changes to `builder`.
    pub fn apply_environment(&self, builder: &mut tokio::process::Command) {
        for (name, value) in &self.environment {
            match value {
                Some(value) => builder.env(name, value),
                None => builder.env_remove(name),
            };
        }
    }
}
