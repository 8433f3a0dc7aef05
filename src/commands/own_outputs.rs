//! Remembers which reports bench has written, so that it can tell its own file in a working tree from
//! the user's work. The data folder holds a digest of the latest content of each path.

use anyhow::Result;
use bench_core::store::import;
use bench_core::{folders, text};
use std::path::{Path, PathBuf};

fn digest_file(path: &Path) -> Option<PathBuf> {
    let name = text::digest(path.canonicalize().ok()?.as_os_str().as_encoded_bytes());
    Some(folders::data().join("outputs").join(&name[..32]))
}

pub fn write(path: &Path, report: &str) -> Result<()> {
    folders::replace_file(path, report.as_bytes())?;
    if let Some(file) = digest_file(path) {
        // Without this note, the user is only asked to delete the report next time.
        let _ = folders::replace_file(&file, text::digest(report).as_bytes());
    }
    Ok(())
}

/// Whether the file is empty, a record, a search, or a report that is still as bench wrote it.
pub fn includes(path: &Path) -> bool {
    let Ok(content) = text::read(path, import::MAX_BYTES) else {
        return false;
    };
    let noted = digest_file(path).and_then(|it| std::fs::read_to_string(it).ok());
    let is_stored_by_bench =
        content.starts_with(['{', '[']) && content.contains("\"bench_version\"");
    content.is_empty() || is_stored_by_bench || noted == Some(text::digest(&content))
}
