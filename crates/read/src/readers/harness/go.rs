//! Parses the output of `go test -bench`, with or without `-json`. Each benchmark is a row, and
//! each unit that it reports, such as `ns/op` or `B/op`, is a column.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::regex;
use serde::Deserialize;

pub const HARNESS: Harness = Harness {
    extra_column_metric_names: &[("B/op", "bytes"), ("allocs/op", "allocs")],
    ..Harness::new::<GoScanner>("go", r"\bgoos: ")
};

const DEFAULT_COLUMN: &str = "ns/op";

/// Parses the text or JSON output of `go test -bench`.
#[derive(Default)]
struct GoScanner {
    /// The current package's path with a trailing slash, ready to be prefixed to benchmark names.
    package: String,
    /// The name of the benchmark whose results are awaited. The benchmark's own output can come
    /// between its name and its results.
    name: Option<String>,
    /// The start of a line of output. With `-json`, one line can be split over several events.
    partial_line: String,
}

impl HarnessScanner for GoScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        let mut rest = line;
        if let Some(package) = line.strip_prefix("pkg: ") {
            self.package = format!("{}/", package.trim());
        } else if line.starts_with("Benchmark") {
            let (name, after) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
            self.name = Some(format!("{}{name}", self.package));
            rest = after;
        } else if let Some(outcome) = regex!(r"--- (FAIL|SKIP): (Benchmark\S*)").captures(line) {
            let how = if &outcome[1] == "SKIP" {
                NotRunKind::Skipped
            } else {
                NotRunKind::Failed
            };
            sheet.mark_not_run(&format!("{}{}", self.package, &outcome[2]), how, "");
        }
        let results =
            regex!(r"(?-u)(?:^|\s)[0-9]+(?:\s+-?[0-9][0-9.e+-]* [[:alpha:]%][[:graph:]]*)+\s*$");
        let Some(results) = self
            .name
            .as_ref()
            .and_then(|_| results.find(rest))
            .filter(|it| it.as_str().contains('/') || line.starts_with("Benchmark"))
        else {
            return;
        };
        // A repeated name is always a repetition from `-count`, because Go adds a number to the
        // names of different benchmarks that would clash.
        let mut row = sheet.continue_row(&self.name.take().unwrap_or_default(), DEFAULT_COLUMN);
        let words = Vec::from_iter(results.as_str().split_whitespace().skip(1));
        let (columns, _) = words.as_chunks();
        for [value, unit] in columns {
            row.put(
                unit,
                HarnessValue::Printed(value, strip_unit_qualifier(unit)),
            );
        }
        // A benchmark that reports 0 ns/op has that column left out, and its own come first.
        if let Some([value, unit]) = columns.first().filter(|_| !words.contains(&DEFAULT_COLUMN)) {
            row.put_as_default(HarnessValue::Printed(value, strip_unit_qualifier(unit)));
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let GoTestEvent { output } = serde_json::from_str(json)?;
        self.partial_line += &output;
        if output.ends_with('\n') {
            for line in std::mem::take(&mut self.partial_line).lines() {
                sheet.set_current_line(line);
                self.scan_line(line, sheet);
            }
        }
        Ok(())
    }

    /// Removes a suffix such as `-8` if all names share it, since it is then GOMAXPROCS. The suffix
    /// must be the same in every launch.
    fn flush(&mut self, sheet: &mut ResultSheet) {
        let first = sheet
            .measured_row_names()
            .next()
            .and_then(|name| regex!(r"-[0-9]+$").find(name));
        if let Some(ending) = first.map(|ending| ending.as_str().to_owned())
            && sheet
                .measured_row_names()
                .all(|name| name.ends_with(&ending))
        {
            sheet.strip_from_names(&ending);
            sheet
                .conditions_to_match
                .insert(format!("the names' ending={ending}"));
        }
    }
}

/// Removes a qualifier from a custom unit, turning `p99-ns/op` into `ns/op`.
fn strip_unit_qualifier(unit: &str) -> &str {
    unit.rsplit('-').next().unwrap_or(unit)
}

/// An event from `go test -json` that carries a piece of the tests' text output.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GoTestEvent {
    output: String,
}
