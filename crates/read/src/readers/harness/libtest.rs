//! Parses the output of Rust's built-in `#[bench]` harness, and of tools that use its format. That
//! harness also reports every ordinary test as `ignored`, so ignored entries are not listed as
//! skipped benchmarks.

use super::scanner::{Harness, HarnessScanner, track_cargo_binary};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::regex;
use serde::Deserialize;

pub const HARNESS: Harness = Harness::new::<LibtestScanner>("libtest", r"^running \d+ tests?$");

const DEFAULT_COLUMN: &str = "ns/iter";
const RATE_COLUMN: &str = "MB/s";

/// Parses the text or JSON output of libtest, Rust's built-in benchmark harness.
#[derive(Default)]
struct LibtestScanner {
    /// The name of the benchmark whose result is awaited. The benchmark's own output can come
    /// between its name and its result.
    name: Option<String>,
}

impl HarnessScanner for LibtestScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        track_cargo_binary(line, sheet);
        if let Some((name, rest)) = line
            .strip_prefix("test ")
            .and_then(|it| it.split_once(" ... "))
        {
            self.name = Some(name.to_owned());
            if rest.trim_end() == "FAILED" {
                sheet.mark_not_run(name, NotRunKind::Failed, "");
            }
        }
        let result =
            regex!(r"bench: +([0-9][0-9,.]* \w+/iter) \(\+/- [0-9,.]+\)(?: = ([0-9]+ MB/s))?");
        if let Some(result) = result.captures(line)
            && let Some(name) = self.name.take()
        {
            let mut row = sheet.new_row(&name, DEFAULT_COLUMN);
            row.put(DEFAULT_COLUMN, HarnessValue::Printed(&result[1], ""));
            if let Some(rate) = result.get(2) {
                row.put(RATE_COLUMN, HarnessValue::Printed(rate.as_str(), ""));
            }
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let LibtestEvent::Bench {
            name,
            median,
            mib_per_second,
        } = serde_json::from_str(json)?;
        sheet.set_current_line(json);
        let mut row = sheet.new_row(&name, DEFAULT_COLUMN);
        row.put(
            DEFAULT_COLUMN,
            HarnessValue::Printed(&median.to_string(), DEFAULT_COLUMN),
        );
        if let Some(rate) = mib_per_second {
            // Despite its name, this field holds the same MB/s value as the text output.
            row.put(
                RATE_COLUMN,
                HarnessValue::Printed(&rate.to_string(), RATE_COLUMN),
            );
        }
        Ok(())
    }
}

/// A line of libtest's JSON output. Only benchmark results are parsed.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum LibtestEvent {
    Bench {
        name: String,
        median: f64,
        mib_per_second: Option<u64>,
    },
}
