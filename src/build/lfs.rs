//! What a tree lacks because it is in Git LFS.

use crate::model::{Finding, SideId};
use crate::source::Exported;
use crate::words;
use serde::{Deserialize, Serialize};

/// Files of a tree whose content is in Git LFS, and so is not there.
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

    /// Also warns of them.
    pub fn among(exported: &Exported, side: SideId) -> Option<LfsPointers> {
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
