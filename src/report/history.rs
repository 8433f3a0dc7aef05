//! Formats of tools that keep history. Names hold sides' letters, not commits, so that a series outlives a commit.

use super::machines;
use crate::record::{Comparison, Record, letter};
use crate::stats::Verdict;
use crate::text::printable;
use crate::units::{is_duration, plain};
use serde_json::{Map, Value, json};

/// Each result that can be relied on, with its series' name.
fn series(records: &[Record]) -> Vec<(String, &Record, &Comparison)> {
    let mut all = Vec::new();
    for (record, machine) in records.iter().zip(machines::names(records)) {
        for result in record.final_results().iter().filter(|result| result.verdict != Verdict::Unreliable) {
            let machine = if records.len() > 1 { machine.as_str() } else { "" };
            let parts =
                [&record.subject.name, &record.metrics[result.metric].name, &record.cells[result.cell].name(), machine];
            all.push((parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"), record, result));
        }
    }
    all
}

/// The candidate's median, moved by the interval's reach on either side of the change.
fn bounds(result: &Comparison) -> Option<(f64, f64)> {
    let at = |pct: f64| result.b.median * (100.0 + pct) / (100.0 + result.delta_pct);
    result.interval.map(|interval| (at(interval.low_pct), at(interval.high_pct)))
}

/// Bencher Metric Format. Its built-in `latency` is in nanoseconds, and its `throughput` per second.
pub fn bencher(records: &[Record]) -> String {
    let mut benchmarks = Map::new();
    for (name, record, result) in series(records) {
        let unit = &record.metrics[result.metric].unit;
        let (measure, factor) = match unit {
            _ if is_duration(unit) => ("latency", 1e9),
            _ if crate::units::is_rate(unit) => ("throughput", 1.0),
            _ => ("value", 1.0),
        };
        let (mut own, mut change) =
            (json!({ "value": result.b.median * factor }), json!({ "value": result.delta_pct }));
        if let Some(((low, high), interval)) = bounds(result).zip(result.interval) {
            (own["lower_value"], own["upper_value"]) = (json!(low * factor), json!(high * factor));
            (change["lower_value"], change["upper_value"]) = (json!(interval.low_pct), json!(interval.high_pct));
        }
        benchmarks.insert(format!("{name}/A"), json!({ measure: { "value": result.a.median * factor } }));
        benchmarks.insert(format!("{name}/{}", letter(result.side)), json!({ measure: own, "change-percent": change }));
    }
    format!("{:#}\n", Value::Object(benchmarks))
}

/// github-action-benchmark's `customBiggerIsBetter` and `customSmallerIsBetter`.
pub fn github_action(records: &[Record]) -> String {
    let mut entries = indexmap::IndexMap::new();
    for (name, record, result) in series(records) {
        let (unit, candidate) = (&record.metrics[result.metric].unit, letter(result.side));
        let mut entry = |side: usize, value: f64, extra: String| {
            let name = format!("{name}/{}", letter(side));
            let mut entry = json!({ "name": name, "unit": unit, "value": value, "extra": extra });
            if let Some((low, high)) = bounds(result).filter(|_| side > 0) {
                entry["range"] = json!(format!("± {}", plain((high - low) / 2.0)));
            }
            entries.insert(name, entry);
        };
        entry(0, result.a.median, record.sides[0].title());
        let change = format!(
            "{candidate} vs A: {} ({}), {}",
            result.shown_delta(),
            result.shown_interval(),
            result.verdict.word()
        );
        entry(result.side, result.b.median, format!("{}\n{change}", record.sides[result.side].title()));
    }
    format!("{:#}\n", Value::from_iter(entries.into_values()))
}

/// The Go benchmark format, a line per launch, for `benchstat -col /side`.
pub fn gobench(records: &[Record]) -> String {
    let word = |text: &str| printable(text).replace(char::is_whitespace, "_");
    let name = |text: &str| word(text).replace(['/', '='], "_");
    let mut lines = Vec::new();
    for (record, machine) in records.iter().zip(machines::names(records)) {
        lines.extend([format!("pkg: {}", word(&record.subject.name)), format!("machine: {}", word(&machine))]);
        let unit = |unit: &str| match unit {
            "" => "units".to_owned(),
            "s" => "sec/op".to_owned(),
            unit => word(unit),
        };
        let units: indexmap::IndexMap<_, _> =
            record.metrics.iter().map(|metric| (unit(&metric.unit), metric.better.word())).collect();
        lines.extend(units.iter().map(|(unit, better)| format!("Unit {unit} better={better}")));
        for launch in record.launches.iter().filter(|launch| !record.has_failed(launch.side, launch.cell)) {
            let cell = &record.cells[launch.cell];
            let mut keys: String =
                cell.vars.iter().map(|(key, value)| format!("/{}={}", name(key), name(value))).collect();
            keys.extend((!cell.winners.is_empty()).then_some("/cell=best"));
            for sample in &launch.samples {
                let (metric, side) = (&record.metrics[sample.metric], letter(launch.side));
                lines.push(format!(
                    "BenchmarkMetric/name={}{keys}/side={side} 1 {} {}",
                    name(&metric.name),
                    plain(sample.value),
                    unit(&metric.unit)
                ));
            }
        }
    }
    lines.join("\n") + "\n"
}
