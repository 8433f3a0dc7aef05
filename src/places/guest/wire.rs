//! What `shell/` and the runner say to each other around a run's log. The host sends a [`Task`] as one line,
//! then the files that the runner wants, one after another.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const FORMAT: u32 = 1;
/// From the shell, with its system.
pub const HELLO: &str = "BENCH_HELLO";
pub const LACKS_THE_RUNNER: &str = ", send the runner";
/// From the runner, with its format.
pub const READY: &str = "BENCH_READY";
/// With a list of places among the entries.
pub const WANTS: &str = "BENCH_WANTS";
pub const ALIVE: &str = "BENCH_ALIVE";
/// On both streams, since they keep no order between them.
pub const DONE: &str = "BENCH_DONE";
/// From the host, in place of a task.
pub const STOP: &str = "stop";

/// Has no `Debug`: it may hold secrets.
#[derive(Serialize, Deserialize)]
pub enum Task {
    Bundle { entries: Vec<Entry>, spec: String },
    Image(Image),
}

#[derive(Serialize, Deserialize)]
pub struct Image {
    pub reference: String,
    pub is_plain_http: bool,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub path: AnyPath,
    pub kind: Kind,
    pub mode: u32,
    pub modified: SystemTime,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Kind {
    Folder,
    File { digest: String, size: u64 },
    Link(AnyPath),
}

/// JSON has only text, and a file's name need not be any.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AnyPath {
    Text(String),
    Bytes(OsString),
}

impl From<PathBuf> for AnyPath {
    fn from(path: PathBuf) -> AnyPath {
        path.into_os_string()
            .into_string()
            .map_or_else(AnyPath::Bytes, AnyPath::Text)
    }
}

impl AnyPath {
    pub fn as_path(&self) -> &Path {
        match self {
            AnyPath::Text(text) => text.as_ref(),
            AnyPath::Bytes(bytes) => bytes.as_ref(),
        }
    }
}
