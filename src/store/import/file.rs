//! Tells JSON from a log, and reads either.

use super::log::from_log;
use crate::model::Record;
use crate::refuse;
use crate::store::{decode, journal, result_line};
use anyhow::Result;
use serde::de::IgnoredAny;

pub const MAX_BYTES: usize = 256 << 20;

/// `name` is the file's, and names the machine of a log that does not say.
pub fn read(text: &str, name: &str) -> Result<Vec<Record>> {
    if let Some(json) = json_in(text) {
        return from_json(json);
    }
    let mut found = from_log(text);
    for problem in &found.problems {
        tracing::warn!("{name}: {problem}");
    }
    if found.records.is_empty()
        && (text.contains("BENCH_BISECT ") || text.contains("BENCH_HISTORY "))
    {
        refuse!("{name} is what a search printed; give its saved record, which `bench list` shows");
    }
    if found.records.is_empty() {
        refuse!(
            "{name} holds no whole record and no result; \
             give a saved record, or a log up to its BENCH_RESULT line"
        );
    }
    for record in &mut found.records {
        let machine = &mut record.measurements.machine;
        if machine.name.is_empty() {
            machine.name = name.to_owned();
        }
    }
    Ok(found.records)
}

/// The whole text, or what is fenced in a comment that a record was pasted into.
pub fn json_in(text: &str) -> Option<&str> {
    let mut json = text.trim();
    if let Some((_, fenced)) = text
        .split("```")
        .nth(1)
        .and_then(|block| block.split_once('\n'))
        && fenced.trim().starts_with(['{', '['])
        && !text.contains(result_line::MARK)
    {
        json = fenced.trim();
    }
    let opening: String = json
        .chars()
        .filter(|c| !c.is_whitespace())
        .take(11)
        .collect();
    let is_json = opening.trim_start_matches('[').starts_with("{\"");
    // A log may start with a program's own JSON.
    let is_a_log = text.contains(&format!("\n{}", result_line::MARK));
    (is_json && !is_a_log).then_some(json)
}

/// Records and arrays of them, one after another; or a journal, which takes all that follows it.
fn from_json(mut text: &str) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    while !text.is_empty() {
        let (document, rest) = first_document(text);
        text = rest;
        if document.starts_with('[') {
            for record in serde_json::from_str::<Vec<serde_json::Value>>(document)? {
                records.push(decode::from_json(&record.to_string())?);
            }
            continue;
        }
        let file = decode::parse(document)?;
        if journal::is_an_opening(&file) {
            records.push(journal::replay(file, rest)?);
            break;
        }
        records.push(decode::record(file)?);
    }
    Ok(records)
}

/// One that is broken takes the whole text, so that parsing it says what is wrong.
fn first_document(text: &str) -> (&str, &str) {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let end = match documents.next() {
        Some(Ok(_)) => documents.byte_offset(),
        _ => text.len(),
    };
    (&text[..end], text[end..].trim_start())
}
