//! The GPU itself: whether there is one, and how it fares. Nothing here changes a card's settings.

pub mod check;
pub mod telemetry;

use std::fs::File;

pub fn is_software(device: &str) -> bool {
    let name = device.to_lowercase();
    let renderers = ["llvmpipe", "lavapipe", "softpipe", "swiftshader", "microsoft basic render"];
    // PoCL names its CPU devices like this.
    let is_pocl = |word: &str| word.starts_with("pthread-") || word.starts_with("cpu-");
    renderers.iter().any(|renderer| name.contains(renderer)) || name.split_whitespace().any(is_pocl)
}

/// Marks this machine's GPUs as in use while the file is held, and says whether another bench got there first.
pub fn announce_use() -> (Option<File>, bool) {
    let path = std::env::temp_dir().join("bench-gpu.lock");
    let Ok(marker) = File::open(&path).or_else(|_| File::create_new(&path)) else { return (None, false) };
    let shared = matches!(marker.try_lock(), Err(std::fs::TryLockError::WouldBlock));
    let _ = marker.try_lock_shared();
    (Some(marker), shared)
}
