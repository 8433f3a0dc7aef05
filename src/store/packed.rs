//! The record as short lines in a log: `BENCH_RECORD <checksum> <n>/<count> <base64 of gzipped JSON> .`

use super::{decode, encode};
use crate::model::{Plan, Record};
use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use regex::Regex;
use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::LazyLock;

pub const MARK: &str = "BENCH_RECORD";
/// Leaves room for a timestamp and a prefix before a log's cut at 500.
const PIECE: usize = 360;
const MAX_UNPACKED: u64 = 512 << 20;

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
        .take(MAX_UNPACKED)
        .read_to_string(&mut text)?;
    Ok(text)
}

pub fn lines(record: &Record) -> Vec<String> {
    let packed = compress(&encode::to_json(record));
    let checksum = crc32fast::hash(&packed);
    let pieces = pieces(&packed);
    let count = pieces.len();
    let lines = (1..).zip(pieces);
    lines
        .map(|(number, piece)| format!("{MARK} {checksum:08x} {number}/{count} {piece} ."))
        .collect()
}

/// Base64, in parts that fit a log's line.
pub(super) fn pieces(bytes: &[u8]) -> Vec<String> {
    bytes
        .chunks(PIECE / 4 * 3)
        .map(|chunk| STANDARD.encode(chunk))
        .collect()
}

/// About how many lines a planned run's record will take, from the packed size of noisy launches.
pub fn expected_lines(plan: &Plan, rounds: usize, metrics: usize) -> usize {
    let launches = plan.cells.len() * plan.sides.len() * rounds;
    let results = plan.cells.len() * plan.candidates().count() * metrics;
    (launches * (24 + 16 * metrics) + 90 * results) / (PIECE * 3 / 4)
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
            Regex::new(r"BENCH_RECORD +([0-9a-f]{8}) +([0-9]{1,7})/([0-9]{1,7}) +([A-Za-z0-9+/=]*)")
                .expect("valid")
        });
        let (_, [checksum, number, count, text]) = PIECE.captures(line)?.extract();
        Some(Piece {
            checksum,
            number: number.parse().ok()?,
            count: count.parse().ok()?,
            text,
        })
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
        let first = self.0.values().next().context("the log holds no record")?;
        let missing = first.count.saturating_sub(self.0.len());
        ensure!(
            missing == 0,
            "the record in the log is damaged: {missing} of its {} lines are missing",
            first.count
        );
        let text: String = self.0.values().map(|piece| piece.text).collect();
        let packed = STANDARD.decode(text).unwrap_or_default();
        let is_intact = format!("{:08x}", crc32fast::hash(&packed)) == first.checksum;
        ensure!(
            is_intact,
            "the record in the log is damaged: its checksum does not match"
        );
        decode::from_json(&decompress(&packed).context("the record in the log is damaged")?)
    }
}
