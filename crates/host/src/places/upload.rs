//! Prepares a bundle for upload to another machine. Each file is identified by its SHA-256 digest,
//! so that the remote end can ask for only the files that it has not cached. The sides are sent as
//! they were built, without what launches here wrote into them.

use anyhow::{Context, Result};
use bench_core::folders;
use bench_core::model::BundleManifest;
use bench_core::store::manifest;
use bench_runner::bundle::as_built::{self, FileKind};
use bench_runner::bundle::{INPUTS, side_folder};
use bench_runner::cleanup::{self, CleanupItem, CleanupRegistration};
use bench_runner::remote::job::wire::{UploadEntry, UploadEntryKind};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// A snapshot of a bundle's files, ready to be sent to a remote machine.
pub struct BundleUpload {
    /// A folder of links to the bundle's files, named by digest. The links let other runs use the
    /// bundle while this job waits in a queue.
    links_folder: tempfile::TempDir,
    _cleanup: CleanupRegistration,
    /// The bundle's folders, files and symbolic links. Each folder comes before its contents.
    pub entries: Vec<UploadEntry>,
}

impl BundleUpload {
    pub fn file_path(&self, digest: &str) -> PathBuf {
        self.links_folder.path().join(digest)
    }

    /// Lists and hashes the files of the bundle at `root`. The caller must hold the bundle's lock.
    pub fn prepare(root: &Path, manifest: &BundleManifest) -> Result<BundleUpload> {
        let mut files = Vec::new();
        for side in manifest.sides.keys().map(side_folder) {
            for (entry, source) in as_built::files(&root.join(&side))? {
                files.push((Path::new(&side).join(entry.path()), entry, source));
            }
        }
        for entry in as_built::list_parts(root, &[INPUTS, manifest::FILE_NAME])? {
            let (path, source) = (entry.path().to_owned(), root.join(entry.path()));
            files.push((path, entry, source));
        }
        let links_folder = tempfile::Builder::new()
            .prefix(".sending-")
            .tempdir_in(root)
            .or_else(|_| folders::private_scratch("bench-sending-"))?;
        let _cleanup = cleanup::register(CleanupItem::Folder(links_folder.path().to_owned()));
        let mut entries = Vec::new();
        for (path, entry, source) in files {
            let kind = match entry.kind {
                FileKind::Folder => UploadEntryKind::Folder,
                FileKind::Link(target) => UploadEntryKind::Link(target),
                FileKind::File { size } => {
                    let digest = cached_digest(&source)
                        .with_context(|| format!("cannot read {}", source.display()))?;
                    let link = links_folder.path().join(&digest);
                    if !link.exists() {
                        std::fs::hard_link(&source, &link)
                            .or_else(|_| std::os::unix::fs::symlink(&source, &link))?;
                    }
                    UploadEntryKind::File { digest, size }
                }
            };
            entries.push(UploadEntry {
                path: path.into(),
                kind,
                mode: entry.mode,
                modified: entry.modified,
            });
        }
        Ok(BundleUpload {
            links_folder,
            _cleanup,
            entries,
        })
    }
}

/// Returns a file's SHA-256 digest. The digests of large files are remembered, because a bisection
/// or history sends the same inputs with every comparison.
fn cached_digest(path: &Path) -> std::io::Result<String> {
    const MIN_CACHED_BYTES: u64 = 16 << 20;
    type FileIdentity = (PathBuf, u64, i64, i64);
    static CACHE: Mutex<BTreeMap<FileIdentity, String>> = Mutex::new(BTreeMap::new());
    let metadata = path.metadata()?;
    let identity = (
        path.to_owned(),
        metadata.ino(),
        metadata.mtime(),
        metadata.mtime_nsec(),
    );
    let mut cache = CACHE.lock().expect("the digest cache is not poisoned");
    if let Some(digest) = cache.get(&identity) {
        return Ok(digest.clone());
    }
    let mut hash = Sha256::new();
    std::io::copy(&mut File::open(path)?, &mut hash)?;
    let digest = hex::encode(hash.finalize());
    if metadata.len() > MIN_CACHED_BYTES {
        cache.insert(identity, digest.clone());
    }
    Ok(digest)
}
