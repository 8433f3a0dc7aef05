//! Finds the stored builds that differ from a new one only in their source code. Only these may
//! supply it with compiler output, since they used the same command and environment.

use crate::build::dependencies::BuildDependencies;
use crate::build::store::{BuildReceipt, BuildStore};
use anyhow::Result;
use std::path::{Path, PathBuf};

const MAX_RELATED_BUILDS: usize = 16;

/// The stored builds that differ from a new build only in their source code, and whose compiler
/// output it may therefore reuse.
#[derive(Clone, Default)]
pub struct RelatedBuilds {
    /// The builds' folders in the store, the newest first.
    pub entries: Vec<PathBuf>,
}

fn marker_path(entry: &Path, reuse_key: &str) -> PathBuf {
    entry.join(format!("kin-{}", &reuse_key[..32]))
}

impl RelatedBuilds {
    /// Finds the newest builds in `store` that have this `reuse_key`, a digest of everything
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
        RelatedBuilds {
            entries: newest.take(MAX_RELATED_BUILDS).collect(),
        }
    }

    /// Returns what the newest of the builds depends on, which is likely to be much the same.
    pub fn newest_dependencies(&self) -> BuildDependencies {
        let receipt = self.entries.first().and_then(|it| BuildReceipt::read(it));
        receipt
            .map(|it| it.metadata.dependencies)
            .unwrap_or_default()
    }

    /// Marks the build in `entry`, so that later builds with the same `reuse_key` find it.
    pub fn register(entry: &Path, reuse_key: &str) -> Result<()> {
        bench_core::folders::write_empty_file(&marker_path(entry, reuse_key))
    }
}
