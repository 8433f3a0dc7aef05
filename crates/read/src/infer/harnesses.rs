//! Recognises the results of known benchmark frameworks (harnesses) for `bench init`. It looks in
//! the command's output, and in any file that the command names and writes. Such results need no
//! guessed pattern, since bench has a built-in reader for each harness.

use super::metric::Metric;
use super::transcript::Transcript;
use crate::readers::{HARNESSES, Harness, MAX_DOCUMENT};
use bench_core::text;
use std::path::Path;
use std::time::SystemTime;

pub fn metrics(transcript: &Transcript, named: &NamedFiles) -> Vec<Metric> {
    let files = named.written(&transcript.folder);
    let mut metrics = Vec::new();
    for harness in HARNESSES {
        // Prefer a result file to the printed output, as it has more digits and fuller names.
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
    let extra: Vec<Metric> = metrics
        .iter()
        .flat_map(further_columns)
        .filter(|it| transcript.reads(it).is_some())
        .collect();
    metrics.extend(extra);
    metrics
}

/// Returns a metric for each extra column that the harness of `main_metric` can report, such as
/// Go's `B/op`.
fn further_columns(main_metric: &Metric) -> Vec<Metric> {
    let is_its_harness = |harness: &&Harness| main_metric.format == Some(harness.name);
    let columns = HARNESSES
        .iter()
        .filter(is_its_harness)
        .flat_map(|harness| harness.also);
    columns
        .map(|(column, name)| Metric {
            name: Some((*name).to_owned()),
            column: Some(column),
            ..main_metric.clone()
        })
        .collect()
}

/// The arguments of a command that might name its result file. Each is paired with the file's
/// modification time before the command ran, or `None` if there was no such file.
pub struct NamedFiles(Vec<(String, Option<SystemTime>)>);

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata()
        .ok()
        .filter(|it| it.is_file())?
        .modified()
        .ok()
}

impl NamedFiles {
    /// Collects the possible file names in `command`. Only relative paths below `folder` count,
    /// because each revision must write its own copy of the file.
    pub fn by(command: &[String], folder: &Path) -> NamedFiles {
        let names = command.iter().flat_map(|word| word.split([' ', '=']));
        let below = names.filter(|name| Path::new(name).is_relative() && !name.contains(".."));
        NamedFiles(
            below
                .map(|name| (name.to_owned(), modified(&folder.join(name))))
                .collect(),
        )
    }

    /// Returns the name and content of each file that the command has created or modified.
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
