//! Notices a change to a bundle's inputs, which all sides share. The `WriteGuard` prevents most,
//! but a program may open a database for update, and only a first launch is guarded.

use super::bookkeeping;
use crate::bundle::INPUTS;
use crate::watch::FileStamp;
use anyhow::Result;
use bench_core::{refuse, text};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The name of the file in a bundle's root that names an input which a launch has changed.
const CHANGED_MARKER: &str = ".input-changed";

/// The size and the modification time of each input, by its path in the inputs' folder.
type InputStamps = BTreeMap<PathBuf, (u64, i64)>;

/// The inputs under a folder at one moment.
pub struct InputsSnapshot {
    root: PathBuf,
    files: InputStamps,
}

impl InputsSnapshot {
    /// `root` is the folder that holds the inputs' folder.
    pub fn take(root: &Path) -> InputsSnapshot {
        let inputs = root.join(INPUTS);
        let describe = |entry: walkdir::DirEntry| {
            let stamp = FileStamp::of(entry.path()).filter(FileStamp::is_file)?;
            stamp.wait_until_outdated();
            let inside = entry.path().strip_prefix(&inputs).ok()?;
            Some((inside.to_owned(), (stamp.size, stamp.modified)))
        };
        let entries = walkdir::WalkDir::new(&inputs).into_iter().flatten();
        InputsSnapshot {
            files: entries.filter_map(describe).collect(),
            root: root.to_owned(),
        }
    }

    /// Returns an input that has changed since, and marks the inputs as spoilt if there is one.
    pub fn changed_input(&self) -> Option<&Path> {
        let now = InputsSnapshot::take(&self.root).files;
        // SQLite keeps changes in a file beside the database, which is empty if there are none.
        // Readers make and remove that file too, and rewrite an index to it.
        let pending_changes = |files: &InputStamps, path: &Path| {
            let mut journal = path.as_os_str().to_owned();
            journal.push("-wal");
            let journal = files.get(Path::new(&journal));
            journal.copied().filter(|(size, _)| *size > 0)
        };
        let path = self.files.keys().find(|path| {
            !bookkeeping::is_a_databases_journal(path)
                && (now.get(*path) != self.files.get(*path)
                    || pending_changes(&now, path) != pending_changes(&self.files, path))
        })?;
        InputsSnapshot::mark_as_spoilt(&self.root, path);
        Some(path)
    }

    /// Marks the inputs under `root` as spoilt, because the one at `path` has changed.
    pub fn mark_as_spoilt(root: &Path, path: &Path) {
        let _ = std::fs::write(
            root.join(CHANGED_MARKER),
            path.as_os_str().as_encoded_bytes(),
        );
    }

    /// Removes the mark of spoilt inputs under `root`, and returns whether there was one. The
    /// caller must then copy the inputs again.
    pub fn take_spoilt_mark(root: &Path) -> bool {
        std::fs::remove_file(root.join(CHANGED_MARKER)).is_ok()
    }

    pub fn refuse_if_spoilt(root: &Path) -> Result<()> {
        if let Ok(name) = std::fs::read(root.join(CHANGED_MARKER)) {
            refuse!(
                "an earlier launch changed this bundle's input {}; make the bundle again with `bench prepare`",
                text::sanitise_line(&text::decode(&name))
            );
        }
        Ok(())
    }
}
