//! Records what a build found at each path that it used, so that bench can tell later whether it
//! would find the same. A whole build, an object file and a crate are all reused by this one rule.

use bench_runner::watch::{Access, AccessKind, FileStamp, PathKind, any_path};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use twox_hash::XxHash3_128;

/// A larger file is known only by its stamp, because reading it would take too long.
const MAX_DIGESTED_BYTES: u64 = 1 << 30;

/// A path that a build used, and what it found there.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordedFile {
    /// The path as it was spelt. If it lies in the build's store entry, it is relative to that.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub state: RecordedState,
}

/// As much about a path as the build could have learnt from it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RecordedState {
    Missing,
    /// It exists, and leads to this path if that is not empty. The flag says that it holds nothing.
    Exists(PathKind, #[serde(with = "any_path")] PathBuf, bool),
    /// It is a folder whose names have this digest.
    Listing(String),
    /// It is a file with this stamp, and with this digest unless it is too large.
    Content(FileStamp, Option<String>),
    /// It changed after the build had read it.
    ChangedMeanwhile,
}

/// Reads and compares the state of files for the build in one store entry. It remembers digests, so
/// that each file is read once at most.
pub struct FileRecorder {
    entry: PathBuf,
    digests: HashMap<FileStamp, String>,
}

impl FileRecorder {
    pub fn new(entry: &Path) -> FileRecorder {
        FileRecorder {
            entry: entry.to_owned(),
            digests: HashMap::new(),
        }
    }

    /// Takes over the digests of `files`, which spares reading a compiler for every build.
    pub fn learn_digests(&mut self, files: &[RecordedFile]) {
        for file in files {
            if let RecordedState::Content(stamp, Some(digest)) = &file.state {
                self.digests.insert(*stamp, digest.clone());
            }
        }
    }

    fn shorten(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.entry).unwrap_or(path).to_owned()
    }

    fn digest(&mut self, path: &Path, stamp: FileStamp) -> Option<String> {
        if let Some(known) = self.digests.get(&stamp) {
            return Some(known.clone());
        }
        let mut file = File::open(path)
            .ok()
            .filter(|_| stamp.size <= MAX_DIGESTED_BYTES)?;
        let (mut hasher, mut buffer) = (
            XxHash3_128::new(),
            vec![0; stamp.size.clamp(1, 1 << 18) as usize],
        );
        while let length @ 1.. = file.read(&mut buffer).ok()? {
            hasher.write(&buffer[..length]);
        }
        let digest = format!("{:x}", hasher.finish_128());
        self.digests.insert(stamp, digest.clone());
        Some(digest)
    }

    fn existing(&self, path: &Path, real: &Path, stamp: FileStamp) -> RecordedState {
        let target = if real == path {
            PathBuf::new()
        } else {
            self.shorten(real)
        };
        RecordedState::Exists(stamp.kind, target, stamp.is_file() && stamp.size == 0)
    }

    /// Records what `access` found. Returns `None` if the access learnt nothing, as a write does.
    pub fn record(&mut self, access: &Access) -> Option<RecordedFile> {
        let path = &access.path;
        let state = match (access.kind, access.found) {
            (kind, _) if kind.may_write() || kind == AccessKind::Connect => return None,
            (_, None) => RecordedState::Missing,
            (AccessKind::List, _) => RecordedState::Listing(listing(path)),
            (kind, Some(found)) if kind.reads_content() && found.is_file() => {
                match FileStamp::of(path).filter(|now| now.has_content_of(&found)) {
                    Some(now) => RecordedState::Content(now, self.digest(path, now)),
                    None => RecordedState::ChangedMeanwhile,
                }
            }
            (_, Some(stamp)) => self.existing(path, &access.real, stamp),
        };
        Some(RecordedFile {
            path: self.shorten(path),
            state,
        })
    }

    /// Whether the build would find at the file's path what was recorded.
    pub fn is_unchanged(&mut self, file: &RecordedFile) -> bool {
        let path = PathBuf::from_iter(self.entry.join(&file.path).components());
        match (&file.state, FileStamp::of(&path)) {
            (RecordedState::Missing, found) => found.is_none(),
            (RecordedState::ChangedMeanwhile, _) | (_, None) => false,
            (RecordedState::Exists(..), Some(now)) => {
                let real = path.canonicalize().unwrap_or_default();
                self.existing(&path, &real, now) == file.state
            }
            (RecordedState::Listing(digest), _) => listing(&path) == *digest,
            (RecordedState::Content(stamp, digest), Some(now)) => {
                let is_alike = (now.kind, now.size) == (stamp.kind, stamp.size) && digest.is_some();
                now == *stamp || (is_alike && self.digest(&path, now) == *digest)
            }
        }
    }

    /// Returns the access that a build would have made if it had not reused what `file` went into.
    pub fn as_access(&self, file: &RecordedFile) -> Access {
        let kind = match file.state {
            RecordedState::Missing | RecordedState::Exists(..) => AccessKind::Look,
            RecordedState::Listing(_) => AccessKind::List,
            RecordedState::Content(..) | RecordedState::ChangedMeanwhile => AccessKind::Read,
        };
        Access::now(
            kind,
            self.entry.join(&file.path),
            Path::new("a stored build").into(),
        )
    }
}

/// Returns a digest of the names in a folder. Python's cache folder comes and goes, and means
/// nothing.
fn listing(folder: &Path) -> String {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(
        entries
            .map(|it| it.file_name())
            .filter(|it| it != "__pycache__"),
    );
    names.sort();
    format!(
        "{:x}",
        XxHash3_128::oneshot(format!("{names:?}").as_bytes())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_unchanged_exactly_while_what_was_learnt_of_it_holds() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let run = |script: &str| {
            let mut shell = std::process::Command::new("sh");
            assert!(
                shell
                    .args(["-ec", script])
                    .current_dir(&root)
                    .status()
                    .unwrap()
                    .success()
            );
        };
        for (kind, name, change, stays) in [
            (AccessKind::Read, "file", "cp file new; mv new file", true),
            (
                AccessKind::Read,
                "file",
                "cp -p file old; echo 2 >file; touch -r old file",
                false,
            ),
            (
                AccessKind::Read,
                "link",
                "echo 2 >other; ln -sf other link",
                false,
            ),
            (AccessKind::Read, "absent", "touch absent", false),
            (AccessKind::Look, "file", "echo 22 >file", true),
            (AccessKind::Look, "file", "chmod +x file", false),
            (
                AccessKind::Look,
                "link",
                "cp file other; ln -sf other link",
                false,
            ),
            (AccessKind::Look, "file", ": >file", false),
            (AccessKind::List, "folder", "mkdir folder/__pycache__", true),
            (AccessKind::List, "folder", "touch folder/new", false),
        ] {
            run("rm -rf ./*; echo 1 >file; ln -s file link; mkdir folder");
            let access = Access::now(kind, root.join(name), root.as_path().into());
            access.found.inspect(FileStamp::wait_until_outdated);
            let file = FileRecorder::new("/entry".as_ref())
                .record(&access)
                .unwrap();
            assert!(
                FileRecorder::new("/entry".as_ref()).is_unchanged(&file),
                "{name}"
            );
            run(change);
            assert_eq!(
                FileRecorder::new("/entry".as_ref()).is_unchanged(&file),
                stays,
                "{change}"
            );
        }
    }
}
