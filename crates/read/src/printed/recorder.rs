//! Keeps the part of one launch's output that is compared between the sides, in bounded memory.

use super::trouble::{self, Trouble};
use super::values::values;
use bench_core::model::units::Unit;
use bench_core::text::LastLines;
use std::collections::BTreeMap;

const FIRST_LINES_KEPT: usize = 1000;
const LAST_LINES_KEPT: usize = 200;
/// A longer line is data rather than a report, and is not compared.
const MAX_LINE_BYTES: usize = 4096;
const MAX_TROUBLES: usize = 64;

/// The first and last lines that a launch printed, and the signs of trouble in any of its lines.
/// Secrets in them are not hidden yet.
#[derive(Debug, Clone)]
pub struct PrintedOutput {
    first_lines: Vec<String>,
    last_lines: LastLines,
    pub(super) troubles: Vec<Trouble>,
}

impl Default for PrintedOutput {
    fn default() -> PrintedOutput {
        PrintedOutput {
            first_lines: Vec::new(),
            last_lines: LastLines::keeping(LAST_LINES_KEPT),
            troubles: Vec::new(),
        }
    }
}

impl PrintedOutput {
    pub fn push(&mut self, line: &str) {
        if line.len() > MAX_LINE_BYTES {
            return;
        }
        if self.first_lines.len() < FIRST_LINES_KEPT {
            self.first_lines.push(line.to_owned());
        } else {
            self.last_lines.push(line);
        }
        if self.troubles.len() < MAX_TROUBLES {
            for found in trouble::find(line) {
                match self.troubles.iter_mut().find(|it| it.key == found.key) {
                    Some(known) if known.count < found.count => *known = found,
                    Some(_) => {}
                    None => self.troubles.push(found),
                }
            }
        }
    }

    /// Returns the durations, in seconds, that were printed once under their label.
    pub fn durations(&self) -> Vec<(String, f64)> {
        let mut by_label: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for value in self.lines().flat_map(values) {
            let unit = Unit::parse(value.unit).ok().filter(|it| it.base == "s");
            let in_label = || value.label.last().filter(|it| ["s", "secs"].contains(it));
            let factor = unit.map(|it| it.factor).or(in_label().map(|_| 1.0));
            if let Some((number, factor)) = value.number().zip(factor) {
                let seconds = by_label.entry(value.label.join(" ")).or_default();
                seconds.push(number * factor);
            }
        }
        let single = by_label.into_iter().filter(|(_, all)| all.len() == 1);
        single.map(|(label, all)| (label, all[0])).collect()
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        let first = self.first_lines.iter().map(String::as_str);
        first.chain(self.last_lines.lines())
    }
}
