//! Parses the text or JSON output of pyperf, the harness of Python's own benchmarks.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::{regex, stats};
use serde::Deserialize;

pub const HARNESS: Harness = Harness::new::<PyperfScanner>("pyperf", r"^\.{5,}$");

/// The name that pyperf gives the benchmark of its `timeit` command, and leaves out of its text.
const UNNAMED: &str = "timeit";

#[derive(Default)]
struct PyperfScanner;

impl HarnessScanner for PyperfScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        let result = regex!(r"^(?:(.+): )?Mean \+- std dev: (\S+ \w+) \+- \S+ \w+\s*$");
        if let Some(result) = result.captures(line) {
            let name = result.get(1).map_or(UNNAMED, |it| it.as_str());
            (sheet.new_row(name, "mean")).put("mean", HarnessValue::Printed(&result[2], ""));
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let suite: PyperfSuite = serde_json::from_str(json)?;
        for benchmark in suite.benchmarks {
            let (own, shared) = (&benchmark.metadata, &suite.metadata);
            let name = own.name.as_ref().or(shared.name.as_ref());
            let unit = match own
                .unit
                .as_ref()
                .or(shared.unit.as_ref())
                .map(String::as_str)
            {
                None | Some("second") => "s",
                Some("byte") => "B",
                Some(_) => "",
            };
            let values = Vec::from_iter(benchmark.runs.into_iter().flat_map(|it| it.values));
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let mut row = sheet.new_row(name.map_or(UNNAMED, String::as_str), "mean");
            row.put("mean", HarnessValue::Exact(mean, unit));
            row.put("median", HarnessValue::Exact(stats::median(values), unit));
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct PyperfSuite {
    benchmarks: Vec<PyperfBenchmark>,
    /// What all benchmarks have in common.
    #[serde(default)]
    metadata: PyperfMetadata,
}

#[derive(Deserialize)]
struct PyperfBenchmark {
    runs: Vec<PyperfRun>,
    #[serde(default)]
    metadata: PyperfMetadata,
}

#[derive(Deserialize, Default)]
struct PyperfMetadata {
    name: Option<String>,
    unit: Option<String>,
}

/// The work of one process. One that only calibrates has no values.
#[derive(Deserialize)]
struct PyperfRun {
    #[serde(default)]
    values: Vec<f64>,
}
