//! Moves the files that the recipe's `outputs` names out of a side's tree as soon as a launch has ended,
//! so that no later launch can find them.

use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use anyhow::{Context, Result, ensure};
use bench_read::arrays;
use bench_read::recipe::OutputRule;
use std::path::Path;
use tempfile::TempDir;

/// The folder for one run's output files. It lies in the bundle, so that a file need not be copied.
pub struct OutputStore {
    folder: TempDir,
    _cleanup_guard: CleanupRegistration,
}

impl OutputStore {
    pub fn in_bundle(root: &Path) -> Result<OutputStore> {
        let folder = tempfile::Builder::new()
            .prefix(".outputs-")
            .tempdir_in(root);
        let folder = folder.context("has `outputs`, for which the bundle must be writable")?;
        Ok(OutputStore {
            _cleanup_guard: cleanup::register(CleanupItem::Folder(folder.path().to_owned())),
            folder,
        })
    }

    /// Takes the files of a launch that ran in `working_folder`. An error completes "The program …".
    pub fn take(&self, rules: &[OutputRule], working_folder: &Path) -> Result<TempDir> {
        let kept = tempfile::tempdir_in(&self.folder)?;
        for (number, OutputRule { file, .. }) in rules.iter().enumerate() {
            let (written, moved) = (
                working_folder.join(file),
                kept.path().join(number.to_string()),
            );
            ensure!(
                written.symlink_metadata().is_ok_and(|it| it.is_file()),
                "wrote no ordinary file `{file}` in its working folder; correct the recipe's `outputs`"
            );
            std::fs::rename(&written, &moved)
                .with_context(|| format!("left `{file}` immovable"))?;
            arrays::check_is_whole(&moved, file)
                .with_context(|| format!("wrote a `{file}` that cannot be read"))?;
        }
        Ok(kept)
    }
}
