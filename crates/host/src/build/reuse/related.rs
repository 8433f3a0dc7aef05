//! Finds the stored builds that differ from a new one only in their source code. Only these may
//! supply it with compiler output, since they used the same command and toolchain.

use crate::build::store::{BuildReceipt, BuildStore};
use anyhow::Result;
use std::path::{Path, PathBuf};

const MAX_RELATED_BUILDS: usize = 16;

/// The stored builds that differ from a new build only in their source code, and whose compiler
/// output it may therefore reuse.
#[derive(Default)]
pub struct RelatedBuilds {
    /// The builds' folders in the store, the newest first.
    pub entries: Vec<PathBuf>,
}

fn marker_path(entry: &Path, reuse_key: &str) -> PathBuf {
    entry.join(format!("kin-{}", &reuse_key[..32]))
}

impl RelatedBuilds {
    /// Finds the newest valid builds in `store` that have this `reuse_key`, a digest of everything
    /// that goes into a build except its source.
    pub fn find(store: &BuildStore, reuse_key: &str) -> RelatedBuilds {
        let marked = store.entries().filter_map(|entry| {
            if !marker_path(&entry, reuse_key).exists() {
                return None;
            }
            let finished_at = BuildReceipt::path_in(&entry)
                .metadata()
                .ok()?
                .modified()
                .ok()?;
            Some((finished_at, entry))
        });
        let mut marked = Vec::from_iter(marked);
        marked.sort();
        let newest = marked.into_iter().rev().map(|(_, entry)| entry);
        let valid = newest.filter(|entry| store.valid_receipt_in(entry).is_some());
        RelatedBuilds {
            entries: valid.take(MAX_RELATED_BUILDS).collect(),
        }
    }

    /// Marks the build in `entry`, so that later builds with the same `reuse_key` find it.
    pub fn register(entry: &Path, reuse_key: &str) -> Result<()> {
        bench_core::folders::write_empty_file(&marker_path(entry, reuse_key))
    }
}
