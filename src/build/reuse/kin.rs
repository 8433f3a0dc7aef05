//! The stored builds that differ from a new one in nothing but their source.

use crate::build::store::{Receipt, Store};
use anyhow::Result;
use std::path::{Path, PathBuf};

const MOST: usize = 16;

#[derive(Default)]
pub struct Kin {
    /// The newest first.
    pub entries: Vec<PathBuf>,
}

fn mark(entry: &Path, lineage: &str) -> PathBuf {
    entry.join(format!("kin-{}", &lineage[..32]))
}

impl Kin {
    /// A `lineage` is a digest of all that goes into a build, but for the commit.
    pub fn find(store: &Store, lineage: &str) -> Kin {
        let marked = store.entries().filter_map(|entry| {
            mark(&entry, lineage).metadata().ok()?;
            let finished = Receipt::path_in(&entry).metadata().ok()?.modified().ok()?;
            Some((finished, entry))
        });
        let mut marked = Vec::from_iter(marked);
        marked.sort();
        let newest = marked.into_iter().rev().map(|(_, entry)| entry);
        let fresh = newest.filter(|entry| store.fresh_receipt_in(entry).is_some());
        Kin {
            entries: fresh.take(MOST).collect(),
        }
    }

    pub fn join(entry: &Path, lineage: &str) -> Result<()> {
        crate::folders::empty_file(&mark(entry, lineage))
    }
}
