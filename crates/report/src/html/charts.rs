//! Draws the charts of the HTML report as inline SVG. Horizontal positions are percentages, so that
//! a chart fits any width while its text keeps its size.

use super::change_axis::ChangeAxis;
use crate::view::{RecordView, RowView};
use bench_core::model::units::{DisplayScale, plain_number};
use bench_core::model::{GpuReadings, Launch, MetricId, SideId};
use bench_core::stats;
use bench_core::text::printable;
use maud::{Markup, html};

const SIDE_SHAPES: [&str; 4] = ["●", "■", "▲", "◆"];
/// The number of side colours in the style sheet, whose classes are `side0`, `side1` and so on.
pub const SIDE_COLOUR_COUNT: usize = 5;

const ROW_HEIGHT: f64 = 46.0;

/// The tick values of a chart's axis: evenly spaced round numbers that cover the data's range.
pub struct AxisTicks(pub Vec<f64>);

impl AxisTicks {
    /// Chooses ticks that cover `low` to `high`, in about `target_steps` steps.
    pub fn covering(low: f64, high: f64, target_steps: f64) -> AxisTicks {
        let span = (high - low)
            .max(high.abs() * 1e-3)
            .max(f64::MIN_POSITIVE * 1e9);
        let power = 10f64.powf((span / target_steps).log10().floor());
        let steps = [1.0, 2.0, 5.0, 10.0].map(|multiple| multiple * power);
        let step = steps
            .into_iter()
            .find(|step| span / step <= target_steps)
            .unwrap_or(span);
        let first = (low / step).floor();
        let count = (((high / step).ceil() - first) as usize).clamp(1, 12);
        AxisTicks(
            (0..=count)
                .map(|index| (first + index as f64) * step)
                .collect(),
        )
    }

    /// Returns a value's position along the axis, from 0 at the first tick to 1 at the last.
    pub fn fraction(&self, value: f64) -> f64 {
        (value - self.0[0]) / (self.0[self.0.len() - 1] - self.0[0])
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

pub fn svg(label: &str, height: f64, content: Markup) -> Markup {
    html! {
        div.chart { svg role="img" aria-label=(printable(label)) height=(height) { (content) } }
    }
}

/// Draws each result's change and confidence interval against zero, over a shaded band for the
/// margin within which a change counts as none.
pub fn intervals(view: &RecordView, results: &[RowView]) -> Markup {
    let margin = view.plan.margin_pct;
    let all = || results.iter().flat_map(RowView::bounds);
    let axis = ChangeAxis::covering(
        all().fold(-margin, f64::min),
        all().fold(margin, f64::max),
        4.0,
    );
    let x = |pct: f64| percent(axis.fraction(pct));
    let plot_height = ROW_HEIGHT * results.len() as f64 + 6.0;
    let band = percent(axis.fraction(margin) - axis.fraction(-margin));
    let content = html! {
        rect.margin x=(x(-margin)) width=(band) height=(plot_height) {}
        @for (tick, label) in axis.ticks() {
            line class=(if tick == 0.0 { "zero" } else { "grid" })
                x1=(x(tick)) x2=(x(tick)) y2=(plot_height) {}
            text.middle x=(x(tick)) y=(plot_height + 16.0) { (label) }
        }
        @for (index, result) in results.iter().enumerate() {
            @let y = ROW_HEIGHT * index as f64 + 34.0;
            @let [low, high] = result.bounds().map(x);
            @let verdict = result.verdict();
            text.label x="4" y=(y - 16.0) { (printable(&result.caption())) ": " (verdict) }
            line class={ "bar " (verdict) } x1=(low) x2=(high) y1=(y) y2=(y) {}
            circle class={ "estimate " (verdict) }
                cx=(x(result.comparison.delta_pct)) cy=(y) r="5" {}
        }
    };
    html! {
        (svg("The change and its interval against zero", plot_height + 24.0, content))
        p.aside {
            "The shaded band is ±" (margin)
            "%: an interval inside it that holds 0 counts as the same."
        }
    }
}

pub fn legend_mark(side: SideId) -> Markup {
    html! { span class={ "side" (side.0 % SIDE_COLOUR_COUNT) } { (SIDE_SHAPES[side.0 % SIDE_SHAPES.len()]) } }
}

/// Plots one metric's value in every measured launch, in time order.
pub fn launches(view: &RecordView, id: MetricId) -> Markup {
    let value = |launch: &Launch| Some(launch.sample(id)?.value);
    let metric = &view.measurements.metrics[id];
    let scale = DisplayScale::fitting(
        stats::median(view.measurements.measured().filter_map(value)),
        &metric.unit,
    );
    let unit = if scale.unit.is_empty() {
        String::new()
    } else {
        format!(" in {}", scale.unit)
    };
    let title = format!("{}{unit}, {} is better", metric.name, metric.better);
    launch_chart(view, &title, 190.0, |launch| {
        Some(scale.scaled(value(launch)?))
    })
}

/// Plots the GPU's temperature, clock and power in every measured launch.
pub fn gpu(view: &RecordView) -> Markup {
    let chart = |title, reading: fn(&GpuReadings) -> Option<f64>| {
        launch_chart(view, title, 64.0, |launch| reading(launch.gpu.as_ref()?))
    };
    html! {
        (chart("temperature in °C", |gpu| gpu.temperature_c))
        (chart("clock in MHz", |gpu| gpu.clock_mhz))
        (chart("power in W", |gpu| gpu.power_w))
    }
}

/// Plots one value for each measured launch, in time order, with a marker that shows the launch's
/// side. It draws nothing if no launch has a value.
fn launch_chart(
    view: &RecordView,
    title: &str,
    height: f64,
    value: impl Fn(&Launch) -> Option<f64>,
) -> Markup {
    let values = || view.measurements.measured().filter_map(&value);
    let (Some(low), Some(high)) = (values().reduce(f64::min), values().reduce(f64::max)) else {
        return html! {};
    };
    // The small charts show GPU readings. Their axis spans at least a tenth of the highest value,
    // so that a change of one degree or watt does not look large.
    let padding = if height < 100.0 {
        (0.05 * high - (high - low) / 2.0).max(0.0)
    } else {
        0.0
    };
    let ticks = AxisTicks::covering(low - padding, high + padding, (height / 40.0).max(1.5));
    let y = |value: f64, offset: f64| {
        format!(
            "{:.1}",
            8.0 + height * (1.0 - ticks.fraction(value)) + offset
        )
    };
    let count = view.launch_count();
    let content = html! {
        @for &tick in &ticks.0 {
            line.grid x2="100%" y1=(y(tick, 0.0)) y2=(y(tick, 0.0)) {}
            text.end x="-6" y=(y(tick, 4.0)) { (plain_number(tick)) }
        }
        g.marks.many[count > 150] {
            @for (index, launch) in view.measurements.measured().enumerate() {
                @if let Some(value) = value(launch) {
                    @let x = format!("{:.2}%", 100.0 * (index as f64 + 0.5) / count as f64);
                    text class={ "side" (launch.side.0 % SIDE_COLOUR_COUNT) } x=(x) y=(y(value, 0.0)) {
                        (SIDE_SHAPES[launch.side.0 % SIDE_SHAPES.len()])
                    }
                }
            }
        }
        text y=(height + 26.0) { "launch 1" }
        text.end x="100%" y=(height + 26.0) { (count) }
    };
    html! {
        h3 { (printable(title)) }
        (svg(title, height + 32.0, content))
    }
}
