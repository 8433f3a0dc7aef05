//! Deals with the GPU itself: checking that there is one, keeping its driver started, sampling its
//! sensors, and noticing when another bench process is using it. Nothing here changes a card's settings.

pub mod check;
pub mod driver_holder;
pub mod selection;
pub mod telemetry;

use bench_core::text;
use std::fs::{File, TryLockError};
use telemetry::GpuTelemetry;

/// Advisory file locks that tell other bench processes which GPUs are in use, until this is dropped.
#[derive(Default)]
pub struct GpuInUseMarker {
    lock_files: Vec<File>,
    /// Whether another bench process was already using one of the GPUs.
    pub was_already_in_use: bool,
}

/// Marks the GPUs of `telemetry` as in use, or without it the machine's unknown ones. It never waits
/// for another user, and never fails.
pub fn mark_in_use(telemetry: Option<&GpuTelemetry>) -> GpuInUseMarker {
    let mut marker = GpuInUseMarker::default();
    for uuid in telemetry.map_or(vec![""], GpuTelemetry::uuids) {
        let path = std::env::temp_dir().join(format!("bench-gpu-{:.16}.lock", text::digest(uuid)));
        if let Ok(file) = File::open(&path).or_else(|_| File::create_new(&path)) {
            marker.was_already_in_use |= matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            let _ = file.try_lock_shared();
            marker.lock_files.push(file);
        }
    }
    marker
}
