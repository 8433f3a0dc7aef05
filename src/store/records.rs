//! Where finished records are kept.

use super::encode::to_json;
use crate::folders;
use crate::model::{Plan, Record};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// `data` is bench's data folder.
pub fn usual_path(data: &Path, plan: &Plan) -> PathBuf {
    path_of(data, &plan.started, &plan.subject.name, &plan.id)
}

pub fn path_of(data: &Path, started: &str, program: &str, id: &str) -> PathBuf {
    let safe = |text: &str, length: usize| -> String {
        text.chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(length)
            .collect()
    };
    let name = [safe(started, 40), safe(program, 40), safe(id, 8)].join("-");
    data.join("records").join(format!("{name}.json"))
}

/// The newest last.
pub fn saved(data: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(data.join("records"))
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

pub fn write(record: &Record, path: &Path) -> Result<()> {
    folders::replace_file(path, (to_json(record) + "\n").as_bytes())
}

/// Writes it, and says where.
pub fn save(record: &Record, path: &Path) -> Result<()> {
    write(record, path)?;
    tracing::info!("record saved: {}", path.display());
    Ok(())
}

/// For a file that we wrote ourselves, and can do without.
pub fn open(path: &Path) -> Option<Record> {
    super::decode::from_json(&std::fs::read_to_string(path).ok()?).ok()
}
