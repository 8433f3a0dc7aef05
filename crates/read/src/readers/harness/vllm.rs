//! Parses the results of `vllm bench serve`, `throughput` and `latency`. Labels in the text output
//! are translated to the keys of vLLM's JSON output, so that both forms give the same rows.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::units::{DecimalMark, PrintedNumber};
use bench_core::regex;
use indexmap::IndexMap;
use serde_json::Value;

pub const HARNESS: Harness = Harness::new::<VllmScanner>(
    "vllm",
    r"Starting (initial single prompt test|main benchmark) run|Initializing a .*LLM engine|^Namespace\(",
);

/// The keys and units of vLLM's main results, in order of preference. The first that is present is
/// read by default, and the others can be chosen with `column`.
const MAIN_RESULTS: [(&str, &str); 6] = [
    ("output_throughput", "tok/s"),
    ("total_token_throughput", "tok/s"),
    ("request_throughput", "req/s"),
    ("tokens_per_second", "tok/s"),
    ("requests_per_second", "req/s"),
    ("avg_latency", "s"),
];
const LATENCIES: [&str; 4] = ["ttft", "tpot", "itl", "e2el"];
/// Maps labels in vLLM's text output, in lower case, to the keys of its JSON output.
const LABELS: [(&str, &str); 8] = [
    ("successful requests", "completed"),
    ("failed requests", "failed"),
    ("total input tokens", "total_input_tokens"),
    ("total generated tokens", "total_output_tokens"),
    ("request throughput (req/s)", "request_throughput"),
    ("output token throughput (tok/s)", "output_throughput"),
    ("total token throughput (tok/s)", "total_token_throughput"),
    ("avg latency", "avg_latency"),
];

/// Parses the text or JSON output of vLLM's benchmarks.
#[derive(Default)]
struct VllmScanner {
    /// The fields of the result that is being read, under their JSON keys.
    result: IndexMap<String, PrintedNumber>,
    /// Whether the heading of a serving benchmark's results has been seen.
    is_serving: bool,
}

impl HarnessScanner for VllmScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        let throughput = regex!(r"^Throughput: (\S+) requests/s, (\S+) (?:total )?tokens/s");
        if line.contains("= Serving Benchmark Result =") {
            self.flush(sheet);
            self.is_serving = true;
        } else if let Some(rates) = throughput.captures(line) {
            self.store_field("requests_per_second", &rates[1]);
            self.store_field("tokens_per_second", &rates[2]);
            self.flush(sheet);
        } else if let Some(latency) = regex!(r"^Avg latency: (\S+) seconds").captures(line) {
            self.store_field("avg_latency", &latency[1]);
            self.flush(sheet);
        } else if self.is_serving
            && let Some((label, value)) = line.split_once(':')
        {
            let label = label.to_lowercase();
            match LABELS.iter().find(|(known, _)| *known == label) {
                Some((_, key)) => self.store_field(key, value),
                None => {
                    // SGLang spells out what vLLM calls `E2EL`.
                    let label = label.replace("e2e latency", "e2el").replace(" (ms)", "_ms");
                    self.store_field(&label.replace(' ', "_"), value)
                }
            }
        }
    }

    fn scan_document(&mut self, json: &str, sheet: &mut ResultSheet) -> serde_json::Result<()> {
        let Value::Object(fields) = serde_json::from_str(json)? else {
            return Ok(());
        };
        let identifying_keys = [
            ["completed", "request_throughput"],
            ["total_num_tokens", "tokens_per_second"],
            ["avg_latency", "latencies"],
        ];
        if identifying_keys
            .iter()
            .any(|keys| keys.iter().all(|key| fields.contains_key(*key)))
        {
            let number = |(key, value): (String, Value)| {
                Some((
                    key,
                    PrintedNumber {
                        value: value.as_f64()?,
                        resolution: 0.0,
                    },
                ))
            };
            self.result = fields.into_iter().filter_map(number).collect();
            self.flush(sheet);
        }
        Ok(())
    }

    fn flush(&mut self, sheet: &mut ResultSheet) {
        let result = std::mem::take(&mut self.result);
        let Some((default_column, _)) = MAIN_RESULTS
            .iter()
            .find(|(key, _)| result.contains_key(*key))
        else {
            return;
        };
        sheet.set_current_line(&format!(
            "{default_column}: {}",
            result[*default_column].value
        ));
        check_request_counts(&result, sheet);
        for (key, unit) in MAIN_RESULTS {
            if let Some(number) = result.get(key) {
                sheet
                    .new_row(key, default_column)
                    .put(key, HarnessValue::Rounded(*number, unit));
            }
        }
        for latency in LATENCIES {
            let ending = format!("_{latency}_ms");
            let mut row = sheet.new_row(latency, "median");
            // Zeros are skipped, because a reply of one token has no time between tokens.
            for (key, number) in result.iter().filter(|(_, number)| number.value > 0.0) {
                if let Some(statistic) = key.strip_suffix(&ending).filter(|it| *it != "std") {
                    row.put(statistic, HarnessValue::Rounded(*number, "ms"));
                }
            }
        }
    }
}

impl VllmScanner {
    fn store_field(&mut self, key: &str, text: &str) {
        if let Ok(Some((number, _))) = PrintedNumber::parse(text, DecimalMark::Point) {
            self.result.insert(key.to_owned(), number);
        }
    }
}

/// Fails the launch if any request failed, because a server that drops requests looks fast. It also
/// records the amount of work done, which must be the same in every launch.
fn check_request_counts(result: &IndexMap<String, PrintedNumber>, sheet: &mut ResultSheet) {
    let count = |key: &str| result.get(key).map(|number| number.value);
    let failed = count("failed").or_else(|| Some(count("num_prompts")? - count("completed")?));
    if let Some(failed) = failed.filter(|failed| *failed > 0.0) {
        sheet.fail(format!(
            "had {failed} failed requests, so its figures mean nothing; see the server's log"
        ));
    } else if count("completed") == Some(0.0) {
        sheet.fail("completed no request; is the server running?".into());
    }
    sheet.generated_tokens = count("total_output_tokens");
    let mut keys = vec!["completed", "total_input_tokens", "num_requests"];
    // Sampled replies vary in length, so output tokens must be exactly equal only when the number
    // of failed requests is unknown.
    keys.extend(failed.is_none().then_some("total_output_tokens"));
    sheet.conditions_to_match.extend(
        keys.into_iter()
            .filter_map(|key| Some(format!("{key}={}", count(key)?))),
    );
}
