//! Implements `bench report`, which renders results that were measured earlier. It reads saved
//! records, journals and logs, and can apply a gate to them without measuring
//! again.

use super::gate_overrides::GateOverrides;
use super::output::OutputOptions;
use anyhow::{Context, Result};
use bench_core::analysis::gate;
use bench_core::model::{Record, RecordStatus, Search};
use bench_core::store::{self, attempts, import, records};
use bench_core::{exit, folders, refuse, text};
use indexmap::IndexMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub fn report(files: &[PathBuf], gate: &GateOverrides, mut output: OutputOptions) -> Result<u8> {
    let files = &files
        .iter()
        .map(|file| resolve_alias(file))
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
    let wants_patch = std::mem::take(&mut output.wants_patch);
    output.check()?;
    output.refuse_overwriting(inputs)?;
    let saved = read_all(files)?;
    if wants_patch {
        return output
            .present_patch(&patch_of(&saved)?)
            .map(|()| exit::SUCCESS);
    }
    let mut records = match saved {
        SavedResults::Records(records) => records,
        SavedResults::Search(search) => {
            if gate.gate().is_some() {
                refuse!(
                    "a gate (--fail-if-slower, --require-faster) judges a comparison, and this is a {}; drop it",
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
    Ok(exit::worst(
        records
            .iter()
            .map(|record| gate::exit_code(record, gate.gate())),
    ))
}

/// Returns the changes of the working tree that a comparison has measured.
fn patch_of(saved: &SavedResults) -> Result<Vec<u8>> {
    let SavedResults::Records(records) = saved else {
        refuse!("a search measures only commits, so it has no patch; ask git for them");
    };
    let sides = records.iter().flat_map(|it| &it.plan().sides);
    let commits = BTreeSet::from_iter(sides.map(|it| &it.commit));
    let mut patches = Vec::from_iter(commits.into_iter().filter_map(|it| attempts::patch_of(it)));
    match (patches.pop(), patches.len()) {
        (Some(patch), 0) => Ok(patch),
        (Some(_), _) => refuse!("that holds several working trees; report one attempt at a time"),
        (None, _) => refuse!(
            "this machine has no patch for that record; one is kept only for uncommitted changes, and \
             only where they were made"
        ),
    }
}

/// Returns the addresses of the checkout that the user is in. There are none outside a checkout.
pub fn this_projects_addresses() -> Result<Vec<String>> {
    #[cfg(feature = "host")]
    return Ok(bench_host::source::addresses_of_checkout(
        &std::env::current_dir()?,
    ));
    #[cfg(not(feature = "host"))]
    Ok(Vec::new())
}

/// Resolves the arguments `last` and `attempt/NAME`, unless a file has that name. They are looked for
/// among the records of the checkout that the user is in or, outside a checkout, among all.
fn resolve_alias(file: &Path) -> Result<PathBuf> {
    let attempt = file
        .to_str()
        .and_then(|it| it.strip_prefix(attempts::PREFIX));
    if file.exists() || (file != Path::new("last") && attempt.is_none()) {
        return Ok(file.to_owned());
    }
    let addresses = this_projects_addresses()?;
    if let Some(name) = attempt {
        let Some((path, _)) = attempts::find(name, &addresses) else {
            refuse!(
                "no record of this project has the label or id `{name}`; `bench list` shows them"
            )
        };
        return Ok(path);
    }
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
    let is_ours = |record: &Record| records::is_of_any(record, addresses);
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
