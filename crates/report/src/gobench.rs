//! Renders records in Go's benchmark format, with one line for each launch and metric. The side is
//! part of each benchmark's name, so that `benchstat -col /side` can compare the sides.

use crate::view::View;
use bench_core::model::units::plain;
use bench_core::model::{Cell, Metric};
use bench_core::text::printable;
use indexmap::IndexMap;

pub fn render(views: &[View]) -> String {
    let mut lines = Vec::new();
    for view in views {
        let measurements = view.measurements;
        lines.push(format!("pkg: {}", word(&view.plan.subject.name)));
        lines.push(format!("machine: {}", word(&view.machine)));
        let units: IndexMap<_, _> = measurements
            .metrics
            .iter()
            .map(|metric| (unit(metric), metric.better))
            .collect();
        lines.extend(
            units
                .iter()
                .map(|(unit, better)| format!("Unit {unit} better={better}")),
        );
        for launch in measurements
            .measured()
            .filter(|it| !measurements.has_failed(it.side, it.cell))
        {
            let keys = keys(&view.plan.cells[launch.cell]);
            for sample in &launch.samples {
                let metric = &measurements.metrics[sample.metric];
                lines.push(format!(
                    "BenchmarkMetric/name={}{keys}/side={} 1 {} {}",
                    name(&metric.name),
                    launch.side,
                    plain(sample.value),
                    unit(metric)
                ));
            }
        }
        let kernel_times = view.kernel_times();
        for launch in &measurements.launches {
            let keys = keys(&view.plan.cells[launch.cell]);
            lines.extend(kernel_times(launch).into_iter().map(|(kernel, seconds)| {
                format!(
                    "BenchmarkKernel/name={}{keys}/side={} 1 {} sec/op",
                    name(kernel),
                    launch.side,
                    plain(seconds)
                )
            }));
        }
    }
    lines.join("\n") + "\n"
}

/// Formats a sweep cell's settings as `/key=value` parts of a benchmark's name.
fn keys(cell: &Cell) -> String {
    match cell {
        Cell::Only => String::new(),
        Cell::Swept(vars) => vars
            .iter()
            .map(|(key, value)| format!("/{}={}", name(key), name(value.shown())))
            .collect(),
        Cell::Best => "/cell=best".to_owned(),
    }
}

fn word(text: &str) -> String {
    printable(text).replace(char::is_whitespace, "_")
}

/// Makes text safe as one part of a benchmark's name, where whitespace, `/` and `=` are separators.
fn name(text: &str) -> String {
    word(text).replace(['/', '='], "_")
}

fn unit(metric: &Metric) -> String {
    match metric.unit.as_str() {
        "" => "units".to_owned(),
        "s" => "sec/op".to_owned(),
        unit => word(unit),
    }
}
