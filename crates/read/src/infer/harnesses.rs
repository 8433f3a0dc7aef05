//! Recognises the results of known benchmark frameworks (harnesses) for `bench init`. It looks in
//! the command's output, and in any file that the command names and writes. Such results need no
//! guessed pattern, since bench has a built-in reader for each harness.

use super::draft_metric::DraftMetric;
use super::transcript::CommandTranscript;
use crate::readers::harness::table;
use crate::readers::{HARNESSES, Harness, MAX_DOCUMENT_BYTES};
use bench_core::text;
use std::path::Path;
use std::time::SystemTime;

/// Returns a draft metric for each harness whose results are in the output or in a result file,
/// followed by those for its extra columns.
pub fn metrics(
    transcript: &CommandTranscript,
    possible_files: &PossibleResultFiles,
) -> Vec<DraftMetric> {
    let files = possible_files.written(&transcript.folder);
    let mut metrics = Vec::new();
    for harness in HARNESSES.iter().filter(|it| it.name != table::HARNESS.name) {
        // Prefer a result file to the printed output, as it has more digits and fuller names.
        let file = files
            .iter()
            .find(|(_, content)| harness.has_rows_in(content.lines()));
        if file.is_some() || harness.has_rows_in(transcript.lines.iter().map(String::as_str)) {
            if let Some((pattern, advice)) = harness.advice_if_printed.filter(|_| file.is_none()) {
                let pattern = regex::Regex::new(pattern).expect("valid");
                if transcript.lines.iter().any(|line| pattern.is_match(line)) {
                    tracing::warn!("{advice}");
                }
            }
            metrics.push(DraftMetric {
                format: Some(harness.name),
                file: file.map(|(name, _)| name.clone()),
                ..DraftMetric::default()
            });
        }
    }
    let extra: Vec<DraftMetric> = metrics
        .iter()
        .flat_map(extra_column_metrics)
        .filter(|it| transcript.rows_read_by(it).is_some())
        .collect();
    metrics.extend(extra);
    metrics
}

/// Returns a metric for each extra column that the harness of `main_metric` can report, such as
/// Go's `B/op`.
fn extra_column_metrics(main_metric: &DraftMetric) -> Vec<DraftMetric> {
    let is_its_harness = |harness: &&Harness| main_metric.format == Some(harness.name);
    let columns = HARNESSES
        .iter()
        .filter(is_its_harness)
        .flat_map(|harness| harness.extra_column_metric_names);
    columns
        .map(|(column, name)| DraftMetric {
            name: Some((*name).to_owned()),
            column: Some(column),
            ..main_metric.clone()
        })
        .collect()
}

/// The arguments of a command that might name its result file. Each is paired with the file's
/// modification time before the command ran, or `None` if there was no such file.
pub struct PossibleResultFiles(Vec<(String, Option<SystemTime>)>);

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata()
        .ok()
        .filter(|it| it.is_file())?
        .modified()
        .ok()
}

impl PossibleResultFiles {
    /// Collects the possible file names in `command`. Only relative paths below `folder` count,
    /// because each revision must write its own copy of the file.
    pub fn named_in(command: &[String], folder: &Path) -> PossibleResultFiles {
        let names = command.iter().flat_map(|word| word.split([' ', '=']));
        let inside_folder =
            names.filter(|name| Path::new(name).is_relative() && !name.contains(".."));
        PossibleResultFiles(
            inside_folder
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
                    text::read(&folder.join(name), MAX_DOCUMENT_BYTES).ok()?,
                ))
            })
            .collect()
    }
}
