//! Criterion, cargo-criterion's messages, and an `estimates.json`.

use super::scanner::{Harness, Scanner, follow_cargo};
use super::sheet::{Figure, Sheet};
use crate::regex;
use serde::Deserialize;

pub const HARNESS: Harness =
    Harness::new::<Criterion>("criterion", r"^Benchmarking .*: Warming up for ");

const USUAL: &str = "time";

#[derive(Default)]
struct Criterion {
    /// A long name has a line to itself.
    above: String,
    name: String,
}

impl Scanner for Criterion {
    fn line(&mut self, line: &str, sheet: &mut Sheet) {
        follow_cargo(line, sheet);
        // Its `change` is against the launch before, and is in percent.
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
        let figure = Figure::Printed(&estimate[3], "");
        if &estimate[2] == USUAL {
            let above = std::mem::take(&mut self.above);
            self.name = if estimate[1].is_empty() {
                above
            } else {
                estimate[1].to_owned()
            };
            sheet.row(&self.name, USUAL).put(USUAL, figure);
        } else {
            sheet.repetition(&self.name, USUAL).put("thrpt", figure);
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

#[derive(Deserialize)]
struct Estimates {
    #[serde(default)]
    id: String,
    slope: Option<Estimate>,
    mean: Estimate,
    median: Estimate,
}

#[derive(Deserialize)]
struct Estimate {
    #[serde(alias = "point_estimate")]
    estimate: f64,
    unit: Option<String>,
}
