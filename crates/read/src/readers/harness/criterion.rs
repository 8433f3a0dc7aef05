//! Parses the results of Criterion, a Rust benchmark harness. It reads Criterion's text output,
//! cargo-criterion's JSON messages, or a saved `estimates.json`.

use super::scanner::{Harness, HarnessScanner, track_cargo_binary};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::regex;
use serde::Deserialize;

pub const HARNESS: Harness =
    Harness::new::<CriterionScanner>("criterion", r"^Benchmarking .*: Warming up for ");

const DEFAULT_COLUMN: &str = "time";

/// Parses the text or JSON output of the Criterion benchmark harness.
#[derive(Default)]
struct CriterionScanner {
    /// The last line that could be a benchmark's name. Criterion prints a long name on a line of
    /// its own, above the time.
    previous_line: String,
    /// The name of the current benchmark, to which a following throughput line belongs.
    name: String,
    /// Whether it has had one. A benchmark that counts elements and bytes prints two, in that order.
    has_throughput: bool,
}

impl HarnessScanner for CriterionScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        track_cargo_binary(line, sheet);
        // The pattern excludes percentages, which are Criterion's own comparison with the previous
        // launch.
        let estimate = regex!(
            r"^(.*?)\s*\b(time|thrpt): +\[[0-9.]+ +[^\s%]+ +([0-9.]+ +[^\s%]+) +[0-9.]+ +[^\s%]+\s*\]"
        );
        let Some(estimate) = estimate.captures(line) else {
            let is_progress = line.starts_with("Benchmarking ") || line.starts_with("Warning: ");
            if !is_progress && line.starts_with(|c: char| !c.is_whitespace()) {
                line.clone_into(&mut self.previous_line);
            }
            return;
        };
        let value = HarnessValue::Printed(&estimate[3], "");
        if &estimate[2] == DEFAULT_COLUMN {
            self.has_throughput = false;
            let previous_line = std::mem::take(&mut self.previous_line);
            self.name = if estimate[1].is_empty() {
                previous_line
            } else {
                estimate[1].to_owned()
            };
            sheet
                .new_row(&self.name, DEFAULT_COLUMN)
                .put(DEFAULT_COLUMN, value);
        } else {
            let column = match std::mem::replace(&mut self.has_throughput, true) {
                false => "thrpt",
                true => "thrpt_bytes",
            };
            sheet
                .continue_row(&self.name, DEFAULT_COLUMN)
                .put(column, value);
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let estimates: CriterionEstimates = serde_json::from_str(json)?;
        sheet.set_current_line(&estimates.id);
        let mut row = sheet.new_row(&estimates.id, DEFAULT_COLUMN);
        let typical = estimates.slope.as_ref().unwrap_or(&estimates.mean);
        for (column, statistic) in [
            (DEFAULT_COLUMN, typical),
            ("mean", &estimates.mean),
            ("median", &estimates.median),
        ] {
            row.put(
                column,
                HarnessValue::Exact(
                    statistic.estimate,
                    statistic.unit.as_deref().unwrap_or("ns"),
                ),
            );
        }
        Ok(())
    }
}

/// The estimates of one benchmark's time per iteration, in Criterion's JSON output.
#[derive(Deserialize)]
struct CriterionEstimates {
    #[serde(default)]
    id: String,
    slope: Option<CriterionEstimate>,
    mean: CriterionEstimate,
    median: CriterionEstimate,
}

/// One statistic of a benchmark's time, such as the mean, in Criterion's JSON output.
#[derive(Deserialize)]
struct CriterionEstimate {
    #[serde(alias = "point_estimate")]
    estimate: f64,
    unit: Option<String>,
}
