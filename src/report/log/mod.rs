//! Records out of whatever users hand us: a record, a journal, our log, or the shell tool's.

mod block;
mod result_lines;

use super::line;
use crate::record::packed::{Assembly, Piece};
use crate::record::{Record, journal};
use crate::{analysis, refuse};
use anyhow::Result;
use indexmap::IndexMap;

pub const MAX_BYTES: usize = 256 << 20;

/// `name` is the file's, and names the machine of a log that does not say.
pub fn read(text: &str, name: &str) -> Result<Vec<Record>> {
    // A record that was pasted into a comment.
    let fenced = text.split("```").nth(1).and_then(|block| Some(block.split_once('\n')?.1.trim()));
    let trimmed =
        fenced.filter(|block| block.starts_with(['{', '[']) && !text.contains(line::MARK)).unwrap_or(text.trim());
    let opening: String = trimmed.chars().filter(|c| !c.is_whitespace()).take(11).collect();
    let is_json = opening.trim_start_matches('[').starts_with("{\"") && !text.contains(&format!("\n{}", line::MARK));
    if is_json {
        return from_json(trimmed);
    }
    let found = from_log(text);
    for problem in &found.problems {
        tracing::warn!("{name}: {problem}");
    }
    if found.records.is_empty() {
        refuse!(
            "{name} holds no whole record and no result; give a saved record, or a log up to its BENCH_RESULT line"
        );
    }
    let named = |mut record: Record| {
        if record.machine.name.is_empty() {
            record.machine.name = name.to_owned();
        }
        record
    };
    Ok(found.records.into_iter().map(named).collect())
}

fn from_json(text: &str) -> Result<Vec<Record>> {
    use serde::de::IgnoredAny;
    if text.starts_with('[') {
        let all: Vec<serde_json::Value> = serde_json::from_str(text)?;
        return all.iter().map(|record| Record::from_json(&record.to_string())).collect();
    }
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let end = if matches!(documents.next(), Some(Ok(_))) { documents.byte_offset() } else { text.len() };
    let (record, rest) = (Record::from_json(&text[..end])?, text[end..].trim_start());
    if record.launches.is_empty() && record.results.is_empty() && record.status == crate::record::Status::Partial {
        let mut record = journal::replay(record, rest)?;
        analysis::conclude(&mut record);
        return Ok(vec![record]);
    }
    let others = if rest.is_empty() { Vec::new() } else { from_json(rest)? };
    Ok([record].into_iter().chain(others).collect())
}

#[derive(Debug, Default)]
pub struct Found {
    pub records: Vec<Record>,
    pub problems: Vec<String>,
}

pub fn from_log(text: &str) -> Found {
    // Browsers and chats keep a log's alignment with spaces that do not break.
    let plain = anstream::adapter::strip_str(text).to_string().replace('\u{a0}', " ");
    let lines: Vec<&str> = plain.split(['\n', '\r']).collect();
    let mut assemblies: IndexMap<&str, (usize, Assembly)> = IndexMap::new();
    for (at, piece) in lines.iter().enumerate().filter_map(|(at, line)| Some((at, Piece::find(line)?))) {
        assemblies.entry(piece.checksum).or_insert((at, Assembly::default())).1.add(piece);
    }
    let (mut placed, mut problems) = (Vec::new(), Vec::new());
    for (at, assembly) in assemblies.values() {
        match assembly.record() {
            Ok(record) => placed.push((*at, record)),
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    // What a whole record already says is not read again from the lines that follow it.
    let known: Vec<String> = placed.iter().flat_map(|(_, record)| line::all(std::slice::from_ref(record))).collect();
    let mut readable = result_lines::read(&lines, &known.iter().map(String::as_str).collect());
    readable.iter_mut().for_each(|(_, record)| {
        record.warnings.extend(problems.iter().map(|it| format!("{it}; this is the readable result")))
    });
    placed.extend(readable);
    placed.extend(block::shell_tool_runs(&lines, &mut problems));
    placed.sort_by_key(|(at, _)| *at);
    Found { records: placed.into_iter().map(|(_, record)| record).collect(), problems }
}
