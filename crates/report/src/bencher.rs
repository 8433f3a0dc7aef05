//! Renders results in Bencher Metric Format, the JSON that the Bencher benchmark tracker imports.
//! Durations become its built-in `latency` measure, in nanoseconds, and rates its `throughput`
//! measure, per second.

use crate::series;
use crate::view::RecordView;
use bench_core::model::units::{is_duration, is_rate};
use serde_json::{Map, Value, json};

pub fn render(views: &[RecordView]) -> String {
    let mut benchmarks = Map::new();
    for point in series::points(views) {
        let series = &point.series;
        let (measure, factor) = match point.unit {
            unit if is_duration(unit) => ("latency", 1e9),
            unit if is_rate(unit) => ("throughput", 1.0),
            _ => ("value", 1.0),
        };
        let baseline = metric_json(point.baseline_median * factor, None);
        let bounds = point
            .bounds()
            .map(|(low, high)| (low * factor, high * factor));
        let candidate = metric_json(point.candidate_median * factor, bounds);
        let change = metric_json(
            point.delta_pct,
            point.interval.map(|it| (it.low_pct, it.high_pct)),
        );
        benchmarks.insert(format!("{series}/A"), json!({ measure: baseline }));
        benchmarks.insert(
            format!("{series}/{}", point.side),
            json!({ measure: candidate, "change-percent": change }),
        );
    }
    format!("{:#}\n", Value::Object(benchmarks))
}

/// Builds a Bencher metric: a value, with its lower and upper bounds if it has them.
fn metric_json(value: f64, bounds: Option<(f64, f64)>) -> Value {
    match bounds {
        Some((low, high)) => json!({ "value": value, "lower_value": low, "upper_value": high }),
        None => json!({ "value": value }),
    }
}
