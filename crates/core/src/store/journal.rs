//! Writes and replays the journal, which lets a run's launches survive a crash. The journal is the
//! record's file while the run is in progress: an initial record, followed by one JSON line for
//! each change. The finished record replaces it.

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

/// The append-only file to which a run in progress writes each change to its measurements.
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

    /// Appends one change. A write error, such as a full disk, stops the journal but not the run.
    pub fn append(&mut self, plan: &Plan, change: &MeasurementUpdate) {
        let Some(file) = &mut self.file else { return };
        let mut written = file.write_all(line(plan, change).as_bytes());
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

pub(super) fn line(plan: &Plan, change: &MeasurementUpdate) -> String {
    serde_json::to_string(&encode::change(plan, change)).expect("a change is plain data") + "\n"
}

/// Returns whether the record is the first line of a journal rather than a finished record.
pub(super) fn is_initial_record(record: &file::StoredRecord) -> bool {
    record.status == RecordStatus::Partial
        && record.launches.is_empty()
        && record.results.is_empty()
}

/// Rebuilds a run's record by applying a journal's change lines to its initial record. The last
/// line may be incomplete, as after a crash; any other unreadable line is an error.
pub(super) fn replay(mut record: file::StoredRecord, changes: &str) -> Result<Record> {
    let lines: Vec<&str> = changes
        .lines()
        .filter(|line| !line.trim().is_empty())
        .collect();
    let mut is_torn = false;
    for (index, line) in lines.iter().enumerate() {
        match serde_json::from_str(line) {
            Ok(change) => apply(&mut record, change),
            Err(_) if index + 1 == lines.len() => is_torn = true,
            Err(error) => {
                return Err(error)
                    .with_context(|| format!("line {} of the journal is damaged", index + 2));
            }
        }
    }
    let mut measurements = decode::measurements_only(record)?;
    if is_torn {
        measurements.findings.push(Finding::TruncatedJournal);
    }
    Ok(analysis::assess(measurements))
}

fn apply(record: &mut file::StoredRecord, change: file::StoredMeasurementUpdate) {
    match change {
        file::StoredMeasurementUpdate::Machine(machine) => record.machine = machine,
        file::StoredMeasurementUpdate::Metric(index, metric) => {
            replace_or_push(&mut record.metrics, index, metric)
        }
        file::StoredMeasurementUpdate::Cell(index, cell) => {
            replace_or_push(&mut record.cells, index, cell)
        }
        file::StoredMeasurementUpdate::Launch(launch) => {
            record.seconds = launch.start_s + launch.seconds;
            record.launches.push(launch);
        }
        file::StoredMeasurementUpdate::Kernels(new) => record.kernels.extend(new),
        file::StoredMeasurementUpdate::Traced(launch) => record.traced.push(launch),
        file::StoredMeasurementUpdate::Unmeasured(launch) => record.unmeasured.push(launch),
        file::StoredMeasurementUpdate::Restart(cell) => {
            let discarded = record.launches.extract_if(.., |launch| launch.cell == cell);
            record
                .unmeasured
                .extend(discarded.map(|launch| file::StoredUnmeasuredLaunch {
                    cell,
                    side: launch.side,
                    purpose: file::StoredLaunchPurpose::Prime,
                    start_s: launch.start_s,
                    seconds: launch.seconds,
                }));
            record
                .unmeasured
                .sort_by(|one, other| one.start_s.total_cmp(&other.start_s));
        }
        file::StoredMeasurementUpdate::Failure(failure) => record.failures.push(failure),
        file::StoredMeasurementUpdate::Warning(warning) => record.warnings.push(warning),
    }
}

fn replace_or_push<T>(list: &mut Vec<T>, index: usize, item: T) {
    match list.get_mut(index) {
        Some(old) => *old = item,
        None => list.push(item),
    }
}
