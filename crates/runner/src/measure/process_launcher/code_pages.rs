//! Moves the sides' machine code to other pages of memory between measured launches. The system keeps a
//! file in the same pages from one launch to the next, and a CPU runs code slower from some pages than
//! from others. Otherwise that luck would stay with a side, and pass for a difference.
//!
//! Moving disturbs the next launch a little, the more so the larger the files are. So neither what is
//! moved nor when depends on whose launch that is.

use crate::isolation::FileUses;
use elf::ElfStream;
use elf::abi::{PF_X, PT_LOAD};
use elf::endian::AnyEndian;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// At most this much of a side's files is moved.
const MAX_BYTES: u64 = 32 << 20;
/// The system may keep this much of a file as one block, which moves only as a whole.
const BLOCK_BYTES: u64 = 2 << 20;
/// If moving before every launch would take more than this share of the time, it skips some at random.
const MAX_TIME_SHARE: f64 = 0.25;

/// The programs and libraries of their own that the sides have used.
#[derive(Default)]
pub struct CodePages {
    /// How many bytes to move, from the start of each file.
    files: BTreeMap<PathBuf, u64>,
    first_launch_at: Option<Instant>,
    launches: u32,
    quickest_move: Option<Duration>,
}

impl CodePages {
    /// Notes the files that a watched `launch` has used in its side's `folder`.
    pub fn add(&mut self, folder: &Path, launch: &FileUses) {
        let mut used = Vec::from_iter(launch.own().filter(|it| it.was_read()));
        used.sort_by_key(|it| it.order);
        let mut bytes_left = MAX_BYTES;
        for path in used.iter().map(|it| folder.join(&it.path)) {
            if let Some(end) = end_of_code(&path).filter(|_| bytes_left > 0) {
                let bytes = end.min(bytes_left);
                bytes_left -= bytes;
                self.files.insert(path, bytes);
            }
        }
    }

    /// Moves all the code, as far as the system and the time allow. It is in memory again afterwards.
    pub fn before_a_launch(&mut self) {
        let now = Instant::now();
        let elapsed = now - *self.first_launch_at.get_or_insert(now);
        let time_per_launch = elapsed / self.launches.max(1);
        self.launches += 1;
        let move_time = self.quickest_move.unwrap_or_default();
        if move_time.mul_f64(fastrand::f64()) > time_per_launch.mul_f64(MAX_TIME_SHARE) {
            return;
        }
        let mut files = Vec::from_iter(&self.files);
        fastrand::shuffle(&mut files);
        for (path, bytes) in files {
            let _ = move_to_other_pages(path, *bytes);
        }
        // The first move also waits until the files have been written to the disk.
        if self.launches > 1 {
            let time = now.elapsed();
            self.quickest_move = Some(self.quickest_move.map_or(time, |it| it.min(time)));
        }
    }
}

/// Returns how many bytes from the start of an ELF file hold all its code. Debugging information
/// comes after them.
fn end_of_code(path: &Path) -> Option<u64> {
    let size = (path.symlink_metadata().ok().filter(|it| it.is_file())?).len();
    let elf = ElfStream::<AnyEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let code = (elf.segments().iter()).filter(|it| it.p_type == PT_LOAD && it.p_flags & PF_X != 0);
    let end = code
        .map(|it| it.p_offset.saturating_add(it.p_filesz))
        .max()?;
    Some(end.checked_next_multiple_of(BLOCK_BYTES)?.min(size))
}

#[cfg(target_os = "linux")]
fn move_to_other_pages(path: &Path, bytes: u64) -> std::io::Result<()> {
    use nix::fcntl::{PosixFadviseAdvice::POSIX_FADV_DONTNEED, posix_fadvise, posix_fallocate};
    use nix::sys::memfd::{MFdFlags, memfd_create};
    use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
    use std::io::Read;
    const MAX_EXTRA_BYTES: i64 = 1 << 20;

    let file = File::open(path)?;
    // The system lets go only of pages that are on the disk.
    file.sync_data()?;
    let placeholder = memfd_create("placeholder", MFdFlags::MFD_CLOEXEC)?;
    posix_fadvise(&file, 0, bytes as i64, POSIX_FADV_DONTNEED)?;
    // The pages that were freed last are handed out first, so something else must take them.
    let extra_bytes = fastrand::i64(1..MAX_EXTRA_BYTES);
    let _ = posix_fallocate(&placeholder, 0, bytes as i64 + extra_bytes);
    match fstatfs(&file)?.filesystem_type() == TMPFS_MAGIC {
        true => replace_with_a_copy(path, file),
        false => std::io::copy(&mut file.take(bytes), &mut std::io::sink()).map(drop),
    }
}

/// Moves a file that has no disk to be read from again.
#[cfg(target_os = "linux")]
fn replace_with_a_copy(path: &Path, mut file: File) -> std::io::Result<()> {
    // A staged launch that runs this program would no longer find it by `/proc/self/exe`.
    if let Err(error) = File::options().write(true).open(path)
        && error.kind() == std::io::ErrorKind::ExecutableFileBusy
    {
        return Err(error);
    }
    let metadata = file.metadata()?;
    let mut copy = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    std::io::copy(&mut file, copy.as_file_mut())?;
    copy.as_file().set_permissions(metadata.permissions())?;
    copy.as_file().set_modified(metadata.modified()?)?;
    Ok(copy.into_temp_path().persist(path)?)
}

#[cfg(not(target_os = "linux"))]
fn move_to_other_pages(_: &Path, _: u64) -> std::io::Result<()> {
    Ok(())
}
