//! Parses the results of JMH, the Java benchmark harness, from its closing table or from its
//! `-rf json` output. Secondary results, such as a profiler's, become further columns.

use super::scanner::{Harness, Scanner};
use super::sheet::{Figure, Sheet};
use bench_core::model::NotRun;
use bench_core::model::units::Number;
use bench_core::regex;
use indexmap::IndexMap;
use serde::Deserialize;

pub const HARNESS: Harness = Harness::new::<Jmh>("jmh", r"^# JMH version: |^# Benchmark mode: ");

const USUAL: &str = "score";

/// Parses the text or JSON output of JMH, the Java benchmark harness.
#[derive(Default)]
struct Jmh {
    /// The names of the results table's parameter columns, or `None` until the table starts.
    parameters: Option<Vec<String>>,
    running: String,
    /// Whether a failure was just announced, in which case the next non-empty line gives the
    /// reason.
    has_failed: bool,
}

impl Scanner for Jmh {
    fn line(&mut self, line: &str, sheet: &mut Sheet) {
        if let Some(name) = line.strip_prefix("# Benchmark: ") {
            self.running = name.trim().to_owned();
        } else if let Some(parameters) = line.strip_prefix("# Parameters: (") {
            let parameters = parameters.trim_end().trim_end_matches(')');
            self.running += &format!(" {}", parameters.replace(" = ", "=").replace(", ", " "));
        } else if line.ends_with("<failure>") && !self.running.is_empty() {
            self.has_failed = true;
        } else if !line.trim().is_empty() && std::mem::take(&mut self.has_failed) {
            sheet.not_run(&self.running, NotRun::Failed, line);
        } else if let Some(heading) =
            regex!(r"^Benchmark\b(.*?) Mode +(?:Cnt|Samples) +Score").captures(line)
        {
            let names = heading[1].split_whitespace();
            self.parameters = Some(
                names
                    .map(|name| name.trim_matches(['(', ')']).to_owned())
                    .collect(),
            );
        } else if let Some(parameters) = &self.parameters {
            row(line, parameters, sheet);
        }
    }

    fn document(&mut self, json: &str, sheet: &mut Sheet) {
        for result in serde_json::from_str::<Vec<Outcome>>(json).unwrap_or_default() {
            let parameters = result
                .params
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str()));
            let name = full_name(&result.benchmark, parameters, &result.mode);
            sheet.quote(&name);
            let mut row = sheet.row(&name, USUAL);
            let secondary = result
                .secondary_metrics
                .iter()
                .map(|(name, it)| (name.as_str(), it));
            for (column, it) in [(USUAL, &result.primary_metric)]
                .into_iter()
                .chain(secondary)
            {
                row.put(
                    column,
                    Figure::Exact(it.score.as_f64().unwrap_or(f64::NAN), &it.score_unit),
                );
            }
        }
    }
}

fn row(line: &str, parameters: &[String], sheet: &mut Sheet) {
    let row = regex!(
        r"^([^\s:]+)(?::(\S+))? (.*?) *\b(thrpt|avgt|sample|ss) +(?:[0-9]+ +)?(≈ \S+|[0-9][0-9.,]*|NaN)(?: +[±?] +\S+)? +(\S+)\s*$"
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
    let name = full_name(&row[1], parameters, &row[4]);
    // JMH never groups digits, so a comma is the locale's decimal mark.
    let score = row[5].replace(',', ".");
    let value = match score.strip_prefix("≈ ") {
        Some(rough) => Figure::Rounded(roughly(rough), &row[6]),
        None => Figure::Printed(&score, &row[6]),
    };
    match row
        .get(2)
        .and_then(|secondary| secondary.as_str().rsplit('·').next())
    {
        Some(column) => sheet.repetition(&name, USUAL).put(column, value),
        None => sheet.row(&name, USUAL).put(USUAL, value),
    }
}

/// Parses an approximate score such as `10⁻⁴` or `0`. JMH prints only the order of magnitude of a
/// very small value.
fn roughly(text: &str) -> Number {
    let digit = |c: char| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().position(|digit| digit == c);
    let value = text.strip_prefix("10⁻").map_or(0.0, |power| {
        0.1f64.powf(
            power
                .chars()
                .filter_map(digit)
                .fold(0.0, |sum, digit| 10.0 * sum + digit as f64),
        )
    });
    Number {
        value,
        step: 3.0 * value,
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
struct Outcome {
    benchmark: String,
    mode: String,
    #[serde(default)]
    params: IndexMap<String, String>,
    primary_metric: Score,
    #[serde(default)]
    secondary_metrics: IndexMap<String, Score>,
}

/// A measured value with its unit, in JMH's JSON output.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Score {
    /// A number, or the string `NaN`.
    score: serde_json::Value,
    score_unit: String,
}
