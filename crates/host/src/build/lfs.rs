//! Reports the Git LFS files of an exported tree whose content is not on this machine. bench does
//! not download it, so the build sees only pointer files, and the user must be warned.

use crate::source::ExportedTree;
use bench_core::model::{Finding, SideId};
use bench_core::words;
use serde::{Deserialize, Serialize};

/// A summary of the files in a tree that hold only a Git LFS pointer instead of their content: how
/// many there are, and the path of one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LfsPointers {
    count: usize,
    example: String,
}

impl LfsPointers {
    pub fn finding(self, side: SideId) -> Finding {
        Finding::LfsPointers {
            side,
            count: self.count,
            example: self.example,
        }
    }

    /// Summarises the LFS pointers in an exported tree, and logs a warning. Returns `None` if there
    /// are none.
    pub fn find_and_warn(exported: &ExportedTree, side: SideId) -> Option<LfsPointers> {
        let paths = &exported.lfs_pointers;
        let first = paths.first()?;
        let pointers = LfsPointers {
            count: paths.len(),
            example: first.display().to_string(),
        };
        tracing::warn!("{}", words::finding(&pointers.clone().finding(side)));
        Some(pointers)
    }
}
