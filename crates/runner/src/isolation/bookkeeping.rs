//! Recognises the files that tools keep for their own sake. They hold none of a side's work.

use crate::bundle::environment;
use std::path::Path;

fn has_suffix(path: &Path, suffix: &str) -> bool {
    (path.as_os_str().as_encoded_bytes()).ends_with(suffix.as_bytes())
}

/// Whether this is one of the locks and indexes by which Cargo tracks its downloads.
pub fn is_cargos(path: &Path) -> bool {
    let is_hidden = (path.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
    is_hidden && path.parent() == Some(&environment::cargo_home())
}

/// Whether SQLite makes such a file beside a database, as it may even to read that.
pub fn is_a_databases_journal(path: &Path) -> bool {
    ["-wal", "-shm", "-journal"]
        .iter()
        .any(|it| has_suffix(path, it))
}

pub fn is_named_as_a_lock(path: &Path) -> bool {
    has_suffix(path, "lock")
}
