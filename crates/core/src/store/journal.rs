//! Writes and replays the journal, which lets a run's launches survive a crash. The journal is the
//! record's file while the run is in progress: an initial record, followed by one JSON line for
//! each update. The finished record replaces it.

use super::format1 as file;
use super::{decode, encode, records};
use crate::analysis;
use crate::model::{
    Assessment, Finding, MeasurementUpdate, Measurements, Plan, Record, RecordStatus,
};
use anyhow::{Context, Result};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);

/// The append-only file to which a run in progress writes each update to its measurements.
pub struct Journal {
    /// The open file, or `None` once a write has failed.
    file: Option<File>,
    last_synced: Instant,
}

impl Journal {
    pub fn start(measurements: &Measurements, path: &Path) -> Result<Journal> {
        records::write(&initial_record(measurements), path)?;
        let file = File::options().append(true).open(path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Journal {
            file: Some(file),
            last_synced: Instant::now(),
        })
    }

    /// Appends one update. A write error, such as a full disk, stops the journal but not the run.
    pub fn append(&mut self, plan: &Plan, update: &MeasurementUpdate) {
        let Some(file) = &mut self.file else { return };
        let mut written = file.write_all(line(plan, update).as_bytes());
        if written.is_ok() && self.last_synced.elapsed() >= SYNC_INTERVAL {
            written = file.sync_data();
            self.last_synced = Instant::now();
        }
        if let Err(error) = written {
            tracing::warn!("the journal stops here ({error}); measuring goes on");
            self.file = None;
        }
    }
}

/// Returns the record that a journal starts with, which has no results yet.
pub(super) fn initial_record(measurements: &Measurements) -> Record {
    Record {
        measurements: measurements.clone(),
        assessment: Assessment::default(),
    }
}

/// Returns the line that a journal gains from one update.
pub(super) fn line(plan: &Plan, update: &MeasurementUpdate) -> String {
    serde_json::to_string(&encode::update(plan, update)).expect("an update is plain data") + "\n"
}

/// Returns whether the record is the first line of a journal rather than a finished record.
pub(super) fn is_initial_record(record: &file::StoredRecord) -> bool {
    record.status == RecordStatus::Partial
        && record.launches.is_empty()
        && record.results.is_empty()
}

/// Rebuilds a run's record by applying a journal's update lines to its initial record. The last
/// line may be incomplete, as after a crash; any other unreadable line is an error.
pub(super) fn replay(record: file::StoredRecord, updates: &str) -> Result<Record> {
    let mut measurements = decode::measurements_only(record)?;
    let lines: Vec<&str> = updates
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    for (index, line) in lines.iter().enumerate() {
        let damaged = || format!("line {} of the journal is damaged", index + 2);
        let stored = match serde_json::from_str(line) {
            Err(_) if index + 1 == lines.len() => {
                measurements.findings.push(Finding::TruncatedJournal);
                break;
            }
            parsed => parsed.with_context(damaged)?,
        };
        measurements.apply(decode::update(&measurements, stored).with_context(damaged)?);
    }
    decode::number_rounds(&mut measurements.launches);
    Ok(analysis::assess(measurements))
}
