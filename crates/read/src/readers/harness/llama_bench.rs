//! Parses the output of llama.cpp's llama-bench, as Markdown, JSON, JSON lines or CSV. A row is
//! named after its test and the settings that differ between rows.

use super::scanner::{Harness, HarnessScanner, csv_fields, markdown_cells, uneven_csv_cause};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::regex;
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

pub const HARNESS: Harness = Harness {
    advice_if_printed: Some((
        r"\| +t/s \|",
        "llama-bench's Markdown does not show a fall-back to the CPU; add `-o jsonl` to the command",
    )),
    ..Harness::new::<LlamaBenchScanner>("llama-bench", r"\| +t/s \||build_commit")
};

const DEFAULT_COLUMN: &str = "avg_ts";
/// The fields that name the backends and devices. Only `gpu_info` reveals a launch that fell back to
/// the CPU, since a backend is listed even if it found no device.
const DEVICE_FIELDS: [&str; 3] = ["backend", "backends", "gpu_info"];

/// The settings and results of one llama-bench test, as text, keyed by field name.
type LlamaBenchFields = IndexMap<String, String>;

/// Parses the Markdown, CSV or JSON output of llama.cpp's llama-bench.
#[derive(Default)]
struct LlamaBenchScanner {
    headings: Vec<String>,
    /// The tests read so far, each with a line to quote in errors. They are named only at the end,
    /// when it is known which settings differ.
    tests_and_lines: Vec<(LlamaBenchFields, String)>,
}

impl HarnessScanner for LlamaBenchScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        let is_in_csv = self.headings.iter().any(|it| it == DEFAULT_COLUMN);
        let cells = match markdown_cells(line) {
            Some(cells) => cells.into_iter().map(String::from).collect(),
            None if is_in_csv || line.contains("build_commit") => csv_fields(line),
            None => return,
        };
        let has = |name: &str| cells.iter().any(|it| it == name);
        if has(DEFAULT_COLUMN) || (has("test") && has("t/s")) {
            self.headings = cells;
        } else if cells.len() == self.headings.len() {
            if cells
                .iter()
                .any(|it| !it.trim_matches(['-', ':']).is_empty())
            {
                let fields = self.headings.iter().cloned().zip(cells);
                self.tests_and_lines
                    .push((fields.collect(), line.to_owned()));
            }
        } else if is_in_csv && line.starts_with('"') {
            sheet.fail(uneven_csv_cause(cells.len(), self.headings.len()));
        }
    }

    fn scan_document(&mut self, json: &str, _sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let tests = match serde_json::from_str(json)? {
            Value::Array(tests) => tests,
            test => vec![test],
        };
        for test in tests
            .iter()
            .filter_map(Value::as_object)
            .filter(|test| test.contains_key(DEFAULT_COLUMN) && test.contains_key("n_prompt"))
        {
            let text = |value: &Value| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), String::from)
            };
            let fields: LlamaBenchFields = test
                .iter()
                .map(|(key, value)| (key.clone(), text(value)))
                .collect();
            let line = format!("{}: {}", test_name(&fields), fields[DEFAULT_COLUMN]);
            self.tests_and_lines.push((fields, line));
        }
        Ok(())
    }

    fn flush(&mut self, sheet: &mut ResultSheet) {
        let differing = self.differing_settings();
        for (fields, line) in &self.tests_and_lines {
            let settings = differing
                .iter()
                .filter_map(|key| Some(format!(" {key}={}", fields.get(*key)?)));
            let name = test_name(fields) + &settings.collect::<String>();
            sheet.set_current_line(line);
            let mut row = sheet.new_row(&name, DEFAULT_COLUMN);
            match (
                fields.get("t/s"),
                fields.get(DEFAULT_COLUMN).and_then(|it| it.parse().ok()),
            ) {
                (Some(cell), _) => row.put(
                    DEFAULT_COLUMN,
                    HarnessValue::Printed(cell.split('±').next().unwrap_or(cell), "tok/s"),
                ),
                (None, value) => row.put(
                    DEFAULT_COLUMN,
                    HarnessValue::Exact(value.unwrap_or(f64::NAN), "tok/s"),
                ),
            }
            if let Some(time) = fields.get("avg_ns") {
                row.put("avg_ns", HarnessValue::Printed(time, "ns"));
            }
            let devices = DEVICE_FIELDS
                .iter()
                .filter_map(|key| Some(format!("{key}={}", fields.get(*key)?)));
            sheet.conditions_to_match.extend(devices);
        }
    }
}

impl LlamaBenchScanner {
    fn differing_settings(&self) -> Vec<&str> {
        let keys: IndexSet<&str> = self
            .tests_and_lines
            .iter()
            .flat_map(|(fields, _)| fields.keys())
            .map(String::as_str)
            .collect();
        let not_a_setting = regex!(
            r"^(build_|avg_|stddev_|samples_|test|t/s$|n_prompt$|n_gen$|n_depth$|model_size$|model_n_params$|params$)"
        );
        let differs = |key: &str| {
            self.tests_and_lines
                .iter()
                .any(|(fields, _)| fields.get(key) != self.tests_and_lines[0].0.get(key))
        };
        let is_redundant = |key: &str| match key {
            "model_type" => differs("model_filename"),
            "size" => differs("model"),
            _ => false,
        };
        keys.into_iter()
            .filter(|key| !not_a_setting.is_match(key) && differs(key) && !is_redundant(key))
            .collect()
    }
}

/// Returns a test's name as llama-bench writes it, such as `pp512`, `tg128 @ d512` or `pp8+tg4`.
fn test_name(fields: &LlamaBenchFields) -> String {
    if let Some(test) = fields.get("test") {
        return test.replace("pp ", "pp").replace("tg ", "tg");
    }
    let part = |prefix: &str, key: &str| {
        Some(format!(
            "{prefix}{}",
            fields.get(key).filter(|count| *count != "0")?
        ))
    };
    let phases: Vec<String> = [part("pp", "n_prompt"), part("tg", "n_gen")]
        .into_iter()
        .flatten()
        .collect();
    phases.join("+") + &part(" @ d", "n_depth").unwrap_or_default()
}
