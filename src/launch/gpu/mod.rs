//! The GPU itself: whether there is one, and how it fares. Nothing here changes a card's settings.

pub mod check;
pub mod telemetry;

use std::fs::File;

/// Marks this machine's GPUs as in use while it is held.
pub struct Claim {
    _marker: Option<File>,
    /// Another bench got there first.
    pub is_shared: bool,
}

pub fn announce_use() -> Claim {
    let path = std::env::temp_dir().join("bench-gpu.lock");
    let Ok(marker) = File::open(&path).or_else(|_| File::create_new(&path)) else {
        return Claim {
            _marker: None,
            is_shared: false,
        };
    };
    let is_shared = matches!(marker.try_lock(), Err(std::fs::TryLockError::WouldBlock));
    let _ = marker.try_lock_shared();
    Claim {
        _marker: Some(marker),
        is_shared,
    }
}
