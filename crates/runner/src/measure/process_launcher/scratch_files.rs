//! Checks the files that launches write and then read. Measured launches are not watched, so only the
//! files' stamps can show that one has used what another wrote.

use crate::isolation::{FileUses, ViolationKind};
use crate::measure::LaunchRequest;
use crate::watch::FileStamp;
use bench_core::model::{CellId, LaunchError, LaunchPurpose, SideId};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// The scratch files that the first launches have shown.
#[derive(Default)]
pub struct ScratchFiles {
    /// The files outside its side that a launch must write, because it reads them and other sides
    /// write them too.
    shared: HashMap<(CellId, SideId), Vec<PathBuf>>,
    /// The files inside the sides that a first launch wrote and then read.
    own: BTreeSet<PathBuf>,
}

impl ScratchFiles {
    pub fn set_shared(&mut self, cell: CellId, side: SideId, files: Vec<PathBuf>) {
        self.shared.insert((cell, side), files);
    }

    pub fn forget_shared(&mut self, cell: CellId) {
        self.shared.retain(|(of_cell, _), _| *of_cell != cell);
    }

    /// Notes those of a watched `launch` in its side's `folder`.
    pub fn add_own(&mut self, folder: &Path, launch: &FileUses) {
        let files = (launch.own()).filter(|it| it.was_written && it.was_read_after_writing);
        self.own.extend(files.map(|it| folder.join(&it.path)));
    }

    /// Returns the stamps of the shared files that the requested launch must write.
    pub fn shared_stamps(&self, request: LaunchRequest) -> Vec<(PathBuf, FileStamp)> {
        let files = self.shared.get(&(request.cell, request.side));
        // A launch that runs only some rows may leave the others' files alone.
        let is_checked = request.row_filter.is_empty() && request.purpose != LaunchPurpose::Verify;
        stamps(files.filter(|_| is_checked).into_iter().flatten())
    }

    pub fn own_stamps(&self) -> Vec<(PathBuf, FileStamp)> {
        stamps(self.own.iter())
    }
}

fn stamps<'f>(files: impl Iterator<Item = &'f PathBuf>) -> Vec<(PathBuf, FileStamp)> {
    let stamps = Vec::from_iter(files.filter_map(|it| Some((it.clone(), FileStamp::of_link(it)?))));
    stamps
        .iter()
        .for_each(|(_, stamp)| stamp.wait_until_outdated());
    stamps
}

/// Fails if a launch has left one of the shared files as it was `before`, and so has used what
/// another side wrote there.
pub fn check_rewritten(before: &[(PathBuf, FileStamp)]) -> Result<(), LaunchError> {
    let mut files = before.iter();
    match files.find(|(path, stamp)| FileStamp::of_link(path) == Some(*stamp)) {
        Some((path, _)) => Err(LaunchError::wrong_output(
            ViolationKind::NotRewritten.at(path).to_string(),
        )),
        None => Ok(()),
    }
}
