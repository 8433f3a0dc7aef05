//! Parses the text or JSON output of Google Benchmark. The default column is `real_time`, because
//! GPU benchmarks report their own timing and only that column holds it.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessRowWriter, HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::model::units::{DecimalMark, PrintedNumber};
use bench_core::regex;
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;

pub const HARNESS: Harness = Harness {
    row_filter: Some(row_filter_variable),
    ..Harness::new::<GoogleBenchmarkScanner>(
        "google-benchmark",
        r#"^Run on \(\d+ X |^Benchmark +Time +CPU|"num_cpus""#,
    )
};

const DEFAULT_COLUMN: &str = "real_time";
/// Numeric fields of a run in the JSON output that are bookkeeping rather than results.
const NOT_COUNTERS: [&str; 6] = [
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
    "real_coefficient",
    "cpu_coefficient",
];

/// Parses the text or JSON output of Google Benchmark.
#[derive(Default)]
struct GoogleBenchmarkScanner {
    /// The names of the table's user counter columns, or `None` until the table starts. The list is
    /// empty if counters are printed as `name=value` instead.
    counter_columns: Option<Vec<String>>,
    /// The rows that have not been written to the sheet yet. Only the lines after a row show
    /// whether it is a repetition or an aggregate, such as a mean.
    pending: Vec<GoogleBenchmarkTextRow>,
}

