//! `bench report`.

use super::output::Output;
use crate::analysis::gate;
use crate::model::Record;
use crate::store::import;
use crate::{exit, refuse, text};
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub fn report(
    files: &[PathBuf],
    fail_if_slower_pct: Option<f64>,
    mut output: Output,
) -> Result<u8> {
    // BENCH_JSON may still name the record of the run that is being reported.
    output.json.take_if(|path| files.contains(path));
    output.check()?;
    if let Some(path) = output.file.as_ref().filter(|path| files.contains(path)) {
        refuse!(
            "--output would overwrite {}, which is being read; choose another name",
            path.display()
        );
    }
    let mut records = read_all(files)?;
    for record in &mut records {
        let spec = &mut record.measurements.plan.spec;
        spec.fail_if_slower_pct = fail_if_slower_pct.or(spec.fail_if_slower_pct);
    }
    output.save_and_present(&records)?;
    Ok(exit::worst(
        records
            .iter()
            .map(|record| gate::exit_code(record, fail_if_slower_pct)),
    ))
}

/// A run that stands in several files, or twice in one, counts once.
pub fn read_all(files: &[PathBuf]) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    for file in files {
        let name = if file == Path::new("-") {
            "stdin".into()
        } else {
            file.file_stem().unwrap_or_default().to_string_lossy()
        };
        let text = text::read(file, import::MAX_BYTES)?;
        records.extend(
            import::read(&text, &name)
                .with_context(|| format!("cannot report {}", file.display()))?,
        );
    }
    let mut ids = HashSet::new();
    records.retain(|record| ids.insert(record.plan().id.clone()));
    Ok(records)
}
