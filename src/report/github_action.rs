//! github-action-benchmark's `customBiggerIsBetter` and `customSmallerIsBetter`.

use super::series::{self, Point};
use super::view::View;
use crate::model::SideId;
use crate::model::units::plain;
use indexmap::IndexMap;
use serde_json::{Value, json};

pub fn render(views: &[View]) -> String {
    let mut entries = IndexMap::new();
    for Point {
        series,
        view,
        result,
    } in series::points(views)
    {
        let (comparison, candidate) = (result.comparison, result.row.side);
        let entry = |side: SideId, value: f64, extra: String| json!({ "name": format!("{series}/{side}"), "unit": result.metric().unit, "value": value, "extra": extra });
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
            own["range"] = json!(format!("± {}", plain((high - low) / 2.0)));
        }
        entries.insert((series.clone(), SideId::A), baseline);
        entries.insert((series, candidate), own);
    }
    format!("{:#}\n", Value::from_iter(entries.into_values()))
}
