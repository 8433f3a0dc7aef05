//! Holds what a finished build depends on outside its own side: every file that it read, every
//! folder that it listed, and every path that it looked for. A stored build is used only while all
//! of these are as it found them.

use super::recorded_file::{FileRecorder, RecordedFile, RecordedState};
use super::surroundings;
use bench_runner::isolation::bookkeeping::is_cargos;
use bench_runner::isolation::is_for_everyone;
use bench_runner::watch::{Access, AccessKind, FileStamp, Footprint};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::collections::HashSet;
use std::path::Path;

/// Why the files that a build was seen to read do not cover all that it depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum UnseenDependency {
    #[strum(to_string = "its build could not be watched")]
    NotWatched,
    #[strum(to_string = "its build talked to a server, which may now answer otherwise")]
    Server,
}

/// What one build, or several, took from this machine.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct BuildDependencies {
    pub files: Vec<RecordedFile>,
    /// What the build wrote outside its side and then used, such as a dependency that it unpacked.
    /// Another build may write these again, so they are not held against one that was just made.
    own_files: Vec<RecordedFile>,
    /// The variables of the session that the build's files name, each with a digest of its value.
    pub session_variables: BTreeSet<(String, String)>,
    pub unseen: Option<UnseenDependency>,
}

/// The paths that a build or one of its units has written.
pub struct WrittenPaths<'a>(HashSet<&'a Path>);

impl<'a> WrittenPaths<'a> {
    pub fn among(accesses: impl Iterator<Item = &'a Access>) -> WrittenPaths<'a> {
        let writes = |access: &&Access| match access.kind {
            AccessKind::MakeFolder => access.found.is_none(),
            AccessKind::Remove => access.found.is_some(),
            AccessKind::Update | AccessKind::Append => access.has_changed_the_file(),
            kind => kind.may_write(),
        };
        WrittenPaths(
            accesses
                .filter(writes)
                .flat_map(|it| [&*it.path, &*it.real])
                .collect(),
        )
    }

    /// Whether `access` is to something that was written.
    pub fn covers(&self, access: &Access) -> bool {
        let mut paths = access.path.ancestors().chain(access.real.ancestors());
        paths.any(|path| self.0.contains(path))
    }
}

impl BuildDependencies {
    pub fn unwatched() -> BuildDependencies {
        BuildDependencies {
            unseen: Some(UnseenDependency::NotWatched),
            ..BuildDependencies::default()
        }
    }

    /// Whether the build ran the program by which `nvcc -arch=native` learns the GPU's model.
    pub fn compiles_for_this_gpu(&self) -> bool {
        let mut paths = self.files.iter().map(|file| &file.path);
        paths.any(|path| path.ends_with("__nvcc_device_query"))
    }

    /// Records what the build in the store entry `entry` used outside that.
    pub fn of(
        footprint: &Footprint,
        entry: &Path,
        recorder: &mut FileRecorder,
    ) -> BuildDependencies {
        let is_outside = |access: &&Access| !access.real.starts_with(entry);
        let outside = || footprint.accesses.iter().filter(is_outside);
        let written = WrittenPaths::among(outside());
        let written_folders =
            HashSet::<&Path>::from_iter(written.0.iter().filter_map(|it| it.parent()));
        let is_updated =
            |access: &&Access| matches!(access.kind, AccessKind::Update | AccessKind::Append);
        let mut bookkeeping = WrittenPaths::among(outside().filter(is_updated));
        // A lock is opened as if to be written, and is empty.
        let is_a_lock = |access: &&Access| access.found.is_some_and(|it| it.size == 0);
        let locks = outside().filter(is_updated).filter(is_a_lock);
        bookkeeping.0.extend(locks.map(|it| &*it.real));
        let (mut files, mut own_files) = (IndexSet::new(), IndexSet::new());
        let touched = HashSet::<&Path>::from_iter(outside().filter(is_updated).map(|it| &*it.real));
        for access in outside().filter(|it| !bookkeeping.covers(it) && !is_cargos(&it.path)) {
            let lists_own_files =
                access.kind == AccessKind::List && written_folders.contains(&*access.real);
            let is_written = written.covers(access) || lists_own_files;
            if lists_own_files && is_for_everyone(&access.real) {
                continue;
            }
            // A link in the side is gone when this is checked, so what it led to is recorded.
            let path = if access.path.starts_with(entry) {
                &access.real
            } else {
                &access.path
            };
            let mut access = access.clone();
            access.path.clone_from(path);
            if touched.contains(&*access.real) {
                access.found = FileStamp::of(path);
            }
            match recorder.record(&access) {
                Some(file) if is_written => {
                    own_files.extend(recorder.is_unchanged(&file).then_some(file))
                }
                file => files.extend(file),
            }
        }
        let unseen = if footprint.is_incomplete {
            Some(UnseenDependency::NotWatched)
        } else {
            footprint
                .has_connected()
                .then_some(UnseenDependency::Server)
        };
        BuildDependencies {
            files: files.into_iter().collect(),
            own_files: own_files.into_iter().collect(),
            unseen,
            ..BuildDependencies::default()
        }
    }

    /// Names a variable or a path at which the build would now find something else.
    pub fn first_change(&self) -> Option<String> {
        let mut variables = self.session_variables.iter();
        let changed =
            variables.find(|(name, digest)| surroundings::digest_of_variable(name) != *digest);
        changed
            .map(|(name, _)| name.clone())
            .or_else(|| first_changed(self.files.iter().chain(&self.own_files)).map(name_of))
    }

    /// Returns a file that the build read and that has changed. Names come and go in shared folders
    /// all the time, so only this is asked of a build that has just been made.
    pub fn changed_content(&self) -> Option<&Path> {
        let was_read = |file: &&RecordedFile| {
            matches!(
                file.state,
                RecordedState::Content(..) | RecordedState::ChangedMeanwhile
            )
        };
        first_changed(self.files.iter().filter(was_read))
    }

    /// Drops the paths that `is_exempt` selects.
    pub fn leave_out(&mut self, is_exempt: impl Fn(&Path) -> bool) {
        for files in [&mut self.files, &mut self.own_files] {
            files.retain(|file| !is_exempt(&file.path));
        }
    }

    /// Adds the files that another build read.
    pub fn extend(&mut self, other: &BuildDependencies) {
        let all: IndexSet<_> = self
            .files
            .drain(..)
            .chain(other.files.iter().cloned())
            .collect();
        self.files = all.into_iter().collect();
        self.session_variables
            .extend(other.session_variables.iter().cloned());
    }
}

fn first_changed<'a>(mut files: impl Iterator<Item = &'a RecordedFile>) -> Option<&'a Path> {
    // These paths are all absolute, so no store entry is needed.
    let mut recorder = FileRecorder::new("/nowhere".as_ref());
    files
        .find(|file| !recorder.is_unchanged(file))
        .map(|file| &*file.path)
}

/// Returns `path` as a message names it.
pub fn name_of(path: &Path) -> String {
    bench_core::text::sanitise_line(&path.to_string_lossy())
}
