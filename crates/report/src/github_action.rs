//! Renders results as JSON for github-action-benchmark, which charts benchmarks over time. The
//! output suits its `customBiggerIsBetter` and `customSmallerIsBetter` tools.

use crate::series;
use crate::view::RecordView;
use bench_core::model::SideId;
use bench_core::model::units::plain_number;
use indexmap::IndexMap;
use serde_json::{Value, json};

/// Renders the JSON array of benchmarks. The action takes one direction (bigger or smaller is
/// better) for the whole file, so the first metric's is used. Metrics of the opposite direction are
/// given as reciprocals.
pub fn render(views: &[RecordView]) -> String {
    let first_metric = views
        .iter()
        .find_map(|view| view.measurements.metrics.first());
    let mut entries = IndexMap::new();
    for point in series::points(views) {
        let (series, view, candidate) = (point.series.clone(), point.view, point.side);
        let is_inverted =
            first_metric.is_some_and(|first_metric| first_metric.better != point.better);
        // A value of 0 has no reciprocal.
        if is_inverted && point.baseline_median.min(point.candidate_median) == 0.0 {
            continue;
        }
        let charted = |value: f64| if is_inverted { value.recip() } else { value };
        let unit = match point.unit.split_once('/') {
            _ if !is_inverted || point.unit.is_empty() => point.unit.to_owned(),
            Some((numerator, denominator)) => format!("{denominator}/{numerator}"),
            None => format!("1/{}", point.unit),
        };
        let entry = |side: SideId, value: f64, extra: String| {
            let name = format!("{series}/{side}");
            json!({ "name": name, "unit": unit, "value": charted(value), "extra": extra })
        };
        let baseline = entry(
            SideId::A,
            point.baseline_median,
            view.plan.sides[SideId::A].title(),
        );
        let extra = format!(
            "{}\n{candidate} vs A: {} ({}), {}",
            view.plan.sides[candidate].title(),
            point.formatted_change.delta(),
            point.formatted_change.interval(),
            point.verdict
        );
        let mut candidate_entry = entry(candidate, point.candidate_median, extra);
        if let Some((low, high)) = point.bounds() {
            candidate_entry["range"] = json!(format!(
                "± {}",
                plain_number((charted(high) - charted(low)).abs() / 2.0)
            ));
        }
        entries.insert((series.clone(), SideId::A), baseline);
        entries.insert((series, candidate), candidate_entry);
    }
    format!("{:#}\n", Value::from_iter(entries.into_values()))
}
