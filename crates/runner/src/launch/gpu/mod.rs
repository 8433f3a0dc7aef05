//! Deals with the GPU itself: checking that there is one, sampling its sensors, and noticing when
//! another bench process is using it. Nothing here changes a card's settings.

pub mod check;
pub mod telemetry;

use std::fs::File;

/// An advisory file lock that tells other bench processes that this machine's GPUs are in use,
/// until it is dropped.
pub struct GpuInUseMarker {
    _lock_file: Option<File>,
    /// Whether another bench process was already using the GPUs.
    pub was_already_in_use: bool,
}

/// Marks this machine's GPUs as in use. It never waits for another user, and never fails.
pub fn mark_in_use() -> GpuInUseMarker {
    let path = std::env::temp_dir().join("bench-gpu.lock");
    let Ok(lock_file) = File::open(&path).or_else(|_| File::create_new(&path)) else {
        return GpuInUseMarker {
            _lock_file: None,
            was_already_in_use: false,
        };
    };
    let is_shared = matches!(lock_file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
    let _ = lock_file.try_lock_shared();
    GpuInUseMarker {
        _lock_file: Some(lock_file),
        was_already_in_use: is_shared,
    }
}
