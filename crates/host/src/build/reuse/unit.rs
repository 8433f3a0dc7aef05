//! Records what one unit of a build, such as one run of a compiler, read and wrote. Object files and
//! Cargo's crates are both reused on the strength of this record.

use super::build_path::BuildPath;
use crate::build::dependencies::WrittenPaths;
use crate::build::recorded_file::{FileRecorder, RecordedFile, RecordedState};
use bench_runner::bundle::build_site::SIDE_FOLDER;
use bench_runner::cleanup::OWNER_VARIABLE;
use bench_runner::watch::{Access, AccessKind, FileStamp, Footprint};
use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

/// The variables that differ from one call of a compiler to the next without affecting it: bench's
/// own, the shell's, and those through which make shares its jobs.
pub const INCIDENTAL_VARIABLES: [&str; 7] = [
    "_",
    "SHLVL",
    "OLDPWD",
    "MAKEFLAGS",
    "MFLAGS",
    "CARGO_MAKEFLAGS",
    "SIDE_ENTRIES",
];

/// The compiler output that a build took from other builds.
#[derive(Default)]
pub struct ReusedOutput {
    /// The number of object files or libraries.
    pub count: usize,
    /// The files that were read to make them, on which this build therefore depends too.
    pub inputs: IndexSet<RecordedFile>,
}

/// The accesses of one unit.
pub struct UnitFootprint<'a>(Vec<&'a Access>);

impl<'a> UnitFootprint<'a> {
    /// Returns `None` if the unit did not run, or if some of what it depends on may not be seen.
    pub fn of(footprint: &'a Footprint, unit: &str) -> Option<UnitFootprint<'a>> {
        let positions = footprint
            .units
            .get(unit)
            .filter(|_| !footprint.is_incomplete)?;
        let accesses = Vec::from_iter(positions.iter().map(|it| &footprint.accesses[*it]));
        let has_connected = accesses.iter().any(|it| it.kind == AccessKind::Connect);
        (!has_connected).then_some(UnitFootprint(accesses))
    }

    /// Returns the files that the unit wrote and did not remove again. A log outside the store entry
    /// `entry` is no result of it.
    pub fn outputs(&self, entry: &Path) -> BTreeSet<&'a Path> {
        let mut outputs = BTreeSet::new();
        for access in &self.0 {
            match access.kind {
                AccessKind::Append if !access.real.starts_with(entry) => false,
                AccessKind::Replace | AccessKind::Append | AccessKind::Update => {
                    outputs.insert(&*access.real)
                }
                AccessKind::Remove => outputs.remove(&*access.real),
                _ => false,
            };
        }
        outputs
    }

    /// Records what the unit found, except in the accesses that `is_left_out` selects. Returns `None`
    /// if a file has changed since the unit read it.
    pub fn inputs(
        &self,
        recorder: &mut FileRecorder,
        is_left_out: impl Fn(&Access) -> bool,
    ) -> Option<IndexSet<RecordedFile>> {
        let written = WrittenPaths::among(self.0.iter().copied());
        let mut inputs = IndexSet::new();
        for access in self
            .0
            .iter()
            .filter(|it| !written.covers(it) && !is_left_out(it))
        {
            let has_changed =
                access.kind == AccessKind::List && FileStamp::of(&access.path) != access.found;
            match recorder.record(access) {
                Some(file) if has_changed || file.state == RecordedState::ChangedMeanwhile => {
                    return None;
                }
                file => inputs.extend(file),
            }
        }
        Some(inputs)
    }
}

/// Whether `access` lists the temporary folder of the side in `entry`. nvcc does so to remove its
/// own files, among those of whatever runs beside it.
pub fn lists_temporary_folder(access: &Access, entry: &Path) -> bool {
    access.kind == AccessKind::List && access.real == entry.join(SIDE_FOLDER).join("tmp")
}

/// Returns a digest of a call of a tool: its `words` and its whole `environment`. Calls in two store
/// entries get the same digest if they differ only in the entry's name.
pub fn call_digest(
    words: impl Iterator<Item = Vec<u8>>,
    environment: &[(OsString, OsString)],
    build_path: &BuildPath,
) -> String {
    let matters = |(name, _): &&(OsString, OsString)| {
        name != OWNER_VARIABLE && !INCIDENTAL_VARIABLES.iter().any(|it| name == it)
    };
    let variables = BTreeSet::from_iter(environment.iter().filter(matters));
    let variables = variables
        .iter()
        .map(|it| build_path.masked(format!("{it:?}").as_bytes()));
    let mut hasher = Sha256::new();
    for item in words.chain(variables) {
        hasher.update(item.len().to_le_bytes());
        hasher.update(item);
    }
    hex::encode(hasher.finalize())
}
