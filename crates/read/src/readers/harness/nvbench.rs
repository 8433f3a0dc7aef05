//! Parses the Markdown or JSON output of nvbench, NVIDIA's kernel benchmarking library. Each state
//! (one combination of a benchmark's axis values) is a row. The default column is the mean GPU time
//! with a cold cache.

use super::scanner::{Harness, HarnessScanner, markdown_cells};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::regex;
use serde::Deserialize;
use std::collections::HashMap;

pub const HARNESS: Harness = Harness::new::<NvbenchScanner>("nvbench", r"^\* SM Version: ");

const GPU_TIME: &str = "GPU Time";
const CPU_TIME: &str = "CPU Time";
/// Maps the tags in nvbench's JSON output to the column headings of its Markdown table.
const HEADINGS: [(&str, &str); 8] = [
    ("nv/cold/time/gpu/mean", GPU_TIME),
    ("nv/cold/time/cpu/mean", CPU_TIME),
    ("nv/cpu_only/time/cpu/mean", CPU_TIME),
    ("nv/batch/time/gpu/mean", "Batch GPU"),
    ("nv/cold/bw/item_rate", "Elem/s"),
    ("nv/cpu_only/bw/item_rate", "Elem/s"),
    ("nv/cold/bw/global/bytes_per_second", "GlobalMem BW"),
    ("nv/cpu_only/bw/global/bytes_per_second", "GlobalMem BW"),
];

/// Parses the Markdown or JSON output of the nvbench benchmark harness.
#[derive(Default)]
struct NvbenchScanner {
    /// The benchmark and axis values of the latest `Run:` line in the log.
    current_state: String,
    /// For each benchmark, the axis values from one of its `Run:` lines. Only these show which of a
    /// table's columns are axes.
    logged_axes: HashMap<String, String>,
    is_in_results: bool,
    benchmark: String,
    device: Option<String>,
    headings: Vec<String>,
}

impl HarnessScanner for NvbenchScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(run) = regex!(r"^Run: +(?:\[\d+/\d+\] )?(.*?) \[(.*)\]\s*$").captures(line) {
            self.current_state = format!("{} {}", &run[1], &run[2]);
            self.logged_axes
                .insert(run[1].to_owned(), format!(" {}", &run[2]));
        } else if let Some((mark @ ("Skip" | "Fail"), reason)) = line.split_once(": ")
            && !self.current_state.is_empty()
        {
            let how = if mark == "Skip" {
                NotRunKind::Skipped
            } else {
                NotRunKind::Failed
            };
            sheet.mark_not_run(&self.current_state, how, reason);
        } else if line.starts_with("# ") {
            self.is_in_results = line.trim_end() == "# Benchmark Results";
        } else if self.is_in_results {
            self.scan_results_line(line, sheet);
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let document: NvbenchDocument = serde_json::from_str(json)?;
        for benchmark in document.benchmarks {
            for state in benchmark.states.into_iter().flatten() {
                let name = format!("{} {}", benchmark.name, state.name);
                sheet.set_current_line(&name);
                if state.is_skipped {
                    let has_failed = state.skip_reason.starts_with("Unexpected error");
                    let how = if has_failed {
                        NotRunKind::Failed
                    } else {
                        NotRunKind::Skipped
                    };
                    sheet.mark_not_run(&name, how, &state.skip_reason);
                } else {
                    put_summaries(&name, &state.summaries.unwrap_or_default(), sheet);
                }
            }
        }
        Ok(())
    }
}

