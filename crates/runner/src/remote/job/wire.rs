//! Defines the messages that the host and the runner exchange over a remote shell, alongside the
//! run's log. The host sends a `RunnerTask` as one line of JSON, and then the contents of each file
//! that the runner asks for. The remote end's messages are lines that start with `BENCH_`.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The version of these messages. The host and the runner must have the same one.
pub const FORMAT: u32 = 2;
/// The bootstrap script prints this first, followed by the output of `uname -sm`.
pub const HELLO: &str = "BENCH_HELLO";
/// Ends the `HELLO` line if the remote machine has not cached the runner's binary.
pub const LACKS_THE_RUNNER: &str = ", send the runner";
/// The runner prints this when it starts, followed by its `FORMAT`.
pub const READY: &str = "BENCH_READY";
/// The runner prints this to request files, followed by a JSON list of indices into the task's
/// entries.
pub const WANTS: &str = "BENCH_WANTS";
/// The runner prints this regularly as a heartbeat.
pub const ALIVE: &str = "BENCH_ALIVE";
/// The runner prints this when a task is finished. It goes to both stdout and stderr, because the
/// two streams are not ordered with respect to each other.
pub const DONE: &str = "BENCH_DONE";
/// The runner prints this when it ends the job because the job's time limit has passed.
pub const TIMED_OUT: &str = "BENCH_TIMED_OUT";
/// The host sends this line instead of a task, to make the runner stop.
pub const STOP: &str = "stop";

/// One run that the host asks a remote runner to perform. It does not implement `Debug`, because it
/// may contain secrets.
#[derive(Serialize, Deserialize)]
pub enum RunnerTask {
    /// Measure the uploaded bundle that consists of `entries`. `spec` is the encoded `RunSpec`.
    Bundle {
        entries: Vec<UploadEntry>,
        spec: String,
    },
    /// Run a published image with Apptainer.
    Image(ApptainerTask),
}

/// A container image for a remote runner to run, with the arguments for the runner inside it.
#[derive(Serialize, Deserialize)]
pub struct ApptainerTask {
    pub reference: String,
    /// The image's registry is reached over HTTP rather than HTTPS.
    pub is_plain_http: bool,
    pub arguments: Vec<String>,
}

/// The description of one folder, file or symbolic link in an uploaded bundle.
#[derive(Clone, Serialize, Deserialize)]
pub struct UploadEntry {
    /// The path relative to the bundle's root.
    pub path: WirePath,
    pub kind: UploadEntryKind,
    pub mode: u32,
    pub modified: SystemTime,
}

/// The file type of an entry in an uploaded bundle, with a file's digest or a link's target.
#[derive(Clone, Serialize, Deserialize)]
pub enum UploadEntryKind {
    Folder,
    File { digest: String, size: u64 },
    Link(WirePath),
}

/// A path that can be sent as JSON even if it is not valid UTF-8.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum WirePath {
    Text(String),
    Bytes(OsString),
}

impl From<PathBuf> for WirePath {
    fn from(path: PathBuf) -> WirePath {
        path.into_os_string()
            .into_string()
            .map_or_else(WirePath::Bytes, WirePath::Text)
    }
}

impl WirePath {
    pub fn as_path(&self) -> &Path {
        match self {
            WirePath::Text(text) => text.as_ref(),
            WirePath::Bytes(bytes) => bytes.as_ref(),
        }
    }
}
