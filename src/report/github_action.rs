//! github-action-benchmark's `customBiggerIsBetter` and `customSmallerIsBetter`.

use super::series::{self, Point};
use super::view::View;
use crate::model::SideId;
use crate::model::units::plain;
use indexmap::IndexMap;
use serde_json::{Value, json};

/// One direction holds for the whole file: the first metric's. The others are given as reciprocals.
pub fn render(views: &[View]) -> String {
    let first = views
        .iter()
        .find_map(|view| view.measurements.metrics.first());
    let mut entries = IndexMap::new();
    for Point {
        series,
        view,
        result,
    } in series::points(views)
    {
        let (comparison, candidate, metric) = (result.comparison, result.row.side, result.metric());
        let is_inverted = first.is_some_and(|first| first.better != metric.better);
        // A count of 0 has no reciprocal.
        if is_inverted && comparison.a.median.min(comparison.b.median) == 0.0 {
            continue;
        }
        let charted = |value: f64| if is_inverted { value.recip() } else { value };
        let unit = match metric.unit.split_once('/') {
            _ if !is_inverted || metric.unit.is_empty() => metric.unit.clone(),
            Some((above, below)) => format!("{below}/{above}"),
            None => format!("1/{}", metric.unit),
        };
        let entry = |side: SideId, value: f64, extra: String| {
            let name = format!("{series}/{side}");
            json!({ "name": name, "unit": unit, "value": charted(value), "extra": extra })
        };
        let baseline = entry(
            SideId::A,
            comparison.a.median,
            view.plan.sides[SideId::A].title(),
        );
        let extra = format!(
            "{}\n{candidate} vs A: {} ({}), {}",
            view.plan.sides[candidate].title(),
            result.delta(),
            result.interval(),
            result.verdict()
        );
        let mut own = entry(candidate, comparison.b.median, extra);
        if let Some((low, high)) = series::bounds(comparison) {
            own["range"] = json!(format!(
                "± {}",
                plain((charted(high) - charted(low)).abs() / 2.0)
            ));
        }
        entries.insert((series.clone(), SideId::A), baseline);
        entries.insert((series, candidate), own);
    }
    format!("{:#}\n", Value::from_iter(entries.into_values()))
}
