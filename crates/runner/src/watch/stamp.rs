//! Describes a file by what `stat` says about it. Two equal stamps mean that the file has not been
//! touched in between, so that its content need not be read to know that.

use serde::{Deserialize, Serialize};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What kind of thing a path leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PathKind {
    File,
    Executable,
    Folder,
    /// A socket, a pipe, a device, or a symbolic link that was not followed.
    Other,
}

/// The identity and timestamps of a file at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    pub kind: PathKind,
    pub size: u64,
    /// When the content was last written, in nanoseconds since 1970.
    pub modified: i64,
    /// When the content or the attributes were last changed. No program can set this.
    changed: i64,
    inode: u64,
}

impl FileStamp {
    /// Returns the stamp of whatever `path` leads to, or `None` if that does not exist.
    pub fn of(path: &Path) -> Option<FileStamp> {
        path.metadata().ok().map(FileStamp::from)
    }

    /// Like `of`, but a symbolic link at the end of `path` is not followed.
    pub fn of_link(path: &Path) -> Option<FileStamp> {
        path.symlink_metadata().ok().map(FileStamp::from)
    }

    /// Whether the file has not been written or replaced since it had the stamp `earlier`. It may
    /// have been linked to, or given another mode.
    pub fn has_content_of(&self, earlier: &FileStamp) -> bool {
        (self.size, self.modified, self.inode) == (earlier.size, earlier.modified, earlier.inode)
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, PathKind::File | PathKind::Executable)
    }

    /// Waits until a write to the file would give it another stamp. The clock that dates files
    /// advances only every few milliseconds.
    pub fn wait_until_outdated(&self) {
        #[cfg(target_os = "linux")]
        for _ in 0..20 {
            let now = nix::time::ClockId::CLOCK_REALTIME_COARSE.now();
            if !now.is_ok_and(|now| nanoseconds(now.tv_sec(), now.tv_nsec()) <= self.changed) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
}

fn nanoseconds(seconds: i64, fraction: i64) -> i64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(fraction)
}

impl From<Metadata> for FileStamp {
    fn from(metadata: Metadata) -> FileStamp {
        let kind = if metadata.is_dir() {
            PathKind::Folder
        } else if !metadata.is_file() {
            PathKind::Other
        } else if metadata.mode() & 0o111 == 0 {
            PathKind::File
        } else {
            PathKind::Executable
        };
        FileStamp {
            kind,
            size: metadata.len(),
            modified: nanoseconds(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanoseconds(metadata.ctime(), metadata.ctime_nsec()),
            inode: metadata.ino(),
        }
    }
}
