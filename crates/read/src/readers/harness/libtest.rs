//! Parses the output of Rust's built-in `#[bench]` harness, and of tools that use its format. That
//! harness also reports every ordinary test as `ignored`, so ignored entries are not listed as
//! skipped benchmarks.

use super::scanner::{Harness, Scanner, follow_cargo};
use super::sheet::{Figure, Sheet};
use bench_core::model::NotRun;
use bench_core::regex;
use serde::Deserialize;

pub const HARNESS: Harness = Harness::new::<Libtest>("libtest", r"^running \d+ tests?$");

const USUAL: &str = "ns/iter";
const RATE: &str = "MB/s";

/// Parses the text or JSON output of libtest, Rust's built-in benchmark harness.
#[derive(Default)]
struct Libtest {
    /// The name of the benchmark whose result is awaited. The benchmark's own output can come
    /// between its name and its result.
    name: Option<String>,
}

impl Scanner for Libtest {
    fn line(&mut self, line: &str, sheet: &mut Sheet) {
        follow_cargo(line, sheet);
        if let Some((name, rest)) = line
            .strip_prefix("test ")
            .and_then(|it| it.split_once(" ... "))
        {
            self.name = Some(name.to_owned());
            if rest.trim_end() == "FAILED" {
                sheet.not_run(name, NotRun::Failed, "");
            }
        }
        let result =
            regex!(r"bench: +([0-9][0-9,.]* \w+/iter) \(\+/- [0-9,.]+\)(?: = ([0-9]+ MB/s))?");
        if let Some(result) = result.captures(line)
            && let Some(name) = self.name.take()
        {
            let mut row = sheet.row(&name, USUAL);
            row.put(USUAL, Figure::Printed(&result[1], ""));
            if let Some(rate) = result.get(2) {
                row.put(RATE, Figure::Printed(rate.as_str(), ""));
            }
        }
    }

    fn document(&mut self, json: &str, sheet: &mut Sheet) {
        if let Ok(Event::Bench {
            name,
            median,
            mib_per_second,
        }) = serde_json::from_str(json)
        {
            sheet.quote(json);
            let mut row = sheet.row(&name, USUAL);
            row.put(USUAL, Figure::Printed(&median.to_string(), USUAL));
            if let Some(rate) = mib_per_second {
                // Despite its name, this field holds the same MB/s value as the text output.
                row.put(RATE, Figure::Printed(&rate.to_string(), RATE));
            }
        }
    }
}

/// A line of libtest's JSON output. Only benchmark results are parsed.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Event {
    Bench {
        name: String,
        median: f64,
        mib_per_second: Option<u64>,
    },
}
