//! Metrics for the harnesses whose results a command printed, or wrote to a file that it names.

use super::draft::Metric;
use super::transcript::Transcript;
use crate::readers::{HARNESSES, Harness, MAX_DOCUMENT};
use crate::text;
use std::path::Path;
use std::time::SystemTime;

pub fn metrics(transcript: &Transcript, named: &NamedFiles) -> Vec<Metric> {
    let files = named.written(&transcript.folder);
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

/// The words of a command that may be its result file, each with that file's time before the run.
pub struct NamedFiles(Vec<(String, Option<SystemTime>)>);

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata()
        .ok()
        .filter(|it| it.is_file())?
        .modified()
        .ok()
}

impl NamedFiles {
    /// Each side writes its own, so they must lie below the folder that it runs in.
    pub fn by(command: &[String], folder: &Path) -> NamedFiles {
        let names = command.iter().flat_map(|word| word.split([' ', '=']));
        let below = names.filter(|name| Path::new(name).is_relative() && !name.contains(".."));
        NamedFiles(
            below
                .map(|name| (name.to_owned(), modified(&folder.join(name))))
                .collect(),
        )
    }

    /// With their content.
    fn written(&self, folder: &Path) -> Vec<(String, String)> {
        let written = self
            .0
            .iter()
            .filter(|(name, before)| modified(&folder.join(name)) > *before);
        written
            .filter_map(|(name, _)| {
                Some((
                    name.clone(),
                    text::read(&folder.join(name), MAX_DOCUMENT).ok()?,
                ))
            })
            .collect()
    }
}
