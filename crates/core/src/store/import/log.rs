//! Recovers the records of all runs in a log, which may be truncated or damaged. Each run is read
//! from the best source that survives: its packed `BENCH_RECORD` lines, or else its `BENCH_RESULT`
//! lines. The `BENCH_STEP` journal is used only if the log gives nothing else.

use super::{lost_results, profanity2_scripts, result_lines};
use crate::model::{Finding, Record};
use crate::store::packed::{RecordChunk, RecordChunks};
use crate::store::{journal_log, result_line};
use indexmap::IndexMap;
use std::collections::BTreeSet;

/// The records recovered from a log, with a message for each part that could not be read.
#[derive(Debug, Default)]
pub struct ImportedLog {
    pub records: Vec<Record>,
    pub problems: Vec<String>,
}

pub fn from_log(text: &str) -> ImportedLog {
    // Text copied from a browser or a chat may have non-breaking spaces in place of spaces.
    let plain = anstream::adapter::strip_str(text)
        .to_string()
        .replace('\u{a0}', " ");
    let lines: Vec<&str> = plain.split(['\n', '\r']).collect();
    let mut problems = Vec::new();
    let mut located = packed_records(&lines, &mut problems);

    let (intact, damaged) = (located.len(), problems.len());

    // Skip the result lines of runs whose packed record is intact, so that no run is read twice.
    let known_lines = located
        .iter()
        .flat_map(|(_, record)| result_line::lines(record, None));
    let from_result_lines = result_lines::read(
        &lines,
        &known_lines
            .map(|line| result_lines::normalised(&line))
            .collect::<BTreeSet<_>>(),
    );
    let mut lacks_results =
        damaged > from_result_lines.len() && (intact > 0 || from_result_lines.is_empty());
    for (line_index, record) in from_result_lines {
        let Some(mut record) = record else {
            lacks_results = true;
            continue;
        };
        let causes = problems.iter().take(3).cloned();
        record
            .measurements
            .findings
            .extend(causes.map(|cause| Finding::DamagedRecord { cause }));
        located.push((line_index, record));
    }
    located.extend(profanity2_scripts::read(&lines, &mut problems));
    lacks_results |= problems.len() > damaged
        || (intact == 0 && lost_results::detected_in_log(&lines, located.len()));
    for (_, record) in &mut located {
        let measurements = &mut record.measurements;
        measurements.is_from_incomplete_log |= lacks_results;
        // A failure already shows that results are missing, and already keeps the gate from
        // passing.
        if measurements.is_from_incomplete_log && measurements.failures.is_empty() {
            measurements.findings.push(Finding::ResultsLost);
        }
    }
    if located.is_empty() {
        located.extend(journal_log::read(&lines).map(|record| (0, record)));
    }
    located.sort_by_key(|(line_index, _)| *line_index);
    ImportedLog {
        records: located.into_iter().map(|(_, record)| record).collect(),
        problems,
    }
}

/// Decodes the intact `BENCH_RECORD` records in a log, each with the index of its first line. Each
/// damaged record adds a message to `problems`.
fn packed_records(lines: &[&str], problems: &mut Vec<String>) -> Vec<(usize, Record)> {
    let mut by_checksum: IndexMap<&str, (usize, RecordChunks)> = IndexMap::new();
    for (line_index, line) in lines.iter().enumerate() {
        if let Some(chunk) = RecordChunk::find(line) {
            let (_, chunks) = by_checksum
                .entry(chunk.record_checksum)
                .or_insert((line_index, RecordChunks::default()));
            chunks.add(chunk);
        }
    }
    let mut records = Vec::new();
    for (line_index, chunks) in by_checksum.values() {
        match chunks.to_record() {
            Ok(record) => records.push((*line_index, record)),
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    records
}
