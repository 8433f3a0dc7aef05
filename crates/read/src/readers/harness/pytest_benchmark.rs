//! Parses the text tables or JSON output of pytest-benchmark. Each table picks its own units and
//! sorts its rows by speed, so units are read from every heading and rows are identified by name.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::regex;
use serde::Deserialize;

pub const HARNESS: Harness = Harness {
    duplicate_name_advice: "add --benchmark-name=long to the command",
    ..Harness::new::<PytestBenchmarkScanner>("pytest-benchmark", r"= test session starts =")
};

/// The columns that hold times, in order of preference. The first that a table has is its default.
const TIME_COLUMNS: [&str; 4] = ["median", "mean", "min", "max"];
const RATE_COLUMN: &str = "ops";

/// Parses the text or JSON output of pytest-benchmark.
#[derive(Default)]
struct PytestBenchmarkScanner {
    /// The name and unit of each column of the current table. It is empty outside a table.
    columns: Vec<(String, String)>,
    has_rows: bool,
}

impl HarnessScanner for PytestBenchmarkScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(heading) = regex!(r"^Name \(time in (\S+)\)(.*)").captures(line) {
            let column = |it: regex::Captures| {
                let name = it[1].to_lowercase();
                let default_unit = if name == RATE_COLUMN {
                    "ops/s"
                } else {
                    &heading[1]
                };
                (
                    name,
                    it.get(2)
                        .map_or(default_unit, |unit| unit.as_str())
                        .to_owned(),
                )
            };
            self.columns = regex!(r"(\w+)(?: \((\S+)\))?")
                .captures_iter(&heading[2])
                .map(column)
                .collect();
            self.has_rows = false;
        } else if line.starts_with('-') {
            if let Some(title) = regex!(r"^-+ benchmark(?: '(.*)')?: \d+ tests? -").captures(line) {
                sheet.enter_scope(title.get(1).map_or("", |group| group.as_str()));
            }
            if self.has_rows {
                self.columns.clear();
            }
        } else if !self.columns.is_empty()
            && let Some((name, cells)) = split_row(line, self.columns.len())
        {
            self.has_rows = true;
            self.put_row(name, &cells, sheet);
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let document: PytestBenchmarkDocument = serde_json::from_str(json)?;
        for PytestBenchmarkResult { fullname, stats } in document.benchmarks {
            sheet.set_current_line(&fullname);
            let mut row = sheet.new_row(&fullname, TIME_COLUMNS[0]);
            let columns = TIME_COLUMNS
                .map(|column| (column, "s"))
                .into_iter()
                .chain([(RATE_COLUMN, "ops/s")]);
            for ((column, unit), value) in
                columns.zip([stats.median, stats.mean, stats.min, stats.max, stats.ops])
            {
                if let Some(value) = value {
                    row.put(column, HarnessValue::Exact(value, unit));
                }
            }
        }
        Ok(())
    }
}

impl PytestBenchmarkScanner {
    fn put_row(&self, name: &str, cells: &[&str], sheet: &mut ResultSheet) {
        // Rows that `--benchmark-compare` adds from saved runs are skipped.
        if regex!(r" \(\d{4}_[^()]*\)$").is_match(name) {
            return;
        }
        let has_column = |wanted: &&str| self.columns.iter().any(|(column, _)| column == wanted);
        let default_column = TIME_COLUMNS
            .into_iter()
            .find(has_column)
            .unwrap_or(RATE_COLUMN);
        let mut row = sheet.new_row(name.trim_end_matches(" (NOW)"), default_column);
        for ((column, unit), cell) in self.columns.iter().zip(cells) {
            if column == RATE_COLUMN || TIME_COLUMNS.contains(&column.as_str()) {
                row.put(column, HarnessValue::Printed(cell, unit));
            }
        }
    }
}

/// Splits a table row into a name, which may contain spaces, and `count` numeric cells. A ratio in
/// brackets after a cell is dropped.
fn split_row(line: &str, count: usize) -> Option<(&str, Vec<&str>)> {
    let mut cells = Vec::new();
    let mut rest = line;
    while cells.len() < count {
        let (before, word) = rest.trim_end().rsplit_once(' ')?;
        if !word.starts_with('(') {
            if !word.starts_with(|c: char| c.is_ascii_digit()) {
                return None;
            }
            cells.push(word);
        }
        rest = before;
    }
    cells.reverse();
    Some((rest.trim(), cells))
}

/// The top level of pytest-benchmark's JSON output.
#[derive(Deserialize)]
struct PytestBenchmarkDocument {
    benchmarks: Vec<PytestBenchmarkResult>,
}

/// One test's name and statistics in pytest-benchmark's JSON output.
#[derive(Deserialize)]
struct PytestBenchmarkResult {
    fullname: String,
    stats: PytestBenchmarkStats,
}

/// The statistics of one test in pytest-benchmark's JSON output. Times are in seconds, and `ops` is
/// in operations per second.
#[derive(Deserialize)]
struct PytestBenchmarkStats {
    median: Option<f64>,
    mean: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    ops: Option<f64>,
}
