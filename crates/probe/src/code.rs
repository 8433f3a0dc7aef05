//! Hands the code that a program loads over to bench, if bench has named a folder for it. Each piece
//! goes straight to a file, so the probe's memory does not grow with it.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// One process writes at most this much.
const MAX_BYTES: usize = 2 << 30;

static BYTES_WRITTEN: AtomicUsize = AtomicUsize::new(0);

pub fn folder() -> Option<PathBuf> {
    std::env::var_os("PROBE_CODE").map(PathBuf::from)
}

/// Saves `code` under a name that ends in `extension`, unless an earlier launch has done so.
pub fn save(code: &[u8], extension: &str) {
    let Some(folder) = folder() else { return };
    let mut hasher = DefaultHasher::new();
    hasher.write(code);
    let file = folder.join(format!("{:016x}.{extension}", hasher.finish()));
    if file.exists() {
        return;
    }
    let written = BYTES_WRITTEN.fetch_add(code.len(), SeqCst);
    if written == 0 {
        // The program's libraries show bench where to look for NVIDIA's tools.
        let loaded = std::fs::read("/proc/self/maps").unwrap_or_default();
        let _ = std::fs::write(folder.join("loaded"), loaded);
    }
    let unfinished = file.with_extension(std::process::id().to_string());
    if written < MAX_BYTES && std::fs::write(&unfinished, code).is_ok() {
        let _ = std::fs::rename(unfinished, file);
    }
}