/// One line of Google Benchmark's text table, split into its fields.
struct GoogleBenchmarkTextRow {
    line: String,
    name: String,
    iterations: String,
    /// The real time and the CPU time, each as a column name and the printed value.
    times_by_column: [(&'static str, String); 2],
    /// The user counters, each as a name and the printed value.
    counters: Vec<(String, String)>,
}

impl HarnessScanner for GoogleBenchmarkScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(program) = line.strip_prefix("Running ") {
            self.flush(sheet);
            sheet.enter_scope(program.rsplit('/').next().unwrap_or(program));
        } else if let Some(heading) =
            regex!(r"^Benchmark +Time +CPU +Iterations(.*)").captures(line)
        {
            let names = heading[1]
                .split_whitespace()
                .filter(|name| *name != "UserCounters...");
            self.counter_columns = Some(names.map(String::from).collect());
        } else if let Some(columns) = &self.counter_columns {
            if let Some(row) = GoogleBenchmarkTextRow::parse(line, columns) {
                self.pending.push(row);
            } else if let Some(row) =
                regex!(r"^(\S.*?) +(ERROR OCCURRED|SKIPPED): '(.*)").captures(line)
            {
                let how = if &row[2] == "SKIPPED" {
                    NotRunKind::Skipped
                } else {
                    NotRunKind::Failed
                };
                sheet.mark_not_run(&row[1], how, row[3].trim_end().trim_end_matches('\''));
            }
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let document: GoogleBenchmarkDocument = serde_json::from_str(json)?;
        sheet.enter_scope(
            document
                .context
                .executable
                .rsplit('/')
                .next()
                .unwrap_or_default(),
        );
        let mut instances = HashMap::new();
        for run in &document.benchmarks {
            let name = run.run_name.as_ref().unwrap_or(&run.name);
            sheet.set_current_line(&format!("\"name\": \"{}\"", run.name));
            if let Some((how, reason)) = not_run_status(&run.others) {
                sheet.mark_not_run(name, how, reason);
                continue;
            }
            // The only aggregate that is used is the median, and only if the repetitions themselves
            // were not reported.
            let is_needed =
                |aggregate: &String| aggregate == "median" && !instances.contains_key(name);
            let (Some(time), Some(unit)) = (run.real_time, &run.time_unit) else {
                continue;
            };
            if !run.aggregate_name.as_ref().is_none_or(is_needed) {
                continue;
            }
            let instance = (run.family_index, run.per_family_instance_index);
            let mut row = match instances.insert(name, instance) {
                Some(earlier) if earlier == instance => sheet.continue_row(name, DEFAULT_COLUMN),
                _ => sheet.new_row(name, DEFAULT_COLUMN),
            };
            row.put(DEFAULT_COLUMN, HarnessValue::Exact(time, unit));
            for (key, value) in run
                .others
                .iter()
                .filter(|(key, _)| !NOT_COUNTERS.contains(&key.as_str()))
            {
                let unit = if key == "cpu_time" {
                    unit
                } else {
                    unit_of_counter(key)
                };
                if let Some(value) = value.as_f64() {
                    row.put(key, HarnessValue::Exact(value, unit));
                }
            }
        }
        Ok(())
    }

    /// Writes the pending rows to `sheet`. A benchmark's repetitions are used if they were printed,
    /// and otherwise its median, which is the second of its aggregates.
    fn flush(&mut self, sheet: &mut ResultSheet) {
        let pending = std::mem::take(&mut self.pending);
        let mut rest = &pending[..];
        while let Some(first) = rest.first() {
            let repeats = rest.iter().take_while(|row| row.name == first.name).count();
            let rows_consumed = match (
                leading_aggregates(rest),
                leading_aggregates(&rest[repeats..]),
            ) {
                (Some((name, count)), _) => {
                    sheet.set_current_line(&rest[1].line);
                    rest[1].write_to(sheet.new_row(name, DEFAULT_COLUMN));
                    count
                }
                (_, Some((name, count))) if name == first.name => {
                    sheet.set_current_line(&first.line);
                    first.write_to(sheet.new_row(name, DEFAULT_COLUMN));
                    rest[1..repeats]
                        .iter()
                        .for_each(|row| row.write_to(sheet.continue_row(name, DEFAULT_COLUMN)));
                    repeats + count
                }
                _ => {
                    for row in &rest[..repeats] {
                        sheet.set_current_line(&row.line);
                        row.write_to(sheet.new_row(&row.name, DEFAULT_COLUMN));
                    }
                    repeats
                }
            };
            rest = &rest[rows_consumed..];
        }
    }
}

/// If `rows` starts with a benchmark's aggregates (mean, median, stddev…), returns the benchmark's
/// name and the number of aggregate rows. An ordinary benchmark's name may also end in `_mean`, but
/// real aggregates all show the same iteration count: the number of repetitions.
fn leading_aggregates(rows: &[GoogleBenchmarkTextRow]) -> Option<(&str, usize)> {
    let name = rows.first()?.name.strip_suffix("_mean")?;
    let statistics = rows.iter().map_while(|row| {
        let statistic = row.name.strip_prefix(name)?.strip_prefix('_')?;
        (row.iterations == rows[0].iterations).then_some(statistic)
    });
    let statistics: Vec<&str> = statistics.collect();
    let next_group = statistics
        .iter()
        .skip(1)
        .position(|it| it.ends_with("_mean"));
    let count = next_group.map_or(statistics.len(), |index| index + 1);
    statistics
        .starts_with(&["mean", "median", "stddev"])
        .then_some((name, count))
}

impl GoogleBenchmarkTextRow {
    fn parse(line: &str, columns: &[String]) -> Option<GoogleBenchmarkTextRow> {
        let row = regex!(
            r"^(\S.*?) +([0-9][0-9.e+]* [num]?s) +([0-9][0-9.e+]* [num]?s) +([0-9]+)( .*)?$"
        )
        .captures(line)
        // The label of an aggregate in percent may look like times.
        .filter(|row| !row[1].contains(" % "))?;
        let rest = row.get(5).map_or("", |rest| rest.as_str());
        let counters = if columns.is_empty() {
            let pairs = regex!(r"([^ =][^=]*)=(\S+)").captures_iter(rest);
            pairs
                .map(|pair| (pair[1].to_owned(), pair[2].to_owned()))
                .collect()
        } else {
            let values = rest.split_whitespace().map(String::from);
            let counters: Vec<_> = columns.iter().cloned().zip(values).collect();
            // A name with a space in it would shift the columns.
            let are_aligned = counters.len() == columns.len()
                && counters
                    .iter()
                    .all(|(name, value)| parse_counter(name, value).is_some());
            if are_aligned { counters } else { Vec::new() }
        };
        Some(GoogleBenchmarkTextRow {
            line: line.to_owned(),
            name: row[1].to_owned(),
            iterations: row[4].to_owned(),
            times_by_column: [
                (DEFAULT_COLUMN, row[2].to_owned()),
                ("cpu_time", row[3].to_owned()),
            ],
            counters,
        })
    }

