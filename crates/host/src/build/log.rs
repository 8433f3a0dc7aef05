//! Keeps the output of a build in a file, and its last lines for a failure to quote. A terminal shows
//! only the latest line, and a log gets every line only with `--verbose`.

use bench_core::folders;
use bench_core::text::{self, LastLines};
use bench_runner::console::{self, TerminalStatusLine};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

const MAX_FILE_BYTES: usize = 64 << 20;
const QUOTED_LINES: usize = 20;
/// Outside a terminal, bench says this often that a build is still running.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(30);

/// The output of one build, as it is shown and saved.
pub struct BuildLog {
    path: PathBuf,
    /// This is `None` if the file cannot be written, which must not fail the build.
    file: Option<File>,
    bytes: usize,
    live: TerminalStatusLine,
    last_logged: Instant,
}

/// Returns the folder that holds the log of each side's latest build.
pub fn logs_folder() -> PathBuf {
    folders::cache().join("logs")
}

/// Returns an empty buffer for the last lines of a build, or of one step of it.
pub fn last_lines() -> LastLines {
    LastLines::keeping(QUOTED_LINES)
}

impl BuildLog {
    /// Starts the log called `name`, in place of the last one of that name.
    pub fn new(name: &str) -> BuildLog {
        let path = logs_folder().join(format!("{name}.log"));
        let file = folders::replace_file(&path, b"").ok();
        BuildLog {
            file: file.and_then(|()| File::options().append(true).open(&path).ok()),
            path,
            bytes: 0,
            live: TerminalStatusLine::default(),
            last_logged: Instant::now(),
        }
    }

    /// Shows and saves a line, and adds it to `tail`.
    pub fn push(&mut self, line: &str, tail: &mut LastLines) {
        let line = text::sanitise_line(line);
        if console::is_verbose() {
            console::relay(&format!("  {line}"));
        } else if console::can_show_status_lines() {
            self.live.set(&line);
        } else if self.last_logged.elapsed() >= PROGRESS_INTERVAL {
            tracing::info!("still building; the output is in {}", self.path.display());
            self.last_logged = Instant::now();
        }
        self.bytes += line.len() + 1;
        if let Some(file) = self.file.as_mut().filter(|_| self.bytes <= MAX_FILE_BYTES) {
            let _ = file.write_all(format!("{line}\n").as_bytes());
        }
        tail.push(&line);
    }

    /// Tells the user of a failed build where to find all its output, unless they have seen it.
    pub fn point_to_file(&self) {
        if self.file.is_some() && !console::is_verbose() {
            tracing::info!("the build's whole output is in {}", self.path.display());
        }
    }
}
