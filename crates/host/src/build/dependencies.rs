//! Holds what a finished build depends on outside its own side: every file that it read, every
//! folder that it listed, and every path that it looked for. A stored build is used only while all
//! of these are as it found them.

use super::recorded_file::{FileRecorder, RecordedFile, RecordedState};
use bench_runner::watch::{Access, AccessKind, Footprint};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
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
    pub unseen: Option<UnseenDependency>,
}

/// The paths that a build or one of its units has written.
pub struct WrittenPaths<'a>(HashSet<&'a Path>);

impl<'a> WrittenPaths<'a> {
    pub fn among(accesses: impl Iterator<Item = &'a Access>) -> WrittenPaths<'a> {
        let writes = |access: &&Access| match access.kind {
            AccessKind::MakeFolder => access.found.is_none(),
            AccessKind::Remove => access.found.is_some(),
            kind => kind.may_write(),
        };
        WrittenPaths(
            accesses
                .filter(writes)
                .flat_map(|it| [&*it.path, &*it.real])
                .collect(),
        )
    }

    /// Whether `access` is to something that was written. That is the build's own product, or a
    /// tool's lock or bookkeeping, and nothing that the build depends on.
    pub fn covers(&self, access: &Access) -> bool {
        let mut paths = access.path.ancestors().chain(access.real.ancestors());
        paths.any(|path| self.0.contains(path))
    }
}

impl BuildDependencies {
    pub fn unwatched() -> BuildDependencies {
        BuildDependencies {
            files: Vec::new(),
            unseen: Some(UnseenDependency::NotWatched),
        }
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
        let is_a_dependency = |access: &&Access| {
            let lists_own_products =
                access.kind == AccessKind::List && written_folders.contains(&*access.real);
            !written.covers(access) && !lists_own_products
        };
        // A link in the side is gone when this is checked, so what it led to is recorded.
        let mut record = |access: &Access| match access.path.starts_with(entry) {
            true => recorder.record(&Access {
                path: access.real.clone(),
                ..access.clone()
            }),
            false => recorder.record(access),
        };
        let files: IndexSet<_> = outside()
            .filter(is_a_dependency)
            .filter_map(&mut record)
            .collect();
        let unseen = if footprint.is_incomplete {
            Some(UnseenDependency::NotWatched)
        } else {
            footprint
                .has_connected()
                .then_some(UnseenDependency::Server)
        };
        BuildDependencies {
            files: files.into_iter().collect(),
            unseen,
        }
    }

    /// Returns a path at which the build would now find something else.
    pub fn changed_path(&self) -> Option<&Path> {
        self.first_changed(|_| true)
    }

    /// Returns a file that the build read and that has changed. Names come and go in shared folders
    /// all the time, so only this is asked of a build that has just been made.
    pub fn changed_content(&self) -> Option<&Path> {
        self.first_changed(|it| {
            matches!(
                it,
                RecordedState::Content(..) | RecordedState::ChangedMeanwhile
            )
        })
    }

    fn first_changed(&self, is_checked: fn(&RecordedState) -> bool) -> Option<&Path> {
        let mut recorder = FileRecorder::new("/nowhere".as_ref());
        let mut checked = self.files.iter().filter(|file| is_checked(&file.state));
        checked
            .find(|file| !recorder.is_unchanged(file))
            .map(|file| file.path.as_path())
    }

    /// Adds the files of another build.
    pub fn extend(&mut self, other: &BuildDependencies) {
        let all: IndexSet<_> = self
            .files
            .drain(..)
            .chain(other.files.iter().cloned())
            .collect();
        self.files = all.into_iter().collect();
    }
}
