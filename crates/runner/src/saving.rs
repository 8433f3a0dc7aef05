//! Saves a run's record, and the journal that stands in for it until the run ends. Every record is
//! kept in the data folder. A `--json` file gets it too, unless that would lose a result.

use anyhow::Result;
use bench_core::model::{Measurements, Record};
use bench_core::store::journal::Journal;
use bench_core::store::records;
use bench_core::{exit, folders, refuse};
use std::path::Path;

/// Where a run saves its record.
#[derive(Debug, Clone, Copy)]
pub enum RecordDestination<'a> {
    /// A new file in bench's data folder.
    DataFolder,
    /// The same, and the file that `--json` names.
    File(&'a Path),
    /// Only this file, or else the data folder, in a job whose host saves the record on the user's
    /// own machine.
    Job(Option<&'a Path>),
    /// Nothing is saved, because the caller stores the record itself.
    Nowhere,
}

impl RecordDestination<'_> {
    /// Starts the run's journal. There is none if no record is wanted, or if the data folder cannot
    /// be written. A full disk or an unwritable `--json` file is an error.
    pub(crate) fn start_journal(self, measurements: &Measurements) -> Result<Option<Journal>> {
        let file = match self {
            RecordDestination::Nowhere => return Ok(None),
            RecordDestination::DataFolder => None,
            RecordDestination::File(path) => Some(path).filter(|it| !records::holds_a_result(it)),
            RecordDestination::Job(file) => file,
        };
        let default_path = records::default_path(&folders::data(), &measurements.plan);
        match (
            Journal::start(measurements, file.unwrap_or(&default_path)),
            self,
        ) {
            (Ok(journal), _) => Ok(Some(journal)),
            (Err(error), _) if file.is_some() => {
                refuse!("{error:#}; give --json a file that can be written")
            }
            (Err(_), RecordDestination::File(_)) => Ok(None),
            (Err(error), _) if folders::is_out_of_space(&error) => Err(anyhow::anyhow!(
                "{error:#}; make room, or give --json a file on another disk"
            )),
            (Err(error), _) => {
                tracing::warn!("{error:#}; no record will be kept unless you pass --json FILE");
                Ok(None)
            }
        }
    }

    pub(crate) fn save(self, record: &Record, has_a_journal: bool) {
        let default_path = records::default_path(&folders::data(), record.plan());
        let (saved, is_kept) = match self {
            RecordDestination::DataFolder if has_a_journal => {
                (records::save(record, &default_path), false)
            }
            RecordDestination::Job(file) if has_a_journal => {
                (records::write(record, file.unwrap_or(&default_path)), false)
            }
            RecordDestination::DataFolder
            | RecordDestination::Job(_)
            | RecordDestination::Nowhere => return,
            RecordDestination::File(path)
                if !records::has_a_result(record) && records::holds_a_result(path) =>
            {
                records::warn_of_kept_result(path);
                (records::save(record, &default_path), false)
            }
            RecordDestination::File(path) => {
                let copy = records::write(record, &default_path);
                let copy = copy.inspect_err(|error| {
                    tracing::warn!("the data folder has no copy of the record: {error:#}")
                });
                (records::save(record, path), copy.is_ok())
            }
        };
        if let Err(error) = saved {
            let advice = match is_kept {
                true => format!("the record is at {} instead", default_path.display()),
                false => {
                    "the record is lost, but for what the journal there holds; make room".into()
                }
            };
            exit::report_lost_output(&anyhow::anyhow!("{error:#}; {advice}"));
        }
    }
}
