//! Notices a launch that runs the project's code from outside its side. The hook prevents that, but a
//! Python can be started without it: with `-I`, or with another `PYTHONPATH`.

use super::layout::TREE;
use crate::launch::process::Command;
use crate::text;
use std::path::{Path, PathBuf};

pub use system::Watch;

const LIST_THEM: &str = include_str!("../../python/other_copies.py");

/// The files that such an import would open. `launch` gives the surroundings to look in.
pub async fn files(launch: &Command, side: &Path) -> Vec<PathBuf> {
    let mut tree = walkdir::WalkDir::new(side.join(TREE)).into_iter().flatten();
    let is_python = |path: &Path| {
        path.extension().is_some_and(|it| it == "py") || path.ends_with("pyproject.toml")
    };
    if !tree.any(|entry| is_python(entry.path())) {
        return Vec::new();
    }
    let mut lister = tokio::process::Command::new("python3");
    lister
        .args(["-B", "-c", LIST_THEM])
        .arg(&launch.folder)
        .args(&launch.words)
        .current_dir(side);
    launch.surround(&mut lister);
    // Without a Python, nothing is imported.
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

    pub struct Watch<'a> {
        events: Inotify,
        files: HashMap<WatchDescriptor, &'a Path>,
    }

    impl<'a> Watch<'a> {
        pub fn over(files: &'a [PathBuf]) -> Option<Watch<'a>> {
            files.first()?;
            let events = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            let watch = |file: &'a PathBuf| {
                let id = events.add_watch(file, AddWatchFlags::IN_OPEN).ok()?;
                Some((id, file.as_path()))
            };
            let files = files.iter().filter_map(watch).collect();
            Some(Watch { events, files })
        }

        /// One that was opened meanwhile, by whatever program.
        pub fn opened(self) -> Option<&'a Path> {
            let events = self.events.read_events().ok()?;
            let mut opens = events
                .iter()
                .filter(|event| event.mask.contains(AddWatchFlags::IN_OPEN));
            opens.find_map(|event| self.files.get(&event.wd).copied())
        }
    }
}

/// macOS tells no one that a file was read.
#[cfg(not(target_os = "linux"))]
mod system {
    use std::path::{Path, PathBuf};

    pub struct Watch<'a>(&'a [PathBuf]);

    impl<'a> Watch<'a> {
        pub fn over(files: &'a [PathBuf]) -> Option<Watch<'a>> {
            Some(Watch(files))
        }

        pub fn opened(self) -> Option<&'a Path> {
            let Watch(_files) = self;
            None
        }
    }
}
