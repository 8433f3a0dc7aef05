//! Inline SVG. Horizontal positions are percentages, so a chart fits any width while its text keeps its size.

use super::{escaped, tag};
use crate::record::{GpuReadings, Launch, Record};
use crate::report::headline_results;
use crate::units::{Scale, plain};
use std::fmt::Write;

const SHAPES: [&str; 4] = ["●", "■", "▲", "◆"];
const CHARTED_RESULTS: usize = 60;

/// Round numbers that cover `low..=high`.
fn ticks(low: f64, high: f64, about: f64) -> Vec<f64> {
    let span = (high - low).max(high.abs() * 1e-3).max(f64::MIN_POSITIVE * 1e9);
    let power = 10f64.powf((span / about).log10().floor());
    let step = [1.0, 2.0, 5.0, 10.0].map(|it| it * power).into_iter().find(|step| span / step <= about).unwrap_or(span);
    let first = (low / step).floor();
    let count = (((high / step).ceil() - first) as usize).clamp(1, 12);
    (0..=count).map(|index| (first + index as f64) * step).collect()
}

fn share(value: f64, ticks: &[f64]) -> f64 {
    (value - ticks[0]) / (ticks[ticks.len() - 1] - ticks[0])
}

fn svg(label: &str, height: f64, content: &str) -> String {
    format!(
        "<div class=\"chart\"><svg role=\"img\" aria-label=\"{}\" height=\"{height}\">\n{content}</svg></div>\n",
        escaped(label)
    )
}

pub fn intervals(record: &Record) -> String {
    let results: Vec<_> = headline_results(record).take(CHARTED_RESULTS).collect();
    let margin = record.settings.margin_pct;
    let bounds = |result: &crate::record::Comparison| {
        result.interval.map_or([result.delta_pct; 2], |it| [it.low_pct, it.high_pct])
    };
    let all = || results.iter().flat_map(|result| bounds(result));
    let ticks = ticks(all().fold(-margin, f64::min), all().fold(margin, f64::max), 4.0);
    let x = |pct: f64| format!("{:.2}%", 100.0 * share(pct, &ticks));
    let floor = 46.0 * results.len() as f64 + 6.0;
    let band = 100.0 * (share(margin, &ticks) - share(-margin, &ticks));
    let mut content =
        format!("<rect class=\"margin\" x=\"{}\" width=\"{band:.2}%\" height=\"{floor}\"/>\n", x(-margin));
    for tick in &ticks {
        let (at, class, sign) =
            (x(*tick), if *tick == 0.0 { "zero" } else { "grid" }, if *tick > 0.0 { "+" } else { "" });
        let _ = write!(content, "<line class=\"{class}\" x1=\"{at}\" x2=\"{at}\" y2=\"{floor}\"/>");
        let _ = writeln!(
            content,
            "<text class=\"middle\" x=\"{at}\" y=\"{}\">{sign}{}%</text>",
            floor + 16.0,
            plain(*tick + 0.0)
        );
    }
    for (row, result) in results.iter().enumerate() {
        let (y, [low, high], class) = (46.0 * row as f64 + 34.0, bounds(result).map(x), result.verdict.word());
        let label = escaped(&format!("{}: {}", record.caption(result), result.verdict.word()));
        let _ = write!(content, "<text class=\"label\" x=\"4\" y=\"{}\">{label}</text>", y - 16.0);
        let _ = write!(content, "<line class=\"bar {class}\" x1=\"{low}\" x2=\"{high}\" y1=\"{y}\" y2=\"{y}\"/>");
        let _ =
            writeln!(content, "<circle class=\"estimate {class}\" cx=\"{}\" cy=\"{y}\" r=\"5\"/>", x(result.delta_pct));
    }
    svg("The change and its interval against zero", floor + 24.0, &content)
        + &tag(
            "p class=\"aside\"",
            &format!("The shaded band is ±{margin}%: an interval inside it that holds 0 counts as the same."),
        )
}

pub fn legend_mark(side: usize) -> String {
    format!("<span class=\"side{}\">{}</span>", side % 5, SHAPES[side % SHAPES.len()])
}

pub fn launches(record: &Record, metric: usize) -> String {
    let value = |launch: &Launch| Some(launch.sample(metric)?.value);
    let metric = &record.metrics[metric];
    let scale = Scale::fitting(crate::stats::median(record.launches.iter().filter_map(value)), &metric.unit);
    let unit = if scale.unit.is_empty() { String::new() } else { format!(" in {}", scale.unit) };
    series(record, &format!("{}{unit}, {} is better", metric.name, metric.better.word()), 190.0, |launch| {
        Some(scale.scaled(value(launch)?))
    })
}

pub fn gpu(record: &Record) -> String {
    let chart = |title, reading: fn(&GpuReadings) -> Option<f64>| {
        series(record, title, 64.0, |launch| reading(launch.gpu.as_ref()?))
    };
    chart("temperature in °C", |gpu| gpu.temperature_c)
        + &chart("clock in MHz", |gpu| gpu.clock_mhz)
        + &chart("power in W", |gpu| gpu.power_w)
}

fn series(record: &Record, title: &str, height: f64, value: impl Fn(&Launch) -> Option<f64>) -> String {
    let values = || record.launches.iter().filter_map(&value);
    let Some((low, high)) = values().reduce(f64::min).zip(values().reduce(f64::max)) else { return String::new() };
    // A degree or a watt must not fill the chart.
    let padding = if height < 100.0 { (0.05 * high - (high - low) / 2.0).max(0.0) } else { 0.0 };
    let ticks = ticks(low - padding, high + padding, (height / 40.0).max(1.5));
    let y = |value: f64| 8.0 + height * (1.0 - share(value, &ticks));
    let mut content = String::new();
    for tick in &ticks {
        let _ = write!(content, "<line class=\"grid\" x2=\"100%\" y1=\"{0:.1}\" y2=\"{0:.1}\"/>", y(*tick));
        let _ = writeln!(content, "<text class=\"end\" x=\"-6\" y=\"{:.1}\">{}</text>", y(*tick) + 4.0, plain(*tick));
    }
    let count = record.launches.len();
    let _ = writeln!(content, "<g class=\"marks{}\">", if count > 150 { " many" } else { "" });
    for (index, launch) in record.launches.iter().enumerate() {
        let Some(value) = value(launch) else { continue };
        let (x, side) = (100.0 * (index as f64 + 0.5) / count as f64, launch.side);
        let _ = writeln!(
            content,
            "<text class=\"side{}\" x=\"{x:.2}%\" y=\"{:.1}\">{}</text>",
            side % 5,
            y(value),
            SHAPES[side % SHAPES.len()]
        );
    }
    let _ = writeln!(
        content,
        "</g><text y=\"{0}\">launch 1</text><text class=\"end\" x=\"100%\" y=\"{0}\">{count}</text>",
        height + 26.0
    );
    tag("h3", title) + &svg(title, height + 32.0, &content)
}
