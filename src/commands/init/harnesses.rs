//! Metrics for the harnesses whose results a command printed, or wrote to a file that it names.

use super::draft::Metric;
use super::transcript::Transcript;
use crate::readers::{HARNESSES, Harness, MAX_DOCUMENT};
use crate::text;
use std::path::Path;
use std::time::SystemTime;

pub fn metrics(transcript: &Transcript, command: &[String], started: SystemTime) -> Vec<Metric> {
    let files = result_files(&transcript.folder, command, started);
    let mut metrics = Vec::new();
    for harness in HARNESSES {
        // A file has more digits and fuller names.
        let file = files
            .iter()
            .find(|(_, content)| harness.has_rows_in(content.lines()));
        if file.is_some() || harness.has_rows_in(transcript.lines.iter().map(String::as_str)) {
            metrics.push(Metric {
                format: Some(harness.name),
                file: file.map(|(name, _)| name.clone()),
                ..Metric::default()
            });
        }
    }
    let further: Vec<Metric> = metrics
        .iter()
        .flat_map(further_columns)
        .filter(|it| transcript.reads(it).is_some())
        .collect();
    metrics.extend(further);
    metrics
}

fn further_columns(usual: &Metric) -> Vec<Metric> {
    let is_it = |harness: &&Harness| usual.format == Some(harness.name);
    let columns = HARNESSES
        .iter()
        .filter(is_it)
        .flat_map(|harness| harness.also);
    columns
        .map(|(column, name)| Metric {
            name: Some((*name).to_owned()),
            column: Some(column),
            ..usual.clone()
        })
        .collect()
}

/// With their content. Each side writes its own, so they must lie below the folder that it runs in.
fn result_files(folder: &Path, command: &[String], started: SystemTime) -> Vec<(String, String)> {
    let names = command.iter().flat_map(|word| word.split([' ', '=']));
    let is_below = |name: &&str| Path::new(name).is_relative() && !name.contains("..");
    let read = |name: &str| {
        let path = folder.join(name);
        let is_new = path
            .metadata()
            .is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|time| time >= started));
        Some((
            name.to_owned(),
            is_new.then(|| text::read(&path, MAX_DOCUMENT).ok())??,
        ))
    };
    names.filter(is_below).filter_map(read).collect()
}