    fn write_to(&self, mut row: HarnessRowWriter) {
        for (column, time) in &self.times_by_column {
            row.put(column, HarnessValue::Printed(time, ""));
        }
        for (name, value) in &self.counters {
            if let Some(parsed) = parse_counter(name, value) {
                row.put(name, parsed);
            }
        }
    }
}

/// Returns the environment variable that makes Google Benchmark run only `rows`. Its filter is a
/// POSIX regular expression, in which only the special characters may be escaped.
fn row_filter_variable(rows: &[String]) -> (&'static str, String) {
    let special = regex!(r"[.\[\\()*+?{|^$]");
    let names = Vec::from_iter(rows.iter().map(|row| special.replace_all(row, r"\$0")));
    ("BENCHMARK_FILTER", format!("^({})$", names.join("|")))
}

fn unit_of_counter(name: &str) -> &'static str {
    match name {
        "bytes_per_second" => "B/s",
        "items_per_second" => "item/s",
        _ => "",
    }
}

/// Parses the printed value of a user counter, such as `9.66Gi/s` or `12.5us`.
fn parse_counter(name: &str, text: &str) -> Option<HarnessValue<'static>> {
    let Some((mut number, ending)) = PrintedNumber::parse(text, DecimalMark::Point).ok()? else {
        return Some(HarnessValue::Exact(f64::NAN, ""));
    };
    let parts = regex!(r"^([fpnumkKMGTPE]?)(i?)(/s|s|)$").captures(ending)?;
    // Older versions leave out the `i`, and still count bytes by 1024.
    let base: f64 = if &parts[2] == "i" || name == "bytes_per_second" {
        1024.0
    } else {
        1000.0
    };
    let prefix = parts[1].replace('K', "k").pop().unwrap_or(' ');
    // Google Benchmark prints six significant digits but drops trailing zeros.
    number.resolution = number.resolution.min(1e-3);
    let number = number.times(base.powi("fpnum kMGTPE".find(prefix)? as i32 - 5));
    let unit = match (unit_of_counter(name), &parts[3]) {
        ("", "/s") => "1/s",
        ("", "s") => "s",
        (unit, _) => unit,
    };
    Some(HarnessValue::Rounded(number, unit))
}

/// Checks the fields of a run in Google Benchmark's JSON for an error or a skip. Returns which of
/// the two it was, with the message.
pub fn not_run_status(fields: &serde_json::Map<String, Value>) -> Option<(NotRunKind, &str)> {
    let marks = [
        ("error_occurred", "error_message", NotRunKind::Failed),
        ("skipped", "skip_message", NotRunKind::Skipped),
    ];
    let (_, message, how) = marks
        .into_iter()
        .find(|(mark, ..)| fields.get(*mark) == Some(&Value::Bool(true)))?;
    Some((
        how,
        fields
            .get(message)
            .and_then(Value::as_str)
            .unwrap_or_default(),
    ))
}

/// The top level of Google Benchmark's JSON output.
#[derive(Deserialize)]
struct GoogleBenchmarkDocument {
    #[serde(default)]
    context: GoogleBenchmarkContext,
    benchmarks: Vec<GoogleBenchmarkRun>,
}

/// The description of the benchmark program in Google Benchmark's JSON output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct GoogleBenchmarkContext {
    executable: String,
}

/// One entry in Google Benchmark's JSON results: a repetition of a benchmark, or an aggregate (such
/// as the median) of its repetitions.
#[derive(Deserialize)]
struct GoogleBenchmarkRun {
    name: String,
    run_name: Option<String>,
    aggregate_name: Option<String>,
    family_index: Option<u64>,
    per_family_instance_index: Option<u64>,
    real_time: Option<f64>,
    time_unit: Option<String>,
    /// The remaining fields, which include `cpu_time` and the user counters.
    #[serde(flatten)]
    others: serde_json::Map<String, Value>,
}
