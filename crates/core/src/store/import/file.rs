//! Decides whether a file holds JSON (records or a journal) or a log, and reads its records
//! accordingly. The decision goes by content, since the text may have been piped in or pasted.

use super::log::from_log;
use crate::model::Record;
use crate::refuse;
use crate::store::{decode, journal, result_line};
use anyhow::Result;
use serde::de::IgnoredAny;

pub const MAX_BYTES: usize = 256 << 20;

/// Reads all records in a file's text. `name` is the file's name: it appears in messages, and
/// serves as the machine's name if a log gives none.
pub fn read(text: &str, name: &str) -> Result<Vec<Record>> {
    if let Some(json) = find_json(text) {
        return from_json(json);
    }
    let mut imported = from_log(text);
    for problem in &imported.problems {
        tracing::warn!("{name}: {problem}");
    }
    if imported.records.is_empty()
        && (text.contains("BENCH_BISECT ") || text.contains("BENCH_HISTORY "))
    {
        refuse!("{name} is what a search printed; give its saved record, which `bench list` shows");
    }
    if imported.records.is_empty() {
        refuse!(
            "{name} holds no whole record and no result; \
             give a saved record, or a log up to its result line"
        );
    }
    for record in &mut imported.records {
        let machine = &mut record.measurements.machine;
        if machine.name.is_empty() {
            machine.name = name.to_owned();
        }
    }
    Ok(imported.records)
}

/// Returns the JSON in the text, or `None` if the text is a log. The JSON is either the whole text
/// or its first Markdown code block, as when a record was pasted into a comment.
pub fn find_json(text: &str) -> Option<&str> {
    let mut json = text.trim();
    if let Some((_, fenced)) = text
        .split("```")
        .nth(1)
        .and_then(|block| block.split_once('\n'))
        && fenced.trim().starts_with(['{', '['])
        && !text.contains(result_line::MARKER)
    {
        json = fenced.trim();
    }
    let opening: String = json
        .chars()
        .filter(|c| !c.is_whitespace())
        .take(11)
        .collect();
    let is_json = opening.trim_start_matches('[').starts_with("{\"");
    // A log can begin with JSON that the benchmarked program printed.
    let is_a_log = text.contains(&format!("\n{}", result_line::MARKER));
    (is_json && !is_a_log).then_some(json)
}

/// Reads a sequence of JSON records and arrays of records. If a journal's initial record is among
/// them, all the remaining text is read as that journal's updates.
fn from_json(mut text: &str) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    while !text.is_empty() {
        let (document, rest) = split_first_json_value(text);
        text = rest;
        if document.starts_with('[') {
            for record in serde_json::from_str::<Vec<serde_json::Value>>(document)? {
                records.push(decode::from_json(&record.to_string())?);
            }
            continue;
        }
        let file = decode::parse(document)?;
        if journal::is_initial_record(&file) {
            records.push(journal::replay(file, rest)?);
            break;
        }
        records.push(decode::record(file)?);
    }
    Ok(records)
}

/// Splits the text into its first JSON value and the rest. If that value is malformed, the whole
/// text is returned as the value, so that the caller's parser reports the error.
fn split_first_json_value(text: &str) -> (&str, &str) {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let end = match documents.next() {
        Some(Ok(_)) => documents.byte_offset(),
        _ => text.len(),
    };
    (&text[..end], text[end..].trim_start())
}
