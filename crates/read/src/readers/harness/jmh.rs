//! Parses the results of JMH, the Java benchmark harness, from its closing table or from its
//! `-rf json` output. Secondary results, such as a profiler's, become further columns.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::model::units::PrintedNumber;
use bench_core::regex;
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

pub const HARNESS: Harness =
    Harness::new::<JmhScanner>("jmh", r"^# JMH version: |^# Benchmark mode: ");

const DEFAULT_COLUMN: &str = "score";
/// How each mode's announcement begins, and its name in the table.
const MODES: [(&str, &str); 4] = [
    ("Throughput", "thrpt"),
    ("Average", "avgt"),
    ("Sampling", "sample"),
    ("Single", "ss"),
];

/// Parses the text or JSON output of JMH, the Java benchmark harness.
#[derive(Default)]
struct JmhScanner {
    /// The names of the results table's parameter columns, or `None` until the table starts.
    parameter_columns: Option<Vec<String>>,
    /// The benchmarks that were announced, with their packages. The table shortens these names.
    full_names: IndexSet<String>,
    /// The running benchmark's name with its parameters, and its mode as the table spells it.
    current_benchmark: String,
    current_mode: &'static str,
    /// Whether a failure was just announced, in which case the next non-empty line gives the
    /// reason.
    awaits_failure_reason: bool,
}

impl HarnessScanner for JmhScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(name) = line.strip_prefix("# Benchmark: ") {
            self.current_benchmark = name.trim().to_owned();
            self.full_names.insert(self.current_benchmark.clone());
        } else if let Some(mode) = line.strip_prefix("# Benchmark mode: ") {
            let known = MODES.iter().find(|it| mode.starts_with(it.0));
            self.current_mode = known.map_or("", |it| it.1);
        } else if let Some(parameters) = line.strip_prefix("# Parameters: (") {
            let parameters = parameters.trim_end().trim_end_matches(')');
            self.current_benchmark +=
                &format!(" {}", parameters.replace(" = ", "=").replace(", ", " "));
        } else if line.ends_with("<failure>") && !self.current_benchmark.is_empty() {
            self.awaits_failure_reason = true;
        } else if !line.trim().is_empty() && std::mem::take(&mut self.awaits_failure_reason) {
            let name = format!("{} {}", self.current_benchmark, self.current_mode);
            sheet.mark_not_run(&name, NotRunKind::Failed, line);
        } else if let Some(heading) =
            regex!(r"^Benchmark\b(.*?) Mode +(?:Cnt|Samples) +Score").captures(line)
        {
            let names = heading[1].split_whitespace();
            self.parameter_columns = Some(
                names
                    .map(|name| name.trim_matches(['(', ')']).to_owned())
                    .collect(),
            );
        } else if let Some(parameters) = &self.parameter_columns {
            scan_table_row(line, parameters, &self.full_names, sheet);
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        for result in serde_json::from_str::<Vec<JmhResult>>(json)? {
            let parameters = result
                .params
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()));
            let name = full_name(&result.benchmark, parameters, &result.mode);
            sheet.set_current_line(&name);
            let mut row = sheet.new_row(&name, DEFAULT_COLUMN);
            let secondary = result
                .secondary_metrics
                .iter()
                .map(|(name, metric)| (name.as_str(), metric));
            for (column, metric) in [(DEFAULT_COLUMN, &result.primary_metric)]
                .into_iter()
                .chain(secondary)
            {
                row.put(
                    column,
                    HarnessValue::Exact(
                        metric.score.as_f64().unwrap_or(f64::NAN),
                        &metric.score_unit,
                    ),
                );
            }
        }
        Ok(())
    }
}

/// Returns the one of `full_names` that the table's `name` stands for. JMH drops the packages that
/// all benchmarks share, or cuts each to its first letter.
fn unabridged<'n>(name: &'n str, full_names: &'n IndexSet<String>) -> &'n str {
    let fits = |full: &&String| {
        let mut full_parts = full.rsplit('.');
        name.rsplit('.').enumerate().all(|(index, part)| {
            let may_be_cut = index > 1 && part.chars().count() == 1;
            (full_parts.next()).is_some_and(|it| it == part || (may_be_cut && it.starts_with(part)))
        })
    };
    match Vec::from_iter(full_names.iter().filter(fits))[..] {
        [only] => only,
        _ => name,
    }
}

fn scan_table_row(
    line: &str,
    parameters: &[String],
    full_names: &IndexSet<String>,
    sheet: &mut ResultSheet,
) {
    let row = regex!(
        r"^([^\s:]+)(?::(\S+))? (.*?) *\b(thrpt|avgt|sample|ss) +(?:[0-9]+ +)?(≈ \S+|\? (?:0|10\?+)|[0-9][0-9.,]*|NaN)(?: +[±?] +\S+)? +(\S+)\s*$"
    );
    let Some(row) = row.captures(line) else {
        return;
    };
    let values: Vec<&str> = regex!("  +").split(row[3].trim()).collect();
    let parameters = parameters
        .iter()
        .map(String::as_str)
        .zip(values)
        .filter(|(_, value)| *value != "N/A");
    let name = full_name(unabridged(&row[1], full_names), parameters, &row[4]);
    // JMH never groups digits, so a comma is the locale's decimal mark.
    let score = row[5].replace(',', ".");
    // Without a UTF-8 locale, Java prints `?` for `≈` and for each character of an exponent.
    let value = match score.strip_prefix("≈ ").or(score.strip_prefix("? ")) {
        Some(rough) if rough.ends_with('?') => HarnessValue::Unreadable(
            "the score is so small that JMH gives only its exponent, which this locale turns into \
             `?`; pass `-rf json` to JMH and read that `file`, or a smaller time unit, as in `-tu ns`",
        ),
        Some(rough) => HarnessValue::Rounded(parse_order_of_magnitude(rough), &row[6]),
        None => HarnessValue::Printed(&score, &row[6]),
    };
    match row
        .get(2)
        .and_then(|secondary| secondary.as_str().rsplit('·').next())
    {
        Some(column) => sheet.continue_row(&name, DEFAULT_COLUMN).put(column, value),
        None => sheet
            .new_row(&name, DEFAULT_COLUMN)
            .put(DEFAULT_COLUMN, value),
    }
}

/// Parses an approximate score such as `10⁻⁴` or `0`. JMH prints only the order of magnitude of a
/// very small value.
fn parse_order_of_magnitude(text: &str) -> PrintedNumber {
    let digit = |c: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().position(|digit| digit == c);
    let value = text.strip_prefix("10⁻").map_or(0.0, |power| {
        0.1f64.powf(
            power
                .chars()
                .filter_map(digit)
                .fold(0.0, |sum, digit| 10.0 * sum + digit as f64),
        )
    });
    PrintedNumber {
        value,
        resolution: 3.0 * value,
    }
}

fn full_name<'a>(
    benchmark: &str,
    parameters: impl Iterator<Item = (&'a str, &'a str)>,
    mode: &str,
) -> String {
    let parameters: String = parameters
        .map(|(name, value)| format!(" {name}={value}"))
        .collect();
    format!("{benchmark}{parameters} {mode}")
}

/// The result of one benchmark with one set of parameters, in JMH's JSON output.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JmhResult {
    benchmark: String,
    mode: String,
    #[serde(default)]
    params: IndexMap<String, String>,
    primary_metric: JmhScore,
    #[serde(default)]
    secondary_metrics: IndexMap<String, JmhScore>,
}

/// A measured value with its unit, in JMH's JSON output.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JmhScore {
    /// A number, or the string `NaN`.
    score: serde_json::Value,
    score_unit: String,
}
