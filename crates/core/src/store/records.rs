//! Saves and finds the records of finished runs. By default they are kept in the `records` folder
//! of bench's data folder, where `bench list` and `bench report` look for them.

use super::encode::to_json;
use super::import;
use crate::folders;
use crate::model::{Plan, Record, RecordStatus};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// Returns the path at which a run's record is saved by default, inside bench's data folder.
pub fn default_path(data_folder: &Path, plan: &Plan) -> PathBuf {
    path_of(data_folder, &plan.started, &plan.program.name, &plan.id)
}

/// Returns the path in bench's data folder for a record with this start time, program and id.
pub fn path_of(data_folder: &Path, started: &str, program: &str, id: &str) -> PathBuf {
    let safe = |text: &str, length: usize| -> String {
        text.chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(length)
            .collect()
    };
    let name = [safe(started, 40), safe(program, 40), safe(id, 8)].join("-");
    data_folder.join("records").join(format!("{name}.json"))
}

/// Lists the record files in bench's data folder, oldest first.
pub fn saved_paths(data_folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(data_folder.join("records"))
        .into_iter()
        .flatten()
        .flatten();
    let mut files = Vec::from_iter(
        entries
            .map(|entry| entry.path())
            .filter(|path| path.extension() == Some("json".as_ref())),
    );
    files.sort_by_cached_key(|path| {
        (
            path.metadata().and_then(|it| it.modified()).ok(),
            path.clone(),
        )
    });
    files
}

/// Whether the record is of a repository with one of these addresses. Without any, every record is.
pub fn is_of_any(record: &Record, addresses: &[String]) -> bool {
    fn plain(address: &str) -> &str {
        address.trim_end_matches('/').trim_end_matches(".git")
    }
    let own = plain(&record.plan().program.repository);
    addresses.is_empty() || addresses.iter().any(|it| plain(it) == own)
}

pub fn write(record: &Record, path: &Path) -> Result<()> {
    folders::replace_file(path, (to_json(record) + "\n").as_bytes())
}

/// Writes the record to `path`, and tells the user where it was saved.
pub fn save(record: &Record, path: &Path) -> Result<()> {
    write(record, path)?;
    tracing::info!("record saved: {}", path.display());
    Ok(())
}

/// Reads a record that bench wrote itself. It returns `None` on any error, so it suits only callers
/// that can do without the record.
pub fn open(path: &Path) -> Option<Record> {
    super::decode::from_json(&std::fs::read_to_string(path).ok()?).ok()
}

/// Whether the file holds a record that has a result, or a finished search. Only another such record
/// or search may replace it.
pub fn holds_a_result(path: &Path) -> bool {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    let Some(json) = import::find_json(&text) else {
        return false;
    };
    match super::search::from_json(json) {
        Some(search) => search.is_ok_and(|it| it.is_finished),
        None => import::read(json, "").is_ok_and(|records| records.iter().any(has_a_result)),
    }
}

pub fn has_a_result(record: &Record) -> bool {
    record.status() == RecordStatus::Complete
}

/// Tells the user that the `--json` file was left as it is.
pub fn warn_of_kept_result(path: &Path) {
    tracing::warn!(
        "{} still holds an earlier result, since only a finished record replaces one; \
         `bench report last` opens this run's",
        path.display()
    );
}
