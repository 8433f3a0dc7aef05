//! Provides the folder in which first launches and parents keep the installed modules that they have
//! compiled, if their Python keeps no bytecode itself. No measured launch uses it.

use crate::cache::{self, CacheSection};
use std::fs::File;
use std::sync::LazyLock;

/// Returns the folder's path for bench's child processes. It is empty if the cache cannot be written.
pub(super) fn path() -> String {
    static FOLDER: LazyLock<Option<File>> = LazyLock::new(|| {
        let folder = CacheSection::Bytecode.folder().join("python");
        std::fs::create_dir_all(&folder).ok()?;
        cache::mark_used(&folder);
        File::open(folder).ok()
    });
    FOLDER
        .as_ref()
        .map(super::path_for_children)
        .unwrap_or_default()
}