impl NvbenchScanner {
    fn scan_results_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        if let Some(benchmark) = line.strip_prefix("## ") {
            (self.benchmark, self.device) = (benchmark.trim().to_owned(), None);
            self.headings.clear();
        } else if let Some(device) = regex!(r"^### \[(\d+)\]").captures(line) {
            self.device = Some(format!("Device={}", &device[1]));
            self.headings.clear();
        } else if let Some(cells) = markdown_cells(line) {
            if self.headings.is_empty() {
                self.headings = cells.into_iter().map(String::from).collect();
            } else if !cells[0].starts_with("---") {
                self.put_row(&cells, sheet);
            }
        }
    }

    fn put_row(&self, cells: &[&str], sheet: &mut ResultSheet) {
        let columns = || self.headings.iter().map(String::as_str).zip(cells);
        let logged_axes = self.logged_axes.get(&self.benchmark);
        let axes = columns()
            .take_while(|(heading, _)| *heading != "Samples")
            .filter(|(heading, _)| {
                logged_axes.is_none_or(|state| state.contains(&format!(" {heading}=")))
            })
            .map(|(heading, cell)| {
                format!(
                    "{heading}={}",
                    regex!(r"^(2\^\d+) = \d+$").replace(cell, "$1")
                )
            });
        let name: Vec<String> = [self.benchmark.clone()]
            .into_iter()
            .chain(self.device.clone())
            .chain(axes)
            .collect();
        let has_gpu_time = columns().any(|(heading, cell)| heading == GPU_TIME && !cell.is_empty());
        let mut row = sheet.new_row(
            &name.join(" "),
            if has_gpu_time { GPU_TIME } else { CPU_TIME },
        );
        for (heading, cell) in columns().filter(|(_, cell)| !cell.is_empty()) {
            if HEADINGS.iter().any(|(_, known)| *known == heading) {
                row.put(
                    heading,
                    HarnessValue::Printed(cell, if heading == "Elem/s" { "elem/s" } else { "" }),
                );
            }
        }
    }
}

fn put_summaries(name: &str, summaries: &[NvbenchSummary], sheet: &mut ResultSheet) {
    let has_gpu_time = summaries.iter().any(|summary| summary.tag == HEADINGS[0].0);
    let mut row = sheet.new_row(name, if has_gpu_time { GPU_TIME } else { CPU_TIME });
    for summary in summaries {
        let heading = HEADINGS
            .iter()
            .find(|(tag, _)| *tag == summary.tag)
            .map(|(_, heading)| *heading);
        let unit = match (summary.hint.as_str(), heading) {
            ("item_rate", _) | (_, Some("Elem/s")) => "elem/s",
            ("byte_rate", _) | (_, Some("GlobalMem BW")) => "B/s",
            ("duration", _) | (_, Some(_)) => "s",
            _ => continue,
        };
        let value = summary.data.iter().find(|field| field.name == "value");
        if let Some(value) = value.and_then(|field| field.value.as_str()?.parse().ok()) {
            for column in heading.into_iter().chain([summary.tag.as_str()]) {
                row.put(column, HarnessValue::Exact(value, unit));
            }
        }
    }
}

/// The top level of nvbench's JSON output.
#[derive(Deserialize)]
struct NvbenchDocument {
    benchmarks: Vec<NvbenchBenchmark>,
}

/// One benchmark in nvbench's JSON output.
#[derive(Deserialize)]
struct NvbenchBenchmark {
    name: String,
    states: Option<Vec<NvbenchState>>,
}

/// The results for one combination of a benchmark's axis values, in nvbench's JSON output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct NvbenchState {
    name: String,
    is_skipped: bool,
    skip_reason: String,
    summaries: Option<Vec<NvbenchSummary>>,
}

/// One statistic, such as the mean GPU time, in nvbench's JSON output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct NvbenchSummary {
    /// Identifies the statistic, as `nv/cold/time/gpu/mean` does.
    tag: String,
    /// The kind of quantity, such as `duration` or `byte_rate`.
    hint: String,
    data: Vec<NvbenchSummaryField>,
}

/// A named field of a statistic in nvbench's JSON output. The one called `value` holds the number.
#[derive(Deserialize)]
struct NvbenchSummaryField {
    name: String,
    value: serde_json::Value,
}
