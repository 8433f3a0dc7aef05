//! Parses the results of Criterion, a Rust benchmark harness. It reads Criterion's text output,
//! cargo-criterion's JSON messages, or a saved `estimates.json`.

use super::scanner::{Harness, Scanner, follow_cargo};
use super::sheet::{Figure, Sheet};
use bench_core::regex;
use serde::Deserialize;

pub const HARNESS: Harness =
    Harness::new::<Criterion>("criterion", r"^Benchmarking .*: Warming up for ");

const USUAL: &str = "time";

/// Parses the text or JSON output of the Criterion benchmark harness.
#[derive(Default)]
struct Criterion {
    /// The last line that could be a benchmark's name. Criterion prints a long name on a line of
    /// its own, above the time.
    above: String,
    /// The name of the current benchmark, to which a following throughput line belongs.
    name: String,
}

impl Scanner for Criterion {
    fn line(&mut self, line: &str, sheet: &mut Sheet) {
        follow_cargo(line, sheet);
        // The pattern excludes percentages, which are Criterion's own comparison with the previous
        // launch.
        let estimate = regex!(
            r"^(.*?)\s*\b(time|thrpt): +\[[0-9.]+ +[^\s%]+ +([0-9.]+ +[^\s%]+) +[0-9.]+ +[^\s%]+\s*\]"
        );
        let Some(estimate) = estimate.captures(line) else {
            let is_progress = line.starts_with("Benchmarking ") || line.starts_with("Warning: ");
            if !is_progress && line.starts_with(|c: char| !c.is_whitespace()) {
                line.clone_into(&mut self.above);
            }
            return;
        };
        let value = Figure::Printed(&estimate[3], "");
        if &estimate[2] == USUAL {
            let above = std::mem::take(&mut self.above);
            self.name = if estimate[1].is_empty() {
                above
            } else {
                estimate[1].to_owned()
            };
            sheet.row(&self.name, USUAL).put(USUAL, value);
        } else {
            sheet.repetition(&self.name, USUAL).put("thrpt", value);
        }
    }

    fn document(&mut self, json: &str, sheet: &mut Sheet) {
        let Ok(estimates) = serde_json::from_str::<Estimates>(json) else {
            return;
        };
        sheet.quote(&estimates.id);
        let mut row = sheet.row(&estimates.id, USUAL);
        let typical = estimates.slope.as_ref().unwrap_or(&estimates.mean);
        for (column, it) in [
            (USUAL, typical),
            ("mean", &estimates.mean),
            ("median", &estimates.median),
        ] {
            row.put(
                column,
                Figure::Exact(it.estimate, it.unit.as_deref().unwrap_or("ns")),
            );
        }
    }
}

/// The estimates of one benchmark's time per iteration, in Criterion's JSON output.
#[derive(Deserialize)]
struct Estimates {
    #[serde(default)]
    id: String,
    slope: Option<Estimate>,
    mean: Estimate,
    median: Estimate,
}

/// One statistic of a benchmark's time, such as the mean, in Criterion's JSON output.
#[derive(Deserialize)]
struct Estimate {
    #[serde(alias = "point_estimate")]
    estimate: f64,
    unit: Option<String>,
}
