//! Detects a launch that runs the project's Python code from outside its own side, such as an
//! installed copy. Bench's `sitecustomize` hook normally prevents that, but Python can be started
//! without the hook: with `-I`, or with another `PYTHONPATH`.

use super::layout::TREE;
use crate::launch::process::ProcessCommand;
use bench_core::text;
use std::path::{Path, PathBuf};

pub use system::FileOpenWatch;

const LIST_SCRIPT: &str = include_str!("../../python/other_copies.py");

/// Returns the files that `command` would open if it imported a copy of the project from outside
/// the folder `side`. They are looked for in that command's environment.
pub async fn files(command: &ProcessCommand, side: &Path) -> Vec<PathBuf> {
    let mut tree = walkdir::WalkDir::new(side.join(TREE)).into_iter().flatten();
    let is_python = |path: &Path| {
        path.extension().is_some_and(|it| it == "py") || path.ends_with("pyproject.toml")
    };
    if !tree.any(|entry| is_python(entry.path())) {
        return Vec::new();
    }
    let mut lister = tokio::process::Command::new("python3");
    lister
        .args(["-B", "-c", LIST_SCRIPT])
        .arg(&command.folder)
        .args(&command.argv)
        .current_dir(side);
    command.apply_environment(&mut lister);
    // If there is no Python to run, nothing can be imported either.
    let listed = lister
        .output()
        .await
        .map(|output| output.stdout)
        .unwrap_or_default();
    text::decode(&listed).lines().map(PathBuf::from).collect()
}

#[cfg(target_os = "linux")]
mod system {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
    use std::collections::HashMap;
    use std::path::{Path, PathBuf};

    /// Watches a set of files through inotify, to tell whether any of them is opened.
    pub struct FileOpenWatch<'a> {
        events: Inotify,
        files: HashMap<WatchDescriptor, &'a Path>,
    }

    impl<'a> FileOpenWatch<'a> {
        /// Starts watching `files`. Returns `None` if there are none, or if inotify is not
        /// available.
        pub fn start(files: &'a [PathBuf]) -> Option<FileOpenWatch<'a>> {
            if files.is_empty() {
                return None;
            }
            let events = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            let watch = |file: &'a PathBuf| {
                let id = events.add_watch(file, AddWatchFlags::IN_OPEN).ok()?;
                Some((id, file.as_path()))
            };
            let files = files.iter().filter_map(watch).collect();
            Some(FileOpenWatch { events, files })
        }

        /// Returns a watched file that has been opened since the watch began, by any process.
        pub fn opened_file(self) -> Option<&'a Path> {
            let events = self.events.read_events().ok()?;
            let mut opens = events
                .iter()
                .filter(|event| event.mask.contains(AddWatchFlags::IN_OPEN));
            opens.find_map(|event| self.files.get(&event.wd).copied())
        }
    }
}

/// The stand-in for systems without inotify, such as macOS, which do not report that a file was
/// opened.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::path::{Path, PathBuf};

    /// A stand-in for the Linux watch on files being opened. It never reports one.
    pub struct FileOpenWatch<'a>(&'a [PathBuf]);

    impl<'a> FileOpenWatch<'a> {
        pub fn start(files: &'a [PathBuf]) -> Option<FileOpenWatch<'a>> {
            Some(FileOpenWatch(files))
        }

        pub fn opened_file(self) -> Option<&'a Path> {
            let FileOpenWatch(_files) = self;
            None
        }
    }
}
