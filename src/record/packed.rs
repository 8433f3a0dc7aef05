//! The record as short lines in a log: `BENCH_RECORD <checksum> <n>/<count> <base64 of gzipped JSON> .`

use super::Record;
use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use regex::Regex;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::LazyLock;

pub const MARK: &str = "BENCH_RECORD";
/// A log keeps 1,000 lines; the rest are for the result block.
pub const LINES_THAT_SURVIVE: usize = 900;
/// Leaves room for a timestamp and a prefix before the cut at 500.
const PIECE: usize = 360;
const MAX_UNPACKED: u64 = 512 << 20;

pub fn lines(record: &Record) -> Vec<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let packed =
        encoder.write_all(record.to_json().as_bytes()).and_then(|()| encoder.finish()).expect("writes to memory");
    let (checksum, text) = (crc32fast::hash(&packed), STANDARD.encode(&packed));
    let count = text.len().div_ceil(PIECE);
    let piece = |index: usize| &text[index * PIECE..text.len().min((index + 1) * PIECE)];
    (0..count).map(|index| format!("{MARK} {checksum:08x} {}/{count} {} .", index + 1, piece(index))).collect()
}

/// About how many log lines a run's record and result take, from the packed size of noisy launches.
pub fn expected_lines(launches: usize, metrics: usize, results: usize) -> usize {
    launches.saturating_mul(24 + 16 * metrics).saturating_add(90 * results) / (PIECE * 3 / 4) + 2 * results
}

#[derive(Debug, Clone, Copy)]
pub struct Piece<'a> {
    pub checksum: &'a str,
    number: usize,
    count: usize,
    text: &'a str,
}

impl<'a> Piece<'a> {
    pub fn find(line: &'a str) -> Option<Piece<'a>> {
        static PIECE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"BENCH_RECORD +([0-9a-f]{8}) +([0-9]{1,7})/([0-9]{1,7}) +([A-Za-z0-9+/=]*)").expect("valid")
        });
        let (_, [checksum, number, count, text]) = PIECE.captures(line)?.extract();
        Some(Piece { checksum, number: number.parse().ok()?, count: count.parse().ok()?, text })
    }
}

/// The pieces that share a checksum. They may come in any order, and more than once.
#[derive(Debug, Default)]
pub struct Assembly<'a>(BTreeMap<usize, Piece<'a>>);

impl<'a> Assembly<'a> {
    pub fn add(&mut self, piece: Piece<'a>) {
        let kept = self.0.entry(piece.number).or_insert(piece);
        if piece.text.len() > kept.text.len() {
            *kept = piece;
        }
    }

    pub fn record(&self) -> Result<Record> {
        let Some(first) = self.0.values().next() else { bail!("the log holds no record") };
        let missing = first.count.saturating_sub(self.0.len());
        ensure!(missing == 0, "the record in the log is damaged: {missing} of its {} lines are missing", first.count);
        let packed = STANDARD.decode(self.0.values().map(|piece| piece.text).collect::<String>()).unwrap_or_default();
        let intact = format!("{:08x}", crc32fast::hash(&packed)) == first.checksum;
        ensure!(intact, "the record in the log is damaged: its checksum does not match");
        let mut json = String::new();
        GzDecoder::new(&packed[..])
            .take(MAX_UNPACKED)
            .read_to_string(&mut json)
            .context("the record in the log is damaged")?;
        Record::from_json(&json)
    }
}
