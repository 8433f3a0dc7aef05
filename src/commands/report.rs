//! Implements `bench report`, which renders results that were measured earlier. It reads saved
//! records, journals and logs, and can apply the `--fail-if-slower` gate to them without measuring
//! again.

use super::gate_overrides::GateOverrides;
use super::output::OutputOptions;
use anyhow::{Context, Result};
use bench_core::analysis::gate;
use bench_core::model::{Record, RecordStatus, Search};
use bench_core::store::{self, import, records};
use bench_core::{exit, folders, refuse, text};
use indexmap::IndexMap;
use std::path::{Path, PathBuf};

pub fn report(files: &[PathBuf], gate: &GateOverrides, mut output: OutputOptions) -> Result<u8> {
    let files = &files
        .iter()
        .map(|file| resolve_last_alias(file))
        .collect::<Result<Vec<_>>>()?;
    let stdin = Path::new("/dev/stdin");
    let inputs = files
        .iter()
        .map(|file| if file == Path::new("-") { stdin } else { file });
    // Ignore a `--json` path that is also an input: `BENCH_JSON` may still be set from the run that
    // is being reported.
    output.record_file.take_if(|path| {
        inputs
            .clone()
            .any(|input| folders::is_same_file(path, input))
    });
    output.check()?;
    output.refuse_overwriting(inputs)?;
    let mut records = match read_all(files)? {
        SavedResults::Records(records) => records,
        SavedResults::Search(search) => {
            if gate.fail_if_slower_pct.is_some() {
                refuse!(
                    "a gate (--fail-if-slower) judges a comparison, and this is a {}; drop it",
                    search.kind
                );
            }
            output.check_for_search()?;
            match &output.record_file {
                Some(path) if !search.is_finished && records::holds_a_result(path) => {
                    records::warn_of_kept_result(path)
                }
                Some(path) => {
                    folders::replace_file(path, store::search::to_json(&search).as_bytes())?
                }
                None => {}
            }
            return output.present_search(&search).map(|()| exit::SUCCESS);
        }
    };
    records.iter_mut().for_each(|record| gate.apply(record));
    output.save_and_present(&records)?;
    Ok(exit::worst(records.iter().map(|record| {
        gate::exit_code(record, gate.fail_if_slower_pct)
    })))
}

/// Resolves the argument `last`, unless a file has that name. It is the newest saved record of the
/// checkout that the user is in or, outside a checkout, the newest of all.
fn resolve_last_alias(file: &Path) -> Result<PathBuf> {
    if file != Path::new("last") || file.exists() {
        return Ok(file.to_owned());
    }
    #[cfg(feature = "host")]
    let addresses = bench_host::source::addresses_of_checkout(&std::env::current_dir()?);
    #[cfg(not(feature = "host"))]
    let addresses = Vec::new();
    let saved = records::saved_paths(&folders::data());
    if saved.is_empty() {
        refuse!("there are no saved records yet; `bench compare` makes one");
    }
    let mut newest_first = saved.into_iter().rev();
    let Some(newest) = newest_first.find(|it| addresses.is_empty() || is_of_any(it, &addresses))
    else {
        refuse!("no saved record is of this project; `bench list` shows the others' files")
    };
    tracing::info!("the newest record is {}", newest.display());
    Ok(newest)
}

/// Whether the saved `file` is of a repository with one of these addresses. One that cannot be read
/// counts, so that an older record is never shown in its place.
fn is_of_any(file: &Path, addresses: &[String]) -> bool {
    let plain = |address: &str| {
        address
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .to_owned()
    };
    let is_ours = |record: &Record| {
        addresses
            .iter()
            .any(|it| plain(it) == plain(&record.plan().program.repository))
    };
    match read_all(&[file.to_owned()]) {
        Ok(SavedResults::Records(records)) => records.iter().any(is_ours),
        Ok(SavedResults::Search(search)) => search.records().any(is_ours),
        Err(_) => true,
    }
}

/// The contents of saved result files: either the records of comparisons, or one search through
/// commits (a bisection or a history).
pub enum SavedResults {
    Records(Vec<Record>),
    Search(Box<Search>),
}

/// Reads the results in `files`. A run that appears more than once, in one file or in several, is
/// returned only once.
pub fn read_all(files: &[PathBuf]) -> Result<SavedResults> {
    let mut records = Vec::new();
    for file in files {
        let name = if file == Path::new("-") {
            "stdin".into()
        } else {
            file.file_stem().unwrap_or_default().to_string_lossy()
        };
        let text = text::read(file, import::MAX_BYTES)?;
        let error_context = || format!("cannot report {}", file.display());
        if let Some(search) = store::search::from_json(import::find_json(&text).unwrap_or(&text))
            .transpose()
            .with_context(error_context)?
        {
            if files.len() > 1 {
                refuse!(
                    "{} holds a {}; report it by itself",
                    file.display(),
                    search.kind
                );
            }
            return Ok(SavedResults::Search(search.into()));
        }
        records.extend(import::read(&text, &name).with_context(error_context)?);
    }
    let mut by_id: IndexMap<String, Record> = IndexMap::new();
    for record in records {
        // Prefer a run's finished record to a partial one, such as a copy of its journal that was
        // made while it was still running.
        let replaces = |kept: &Record| {
            kept.status() == RecordStatus::Partial && record.status() != RecordStatus::Partial
        };
        if by_id.get(&record.plan().id).is_none_or(replaces) {
            by_id.insert(record.plan().id.clone(), record);
        }
    }
    Ok(SavedResults::Records(by_id.into_values().collect()))
}
