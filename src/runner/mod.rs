//! `bench run`: measures a bundle on this machine, with real processes, and keeps the record.

pub mod container;
mod header;
mod launcher;
mod machine;
mod options;
mod progress;

pub use options::Options;

use crate::bundle::Bundle;
use crate::gpu::{self, telemetry::Telemetry};
use crate::interrupt::Interrupt;
use crate::measure::{self, Event};
use crate::record::journal::{self, Journal};
use crate::record::{Record, Subject};
use crate::{process, text};
use anyhow::Result;
use launcher::ProcessLauncher;
use progress::Progress;
use std::path::Path;

const PINNED_CPUS_PER_GPU: usize = 2;

/// Prints the header through `print`, measures, and saves the record at `record_path` or in the data folder.
pub async fn run(
    bundle: &Bundle,
    options: &Options,
    record_path: Option<&Path>,
    print: fn(&str),
    interrupt: &Interrupt,
) -> Result<Record> {
    let (manifest, recipe) = (&bundle.manifest, &bundle.recipe);
    let mut record = options.plan(manifest, recipe)?;
    record.subject = Subject {
        name: manifest.name.clone(),
        repository: manifest.repository.clone(),
        recipe_origin: manifest.recipe_origin.clone(),
        recipe: without_secrets("", serde_json::to_value(recipe)?),
        hash_rate_fields: recipe.workload().is_some(),
        timer_advice: recipe.workload().map(|workload| workload.timer_advice().to_owned()),
    };
    print(&header::render(bundle, options, &record)?);
    header::warn_of_size(&record, options, recipe.metrics.len());

    let _claim = recipe.gpu.map(|_| gpu::announce_use()).inspect(|(_, shared)| {
        if *shared {
            let notice = "another bench is measuring on this machine's GPU, so both results may be noisy";
            tracing::warn!("{notice}");
            record.warnings.push(notice.to_owned());
        }
    });
    if let Some(kind) = recipe.gpu.filter(|_| !options.skip_gpu_check) {
        interrupt.or(gpu::check::require(kind)).await?;
    }
    let telemetry = recipe.gpu.and_then(|_| Telemetry::open());
    record.machine = machine::describe(telemetry.as_ref());
    if options.pin.unwrap_or(recipe.pin) {
        let near = telemetry.as_ref().map(Telemetry::near_cpus).unwrap_or_default();
        let count =
            recipe.pin_cpus.map_or(PINNED_CPUS_PER_GPU, |count| count.get().into()) * record.machine.gpus.len().max(1);
        match process::pinning::reserve(&near, count) {
            Ok(cpus) => record.machine.pinned_cpus = cpus,
            Err(reason) => tracing::info!("not pinning: {reason}"),
        }
    }

    let path = record_path.map_or_else(|| journal::default_path(&record), Path::to_owned);
    let mut journal = match Journal::start(&record, &path) {
        Ok(journal) => Some(journal),
        Err(error) if record_path.is_some() => crate::refuse!("{error:#}; give --json a file that can be written"),
        Err(error) => {
            tracing::warn!("{error:#}; no record will be kept unless you pass --json FILE");
            None
        }
    };
    let mut launcher = ProcessLauncher::new(bundle, options, record.machine.pinned_cpus.clone(), telemetry, interrupt);
    let mut progress = Progress::default();
    let mut listener = |record: &Record, event: Event| {
        if let (Event::Changed(change), Some(journal)) = (&event, &mut journal) {
            journal.append(change);
        }
        progress.show(record, &event);
    };
    let record = measure::measure(record, recipe, &options.schedule, &mut launcher, &mut listener).await;
    if let Some(Err(error)) = journal.map(|_| journal::save(&record, &path)) {
        tracing::warn!("{error:#}; the journal there still holds the launches");
    }
    Ok(record)
}

fn without_secrets(key: &str, value: serde_json::Value) -> serde_json::Value {
    use serde_json::Value;
    match value {
        _ if text::names_a_secret(key) => "[hidden]".into(),
        Value::String(string) => text::without_secrets(&string).into(),
        Value::Array(items) => items.into_iter().map(|item| without_secrets("", item)).collect(),
        Value::Object(fields) => {
            let set = fields
                .into_iter()
                .filter(|(_, field)| !field.is_null() && field.as_array().is_none_or(|it| !it.is_empty()));
            set.map(|(key, field)| (key.clone(), without_secrets(&key, field))).collect()
        }
        other => other,
    }
}
