//! The runs in a log, each from the best evidence that is left of it.

use super::{losses, result_lines, shell_tool};
use crate::model::{Finding, Record};
use crate::store::packed::{Assembly, Piece};
use crate::store::{result_line, steps};
use indexmap::IndexMap;
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub struct Found {
    pub records: Vec<Record>,
    pub problems: Vec<String>,
}

pub fn from_log(text: &str) -> Found {
    // Browsers and chats keep a log's alignment with spaces that do not break.
    let plain = anstream::adapter::strip_str(text)
        .to_string()
        .replace('\u{a0}', " ");
    let lines: Vec<&str> = plain.split(['\n', '\r']).collect();
    let mut problems = Vec::new();
    let mut placed = packed_records(&lines, &mut problems);

    let (whole, damaged) = (placed.len(), problems.len());

    // What a whole record already says is not read again from the lines that follow it.
    let known = placed
        .iter()
        .flat_map(|(_, record)| result_line::of_record(record, None));
    let readable = result_lines::read(
        &lines,
        &known
            .map(|line| result_lines::essence(&line))
            .collect::<BTreeSet<_>>(),
    );
    let mut lacks_results = damaged > readable.len() && (whole > 0 || readable.is_empty());
    for (at, record) in readable {
        let Some(mut record) = record else {
            lacks_results = true;
            continue;
        };
        let causes = problems.iter().take(3).cloned();
        record
            .measurements
            .findings
            .extend(causes.map(|cause| Finding::DamagedRecord { cause }));
        placed.push((at, record));
    }
    placed.extend(shell_tool::read(&lines, &mut problems));
    lacks_results |=
        problems.len() > damaged || (whole == 0 && losses::in_a_log(&lines, placed.len()));
    for (_, record) in &mut placed {
        let measurements = &mut record.measurements;
        measurements.lacks_results |= lacks_results;
        // A failure says enough, and no gate passes with one.
        if measurements.lacks_results && measurements.failures.is_empty() {
            measurements.findings.push(Finding::ResultsLost);
        }
    }
    if placed.is_empty() {
        placed.extend(steps::read(&lines).map(|record| (0, record)));
    }
    placed.sort_by_key(|(at, _)| *at);
    Found {
        records: placed.into_iter().map(|(_, record)| record).collect(),
        problems,
    }
}

/// Each with the number of its first line.
fn packed_records(lines: &[&str], problems: &mut Vec<String>) -> Vec<(usize, Record)> {
    let mut assemblies: IndexMap<&str, (usize, Assembly)> = IndexMap::new();
    for (at, line) in lines.iter().enumerate() {
        if let Some(piece) = Piece::find(line) {
            let (_, assembly) = assemblies
                .entry(piece.checksum)
                .or_insert((at, Assembly::default()));
            assembly.add(piece);
        }
    }
    let mut records = Vec::new();
    for (at, assembly) in assemblies.values() {
        match assembly.record() {
            Ok(record) => records.push((*at, record)),
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    records
}
