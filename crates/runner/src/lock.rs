//! Locks a folder against other bench processes. Bundles, stored builds and build sites are shared
//! by every run on a machine, and two runs that changed one at the same time would corrupt it.

use crate::interrupt::Interrupt;
use anyhow::{Context, Result};
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

/// Waits for an exclusive lock on a folder, which keeps other bench processes out until the
/// returned file is dropped. If the folder cannot be locked at all, it warns and continues.
pub async fn folder(folder: &Path, interrupt: &Interrupt) -> Result<File> {
    let handle = File::open(folder).with_context(|| format!("cannot open {}", folder.display()))?;
    let mut announced = false;
    loop {
        match handle.try_lock() {
            Ok(()) => return Ok(handle),
            Err(TryLockError::WouldBlock) if announced => {}
            Err(TryLockError::WouldBlock) => {
                tracing::info!(
                    "another bench is using {}; waiting for it",
                    folder.display()
                );
                announced = true;
            }
            Err(TryLockError::Error(error)) => {
                tracing::warn!(
                    "cannot lock {} ({error}): run only one bench on it at a time",
                    folder.display()
                );
                return Ok(handle);
            }
        }
        interrupt.sleep(Duration::from_millis(100)).await?;
    }
}
