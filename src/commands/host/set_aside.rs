//! Moves a file out of the way temporarily. A launch deletes the program's result file before it
//! starts, but `bench try` runs in the user's own checkout, where an existing file must be
//! preserved.

use anyhow::{Context, Result};
use std::path::PathBuf;

/// A guard for a file that has been renamed temporarily. Dropping it restores the file. If the
/// process is killed first, the file stays in the same folder under its temporary name.
pub struct SetAsideFile {
    original_path: PathBuf,
    backup_path: PathBuf,
}

impl SetAsideFile {
    /// Renames the file at `path` until the guard is dropped. Returns `None` if there is no such
    /// file.
    pub fn if_exists(path: PathBuf) -> Result<Option<SetAsideFile>> {
        if !path.is_file() {
            return Ok(None);
        }
        let mut backup = path.clone();
        backup
            .as_mut_os_string()
            .push(format!(".before-try-{:08x}", fastrand::u32(..)));
        std::fs::rename(&path, &backup)
            .with_context(|| format!("cannot set {} aside", path.display()))?;
        tracing::info!(
            "{} is set aside for this launch, and then put back",
            path.display()
        );
        Ok(Some(SetAsideFile {
            original_path: path,
            backup_path: backup,
        }))
    }
}

impl Drop for SetAsideFile {
    fn drop(&mut self) {
        if let Err(error) = std::fs::rename(&self.backup_path, &self.original_path) {
            tracing::warn!(
                "cannot put {} back ({error}); it is now {}",
                self.original_path.display(),
                self.backup_path.display()
            );
        }
    }
}
