//! The record's file while a run goes on: the record as it began, then one change a line.
//! The finished record takes its place.

use super::{Change, Record};
use crate::folders;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const SYNC_EVERY: Duration = Duration::from_secs(1);

pub struct Journal {
    file: Option<File>,
    synced: Instant,
}

pub fn default_path(record: &Record) -> PathBuf {
    let safe =
        |text: &str| text.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect::<String>();
    let id: String = safe(&record.id).chars().take(8).collect();
    folders::data().join("records").join(format!("{}-{}-{id}.json", safe(&record.started), safe(&record.subject.name)))
}

pub fn save(record: &Record, path: &Path) -> Result<()> {
    folders::replace_file(path, format!("{}\n", record.to_json()).as_bytes())?;
    tracing::info!("record saved: {}", path.display());
    Ok(())
}

impl Journal {
    pub fn start(record: &Record, path: &Path) -> Result<Journal> {
        folders::replace_file(path, format!("{}\n", record.to_json()).as_bytes())?;
        let file =
            File::options().append(true).open(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Journal { file: Some(file), synced: Instant::now() })
    }

    /// A full disk ends the journal, not the run.
    pub fn append(&mut self, change: &Change) {
        let Some(file) = &mut self.file else { return };
        let line = format!("{}\n", serde_json::to_string(change).expect("a change is plain data"));
        let mut written = file.write_all(line.as_bytes());
        if written.is_ok() && self.synced.elapsed() >= SYNC_EVERY {
            written = file.sync_data();
            self.synced = Instant::now();
        }
        if let Err(error) = written {
            tracing::warn!("the journal stops here ({error}); measuring goes on");
            self.file = None;
        }
    }
}

/// Applies the lines that follow a journal's first. Only the last may be torn.
pub fn replay(mut record: Record, changes: &str) -> Result<Record> {
    let mut lines = changes.lines().filter(|line| !line.trim().is_empty()).enumerate().peekable();
    while let Some((index, line)) = lines.next() {
        match serde_json::from_str(line) {
            Ok(change) => record.apply(change),
            Err(_) if lines.peek().is_none() => {
                record.warnings.push("the journal's last line was cut short".to_owned())
            }
            Err(error) => return Err(error).with_context(|| format!("line {} of the journal is damaged", index + 2)),
        }
    }
    record.validate()?;
    Ok(record)
}
