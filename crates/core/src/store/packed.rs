//! Packs a record into short log lines, and reassembles it from them. A container's log may be all
//! that comes back from a run, and such logs truncate long lines.
//!
//! Each line reads `BENCH_RECORD <checksum> <n>/<count> <base64 of gzipped JSON> .`

use super::{decode, encode};
use crate::model::{Plan, Record};
use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use regex::Regex;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::LazyLock;

pub const MARKER: &str = "BENCH_RECORD";
/// The number of base64 characters in one log line. It leaves room for a timestamp and a prefix in
/// logs that truncate lines at 500 characters.
const CHUNK_CHARS: usize = 360;
const MAX_UNPACKED_BYTES: u64 = 512 << 20;

pub fn compress(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder
        .write_all(text.as_bytes())
        .and_then(|()| encoder.finish())
        .expect("writes to memory")
}

pub fn decompress(bytes: &[u8]) -> std::io::Result<String> {
    let mut text = String::new();
    GzDecoder::new(bytes)
        .take(MAX_UNPACKED_BYTES)
        .read_to_string(&mut text)?;
    Ok(text)
}

/// Encodes the record as `BENCH_RECORD` log lines.
pub fn lines(record: &Record) -> Vec<String> {
    let packed = compress(&encode::to_json(record));
    let checksum = crc32fast::hash(&packed);
    let chunks = base64_chunks(&packed);
    let count = chunks.len();
    let lines = (1..).zip(chunks);
    lines
        .map(|(number, chunk)| format!("{MARKER} {checksum:08x} {number}/{count} {chunk} ."))
        .collect()
}

/// Encodes the bytes as base64, in chunks that each fit on one log line.
pub(super) fn base64_chunks(bytes: &[u8]) -> Vec<String> {
    bytes
        .chunks(CHUNK_CHARS / 4 * 3)
        .map(|chunk| STANDARD.encode(chunk))
        .collect()
}

/// Estimates how many log lines the record of a planned run will take. The byte counts in the
/// formula are the compressed sizes of launches and results with noisy values.
pub fn expected_lines(plan: &Plan, rounds: usize, metrics: usize) -> usize {
    let launches = plan.cells.len() * plan.sides.len() * rounds;
    let results = plan.cells.len() * plan.candidates().count() * metrics;
    (launches * (24 + 16 * metrics) + 90 * results) / (CHUNK_CHARS * 3 / 4)
}

/// One parsed `BENCH_RECORD` log line, which carries one chunk of a compressed record.
#[derive(Debug, Clone, Copy)]
pub struct RecordChunk<'a> {
    /// The CRC-32 of the whole compressed record, in hexadecimal.
    pub record_checksum: &'a str,
    /// This chunk's position among the record's `count` chunks, counted from 1.
    number: usize,
    count: usize,
    base64: &'a str,
}

impl<'a> RecordChunk<'a> {
    /// Parses the chunk in a log line, ignoring any prefix that the log added.
    pub fn find(line: &'a str) -> Option<RecordChunk<'a>> {
        static CHUNK: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"BENCH_RECORD +([0-9a-f]{8}) +([0-9]{1,7})/([0-9]{1,7}) +([A-Za-z0-9+/=]*)")
                .expect("valid")
        });
        let (_, [record_checksum, number, count, base64]) = CHUNK.captures(line)?.extract();
        Some(RecordChunk {
            record_checksum,
            number: number.parse().ok()?,
            count: count.parse().ok()?,
            base64,
        })
    }
}

/// The chunks of one record that were found in a log, by chunk number. They share a checksum, and
/// may arrive in any order and more than once.
#[derive(Debug, Default)]
pub struct RecordChunks<'a>(BTreeMap<usize, RecordChunk<'a>>);

impl<'a> RecordChunks<'a> {
    /// Adds a chunk. Of two copies the longer is kept, since the log may have truncated the other.
    pub fn add(&mut self, chunk: RecordChunk<'a>) {
        let kept = self.0.entry(chunk.number).or_insert(chunk);
        if chunk.base64.len() > kept.base64.len() {
            *kept = chunk;
        }
    }

    /// Joins the chunks, verifies the checksum and decodes the record.
    pub fn to_record(&self) -> Result<Record> {
        let first = self.0.values().next().context("the log holds no record")?;
        let missing = first.count.saturating_sub(self.0.len());
        ensure!(
            missing == 0,
            "the record in the log is damaged: {missing} of its {} lines are missing",
            first.count
        );
        let text: String = self.0.values().map(|chunk| chunk.base64).collect();
        let packed = STANDARD.decode(text).unwrap_or_default();
        let is_intact = format!("{:08x}", crc32fast::hash(&packed)) == first.record_checksum;
        ensure!(
            is_intact,
            "the record in the log is damaged: its checksum does not match"
        );
        decode::from_json(&decompress(&packed).context("the record in the log is damaged")?)
    }
}
