//! Moves a file out of the way temporarily. A launch deletes the program's result file before it
//! starts, but `bench try` runs in the user's own checkout, where an existing file must be
//! preserved.

use anyhow::{Context, Result};
use std::path::PathBuf;

/// A guard for a file that has been renamed temporarily. Dropping it restores the file. If the
/// process is killed first, the file stays in the same folder under its temporary name.
pub struct SetAside {
    place: PathBuf,
    kept: PathBuf,
}

impl SetAside {
    /// Renames the file at `path` until the guard is dropped. Returns `None` if there is no such
    /// file.
    pub fn file(path: PathBuf) -> Result<Option<SetAside>> {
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
        Ok(Some(SetAside {
            place: path,
            kept: backup,
        }))
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        if let Err(error) = std::fs::rename(&self.kept, &self.place) {
            tracing::warn!(
                "cannot put {} back ({error}); it is now {}",
                self.place.display(),
                self.kept.display()
            );
        }
    }
}
