//! Moves a side's machine code to other pages of memory before each measured launch. The system keeps a
//! file in the same pages from one launch to the next, and a CPU runs code slower from some pages than
//! from others. Otherwise that luck would stay with a side, and pass for a difference.

use crate::isolation::{FileUses, likeness};
use bench_core::model::SideId;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// At most this much of a side's files is read from the disk again for each launch. Code comes before
/// debugging information in a file.
const MAX_BYTES: u64 = 32 << 20;

/// The programs and libraries of its own that each side has used, in the order of their first use.
#[derive(Default)]
pub struct CodePages(BTreeMap<SideId, Vec<PathBuf>>);

impl CodePages {
    /// Notes the files that a watched `launch` has used in the side's `folder`.
    pub fn add(&mut self, side: SideId, folder: &Path, launch: &FileUses) {
        let mut used = Vec::from_iter(launch.own().filter(|it| it.was_read()));
        used.sort_by_key(|it| it.order);
        let files = self.0.entry(side).or_default();
        for path in used.iter().map(|it| folder.join(&it.path)) {
            if !files.contains(&path) && likeness::is_native_code(&path) {
                files.push(path);
            }
        }
    }

    /// Moves the code of `side`, as far as the system allows. It is in memory again afterwards.
    pub fn shuffle(&self, side: SideId) {
        let mut bytes_left = MAX_BYTES;
        for path in self.0.get(&side).into_iter().flatten() {
            if bytes_left > 0 {
                bytes_left -= move_to_other_pages(path, bytes_left).unwrap_or(0);
            }
        }
    }
}

/// Moves the first `max_bytes` of a file, and returns how many it has moved.
#[cfg(target_os = "linux")]
fn move_to_other_pages(path: &Path, max_bytes: u64) -> std::io::Result<u64> {
    use nix::fcntl::{PosixFadviseAdvice::POSIX_FADV_DONTNEED, posix_fadvise, posix_fallocate};
    use nix::sys::memfd::{MFdFlags, memfd_create};
    use std::io::Read;
    const MAX_EXTRA_BYTES: i64 = 1 << 20;

    let file = std::fs::File::open(path)?;
    let bytes = file.metadata()?.len().min(max_bytes);
    // The system lets go only of pages that are on the disk.
    file.sync_data()?;
    let placeholder = memfd_create("placeholder", MFdFlags::MFD_CLOEXEC)?;
    posix_fadvise(&file, 0, bytes as i64, POSIX_FADV_DONTNEED)?;
    // The pages that were freed last are handed out first, so something else must take them.
    let extra_bytes = fastrand::i64(1..MAX_EXTRA_BYTES);
    let _ = posix_fallocate(&placeholder, 0, bytes as i64 + extra_bytes);
    std::io::copy(&mut file.take(bytes), &mut std::io::sink())
}

#[cfg(not(target_os = "linux"))]
fn move_to_other_pages(_: &Path, _: u64) -> std::io::Result<u64> {
    Ok(0)
}
