//! Notices a launch that imports the project from outside its side. The hook prevents that, but a
//! Python can be started without it: with `-I`, or with another `PYTHONPATH`.

use super::layout::TREE;
use crate::launch::process::Command;
use crate::text;
use std::path::{Path, PathBuf};

pub use system::Watch;

const LIST_THEM: &str = include_str!("../../python/other_copies.py");

/// The files that such an import would open. `launch` gives the surroundings to look in.
pub async fn files(launch: &Command, side: &Path) -> Vec<PathBuf> {
    let mut tree = walkdir::WalkDir::new(side.join(TREE))
        .max_depth(6)
        .into_iter()
        .flatten();
    if !tree.any(|entry| entry.path().extension().is_some_and(|it| it == "py")) {
        return Vec::new();
    }
    let mut pythons = vec![PathBuf::from("python3")];
    // A program that is named by its path may be of another environment.
    let program = launch.words.first().filter(|word| word.contains('/'));
    pythons.extend(program.map(|it| launch.folder.join(it).with_file_name("python3")));
    let mut files = Vec::new();
    for python in pythons {
        let mut lister = tokio::process::Command::new(python);
        lister.args(["-B", "-c", LIST_THEM]).current_dir(side);
        launch.surround(&mut lister);
        if let Ok(output) = lister.output().await {
            files.extend(text::decode(&output.stdout).lines().map(PathBuf::from));
        }
    }
    files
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
