//! The journal as short lines in a log, so that whoever follows a run keeps its launches if the
//! machine is lost: `BENCH_STEP <run> <step> <n>/<count> <base64 of a gzipped journal line> .`

use super::{decode, encode, journal, packed};
use crate::model::{Change, Measurements, Plan, Record};
use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use regex::Regex;
use std::collections::BTreeMap;

pub const MARK: &str = "BENCH_STEP";
/// Far more than a run's journal, and little enough to hold.
const MAX_UNPACKED: usize = 256 << 20;

pub struct Steps {
    run: String,
    next: usize,
}

impl Steps {
    /// Also returns the first lines.
    pub fn start(measurements: &Measurements) -> (Steps, String) {
        let mut steps = Steps {
            run: format!("{:.8}", measurements.plan.id),
            next: 0,
        };
        let lines = steps.lines(&encode::to_json(&journal::opening(measurements)));
        (steps, lines)
    }

    pub fn of_change(&mut self, plan: &Plan, change: &Change) -> String {
        self.lines(&journal::line(plan, change))
    }

    fn lines(&mut self, json: &str) -> String {
        let pieces = packed::pieces(&packed::compress(json));
        let (run, step, count) = (&self.run, self.next, pieces.len());
        self.next += 1;
        let lines = (1..).zip(pieces);
        lines
            .map(|(number, piece)| format!("{MARK} {run} {step} {number}/{count} {piece} .\n"))
            .collect()
    }
}

/// A step's pieces, by their number.
type Pieces<'a> = BTreeMap<usize, &'a str>;

/// The run that got furthest, up to its first step that is missing or damaged.
pub(super) fn read(lines: &[&str]) -> Option<Record> {
    let pattern = r"BENCH_STEP +(\S+) +([0-9]{1,9}) +([0-9]{1,9})/[0-9]+ +([A-Za-z0-9+/=]+) +\.";
    let pattern = Regex::new(pattern).expect("valid");
    let mut runs: IndexMap<&str, BTreeMap<usize, Pieces>> = IndexMap::new();
    for found in lines.iter().filter_map(|line| pattern.captures(line)) {
        let (_, [run, step, number, text]) = found.extract();
        let pieces = runs
            .entry(run)
            .or_default()
            .entry(step.parse().ok()?)
            .or_default();
        pieces.insert(number.parse().ok()?, text);
    }
    let steps = runs.into_values().max_by_key(BTreeMap::len)?;
    let mut room = MAX_UNPACKED;
    let mut journal = (0..).map_while(|step| {
        let text: String = steps.get(&step)?.values().copied().collect();
        let line = packed::decompress(&STANDARD.decode(text).ok()?).ok()?;
        room = room.checked_sub(line.len())?;
        Some(line)
    });
    let opening = decode::parse(&journal.next()?)
        .ok()
        .filter(journal::is_an_opening)?;
    let record = journal::replay(opening, &journal.collect::<String>()).ok()?;
    let has_a_launch = record.measurements.measured().next().is_some();
    has_a_launch.then_some(record)
}
