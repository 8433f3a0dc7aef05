//! A bundle as a list of its files, each known by its content.

use crate::bundle::{INPUTS, side_folder};
use crate::guardian::{self, Charge, Watched};
use crate::model::Manifest;
use crate::places::guest::wire::{Entry, Kind};
use crate::store::manifest;
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub struct Parcel {
    /// Links to its files, by their digest, so that the bundle is free for other runs while a job is queued.
    files: tempfile::TempDir,
    _watched: Watched,
    /// A folder comes before what it holds.
    pub entries: Vec<Entry>,
}

impl Parcel {
    pub fn file(&self, digest: &str) -> PathBuf {
        self.files.path().join(digest)
    }

    /// The caller holds the bundle's lock.
    pub fn of(root: &Path, manifest: &Manifest) -> Result<Parcel> {
        let parts = manifest
            .sides
            .keys()
            .map(side_folder)
            .chain([INPUTS, manifest::FILE_NAME].map(String::from));
        let mut entries = Vec::new();
        let files = tempfile::Builder::new()
            .prefix(".sending-")
            .tempdir_in(root)
            .or_else(|_| tempfile::tempdir())?;
        let _watched = guardian::watch(Charge::Folder(files.path().to_owned()));
        for found in parts
            .map(|it| root.join(it))
            .filter(|it| it.exists())
            .flat_map(walkdir::WalkDir::new)
        {
            let found = found?;
            let (path, metadata) = (found.path(), found.metadata()?);
            let kind = if metadata.is_dir() {
                Kind::Folder
            } else if metadata.is_symlink() {
                Kind::Link(path.read_link()?.into())
            } else if metadata.is_file() {
                let digest = digest_of(path, &metadata)
                    .with_context(|| format!("cannot read {}", path.display()))?;
                let link = files.path().join(&digest);
                if !link.exists() {
                    std::fs::hard_link(path, &link)
                        .or_else(|_| std::os::unix::fs::symlink(path, &link))?;
                }
                Kind::File {
                    digest,
                    size: metadata.len(),
                }
            } else {
                continue;
            };
            let path = path.strip_prefix(root)?.to_owned().into();
            entries.push(Entry {
                path,
                kind,
                mode: metadata.mode(),
                modified: metadata.modified()?,
            });
        }
        Ok(Parcel {
            files,
            _watched,
            entries,
        })
    }
}

/// A search sends the same large inputs with every comparison.
fn digest_of(path: &Path, metadata: &Metadata) -> std::io::Result<String> {
    const LARGE: u64 = 16 << 20;
    type Identity = (PathBuf, u64, i64, i64);
    static KNOWN: Mutex<BTreeMap<Identity, String>> = Mutex::new(BTreeMap::new());
    let identity = (
        path.to_owned(),
        metadata.ino(),
        metadata.mtime(),
        metadata.mtime_nsec(),
    );
    let mut known = KNOWN.lock().expect("nothing panics with it");
    if let Some(digest) = known.get(&identity) {
        return Ok(digest.clone());
    }
    let mut hash = Sha256::new();
    std::io::copy(&mut File::open(path)?, &mut hash)?;
    let digest = hex::encode(hash.finalize());
    if metadata.len() > LARGE {
        known.insert(identity, digest.clone());
    }
    Ok(digest)
}
