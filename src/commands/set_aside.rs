//! A launch clears its result file first. In the user's own checkout, that file is theirs.

use anyhow::{Context, Result};
use std::path::PathBuf;

/// The file is put back when this is dropped. If we are killed, it stays beside its place.
pub struct SetAside {
    place: PathBuf,
    kept: PathBuf,
}

impl SetAside {
    /// `None` if there is no such file.
    pub fn file(place: PathBuf) -> Result<Option<SetAside>> {
        if !place.is_file() {
            return Ok(None);
        }
        let mut kept = place.clone();
        kept.as_mut_os_string()
            .push(format!(".before-try-{:08x}", fastrand::u32(..)));
        std::fs::rename(&place, &kept)
            .with_context(|| format!("cannot set {} aside", place.display()))?;
        tracing::info!(
            "{} is set aside for this launch, and then put back",
            place.display()
        );
        Ok(Some(SetAside { place, kept }))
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
