//! Prints a run's journal into its log as short lines, and reads it back. Whoever follows the log
//! of a remote run thus keeps the finished launches even if the machine is lost.
//!
//! Each line reads `BENCH_STEP <run> <step> <n>/<count> <base64 of a gzipped journal line> .`

use super::{decode, encode, journal, packed};
use crate::model::{MeasurementUpdate, Measurements, Plan, Record};
use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use regex::Regex;
use std::collections::BTreeMap;

pub const MARKER: &str = "BENCH_STEP";
/// The limit on a journal's decompressed size. It is far above that of any real run, yet fits in
/// memory.
const MAX_UNPACKED_BYTES: usize = 256 << 20;

/// Encodes the journal entries of a run in progress as numbered `BENCH_STEP` log lines.
pub struct JournalLogEncoder {
    /// The first eight characters of the run's id, which tell runs in the same log apart.
    run_id: String,
    next_step: usize,
}

impl JournalLogEncoder {
    /// Creates the encoder, and returns it with the log lines for the journal's initial record.
    pub fn start(measurements: &Measurements) -> (JournalLogEncoder, String) {
        let mut encoder = JournalLogEncoder {
            run_id: format!("{:.8}", measurements.plan.id),
            next_step: 0,
        };
        let lines = encoder.lines(&encode::to_json(&journal::initial_record(measurements)));
        (encoder, lines)
    }

    pub fn encode_update(&mut self, plan: &Plan, update: &MeasurementUpdate) -> String {
        self.lines(&journal::line(plan, update))
    }

    fn lines(&mut self, json: &str) -> String {
        let chunks = packed::base64_chunks(&packed::compress(json));
        let (run, step, count) = (&self.run_id, self.next_step, chunks.len());
        self.next_step += 1;
        let lines = (1..).zip(chunks);
        lines
            .map(|(number, chunk)| format!("{MARKER} {run} {step} {number}/{count} {chunk} .\n"))
            .collect()
    }
}

/// The base64 chunks of one journal entry, by chunk number.
type StepChunks<'a> = BTreeMap<usize, &'a str>;

/// Rebuilds a partial record from a log's `BENCH_STEP` lines. It takes the run with the most steps,
/// and replays it up to the first step that is missing or damaged. Returns `None` if that gives no
/// measured launch.
pub(super) fn read(lines: &[&str]) -> Option<Record> {
    let pattern = r"BENCH_STEP +(\S+) +([0-9]{1,9}) +([0-9]{1,9})/[0-9]+ +([A-Za-z0-9+/=]+) +\.";
    let pattern = Regex::new(pattern).expect("valid");
    let mut runs: IndexMap<&str, BTreeMap<usize, StepChunks>> = IndexMap::new();
    for found in lines.iter().filter_map(|line| pattern.captures(line)) {
        let (_, [run, step, number, text]) = found.extract();
        let chunks = runs
            .entry(run)
            .or_default()
            .entry(step.parse().ok()?)
            .or_default();
        chunks.insert(number.parse().ok()?, text);
    }
    let steps = runs.into_values().max_by_key(BTreeMap::len)?;
    let mut bytes_left = MAX_UNPACKED_BYTES;
    let mut journal = (0..).map_while(|step| {
        let text: String = steps.get(&step)?.values().copied().collect();
        let line = packed::decompress(&STANDARD.decode(text).ok()?).ok()?;
        bytes_left = bytes_left.checked_sub(line.len())?;
        Some(line)
    });
    let initial_record = decode::parse(&journal.next()?)
        .ok()
        .filter(journal::is_initial_record)?;
    let record = journal::replay(initial_record, &journal.collect::<String>()).ok()?;
    let has_a_launch = record.measurements.measured().next().is_some();
    has_a_launch.then_some(record)
}
