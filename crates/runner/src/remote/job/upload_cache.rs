//! Caches the files that hosts have uploaded to this machine, under their SHA-256 digests. Each job
//! assembles a fresh bundle from the cache, so an unchanged file is sent only once.

use super::wire::{UploadEntry, UploadEntryKind};
use crate::bundle::build_site;
use crate::cleanup::{self, CleanupItem, CleanupRegistration};
use anyhow::{Context, Result, ensure};
use bench_core::folders;
use sha2::{Digest, Sha256};
use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MAX_CACHE_BYTES: u64 = 20 << 30;
/// A file that was used within this time is never evicted, because a running job may be about to
/// copy it.
const MIN_AGE_TO_EVICT: Duration = Duration::from_secs(3600);
/// A job's folder of this age is assumed to belong to a job that was killed, and is removed.
const ABANDONED_JOB_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// Returns the fixed modification time that every cached file is given. A different time reveals
/// that something has written to the file.
fn unmodified_mtime() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
}

/// The folder on a remote machine that holds uploaded files by digest, and the working folders of
/// jobs.
#[derive(Clone)]
pub struct ReceivedUploadCache {
    root: PathBuf,
}

/// A remote job's working folder. It is removed when this value is dropped, or by the cleanup
/// process if the runner is killed.
pub struct JobFolder {
    pub path: PathBuf,
    _cleanup: CleanupRegistration,
}

impl Drop for JobFolder {
    fn drop(&mut self) {
        let _ = folders::remove(&self.path);
    }
}

/// Returns the time since the file's status last changed (its ctime).
fn age(metadata: &fs::Metadata) -> Duration {
    let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime() as u64);
    changed.elapsed().unwrap_or_default()
}

impl ReceivedUploadCache {
    pub fn at(root: &Path) -> ReceivedUploadCache {
        ReceivedUploadCache {
            root: root.to_owned(),
        }
    }

    pub fn file_path(&self, name: &str) -> PathBuf {
        self.root.join("files").join(name)
    }

    /// Creates the job's folder, and writes this process's id there so that `bench clean` can stop
    /// the job.
    pub fn create_job_folder(&self, job: &str) -> Result<JobFolder> {
        let path = self.root.join("jobs").join(job);
        let folder = JobFolder {
            _cleanup: cleanup::register(CleanupItem::Folder(path.clone())),
            path,
        };
        folders::replace_file(
            &folder.path.join("process"),
            std::process::id().to_string().as_bytes(),
        )?;
        Ok(folder)
    }

    /// Whether the cache has a file `name` that passes `is_intact`. If so, its permissions are set
    /// again, which updates its ctime and so marks it as recently used.
    pub fn check_and_touch(&self, name: &str, is_intact: impl Fn(&fs::Metadata) -> bool) -> bool {
        let path = self.file_path(name);
        path.metadata()
            .is_ok_and(|it| is_intact(&it) && fs::set_permissions(&path, it.permissions()).is_ok())
    }

    /// Returns the indices of the entries that the host must send. Files with the same contents are
    /// listed once.
    pub fn missing_entries(&self, entries: &[UploadEntry]) -> Vec<usize> {
        let mut seen = HashSet::new();
        let is_missing = |index: &usize| match &entries[*index].kind {
            UploadEntryKind::File { digest, size } => {
                seen.insert(digest)
                    && !self.check_and_touch(digest, |it| {
                        it.len() == *size && it.modified().ok() == Some(unmodified_mtime())
                    })
            }
            UploadEntryKind::Folder | UploadEntryKind::Link(_) => false,
        };
        (0..entries.len()).filter(is_missing).collect()
    }

    /// Reads one file's contents from `source`, checks its digest, and adds it to the cache. The
    /// file is first written in `job_folder`.
    pub fn receive_file(
        &self,
        entry: &UploadEntry,
        source: &mut impl Read,
        job_folder: &Path,
    ) -> Result<()> {
        let UploadEntryKind::File { digest, size } = &entry.kind else {
            return Ok(());
        };
        let mut file = tempfile::NamedTempFile::new_in(job_folder)?;
        let (mut hash, mut chunk, mut source) =
            (Sha256::new(), vec![0; 1 << 16], source.take(*size));
        while let length @ 1.. = source.read(&mut chunk)? {
            hash.update(&chunk[..length]);
            file.write_all(&chunk[..length])?;
        }
        ensure!(
            hex::encode(hash.finalize()) == *digest,
            "{} did not arrive whole; try again",
            entry.path.as_path().display()
        );
        file.as_file().set_modified(unmodified_mtime())?;
        file.persist(self.file_path(digest))?;
        Ok(())
    }

    /// Replaces the folder `root` with a bundle that is assembled from these entries and the cached
    /// files.
    pub fn assemble_bundle(&self, entries: &[UploadEntry], root: &Path) -> Result<()> {
        folders::remove(root)?;
        fs::create_dir(root)?;
        for entry in entries {
            let path = root.join(entry.path.as_path());
            self.create_entry(entry, &path)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        // Set the folders' permissions last, since a folder may be read-only.
        for entry in entries
            .iter()
            .rev()
            .filter(|it| matches!(it.kind, UploadEntryKind::Folder))
        {
            fs::set_permissions(
                root.join(entry.path.as_path()),
                Permissions::from_mode(entry.mode),
            )?;
        }
        build_site::mark_as_received(root)
    }

    /// Creates the folder, symbolic link or file for `entry` at `path`. A file is always copied,
    /// because what a launch wrote through a hard link would reach other jobs.
    fn create_entry(&self, entry: &UploadEntry, path: &Path) -> std::io::Result<()> {
        let cached = match &entry.kind {
            UploadEntryKind::Folder => return fs::create_dir(path),
            UploadEntryKind::Link(target) => {
                return std::os::unix::fs::symlink(target.as_path(), path);
            }
            UploadEntryKind::File { digest, .. } => self.file_path(digest),
        };
        fs::copy(cached, path)?;
        File::open(path)?.set_modified(entry.modified)?;
        fs::set_permissions(path, Permissions::from_mode(entry.mode))
    }

    /// Evicts the least recently used files that exceed the cache's size limit, and removes the
    /// folders of abandoned jobs.
    pub fn trim(&self) {
        let entries_of = |folder: &str| {
            let entries = fs::read_dir(self.root.join(folder))
                .into_iter()
                .flatten()
                .flatten();
            entries.filter_map(|it| Some((it.path(), it.metadata().ok()?)))
        };
        let mut files = Vec::from_iter(entries_of("files"));
        files.sort_by_key(|it| std::cmp::Reverse(it.1.ctime()));
        let mut bytes = 0;
        let surplus = files.into_iter().filter(|(_, it)| {
            bytes += it.len();
            bytes > MAX_CACHE_BYTES && age(it) > MIN_AGE_TO_EVICT
        });
        for (path, _) in
            surplus.chain(entries_of("jobs").filter(|it| age(&it.1) > ABANDONED_JOB_AGE))
        {
            let _ = folders::remove(&path);
        }
    }
}
