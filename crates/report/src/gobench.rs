//! Renders records in Go's benchmark format, with one line for each launch and metric. The side is
//! part of each benchmark's name, so that `benchstat -col /side` can compare the sides.

use crate::view::RecordView;
use bench_core::model::units::plain_number;
use bench_core::model::{Cell, Metric};
use bench_core::text::printable;
use indexmap::IndexMap;

pub fn render(views: &[RecordView]) -> String {
    let mut lines = Vec::new();
    for view in views {
        let measurements = view.measurements;
        lines.push(format!("pkg: {}", without_spaces(&view.plan.program.name)));
        lines.push(format!("machine: {}", without_spaces(&view.machine_name)));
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
            let keys = cell_keys(&view.plan.cells[launch.cell]);
            for sample in &launch.samples {
                let metric = &measurements.metrics[sample.metric];
                lines.push(format!(
                    "BenchmarkMetric/name={}{keys}/side={} 1 {} {}",
                    name_part(&metric.name),
                    launch.side,
                    plain_number(sample.value),
                    unit(metric)
                ));
            }
        }
        let kernel_times = view.kernel_times();
        for launch in &measurements.launches {
            let keys = cell_keys(&view.plan.cells[launch.cell]);
            lines.extend(kernel_times(launch).into_iter().map(|(kernel, seconds)| {
                format!(
                    "BenchmarkKernel/name={}{keys}/side={} 1 {} sec/op",
                    name_part(kernel),
                    launch.side,
                    plain_number(seconds)
                )
            }));
        }
    }
    lines.join("\n") + "\n"
}

/// Formats a sweep cell's settings as `/key=value` parts of a benchmark's name.
fn cell_keys(cell: &Cell) -> String {
    match cell {
        Cell::Only => String::new(),
        Cell::Swept(vars) => vars
            .iter()
            .map(|(key, value)| format!("/{}={}", name_part(key), name_part(value.shown())))
            .collect(),
        Cell::Best => "/cell=best".to_owned(),
    }
}

fn without_spaces(text: &str) -> String {
    printable(text).replace(char::is_whitespace, "_")
}

/// Makes text safe as one part of a benchmark's name, where whitespace, `/` and `=` are separators.
fn name_part(text: &str) -> String {
    without_spaces(text).replace(['/', '='], "_")
}

fn unit(metric: &Metric) -> String {
    match metric.unit.as_str() {
        "" => "units".to_owned(),
        "s" => "sec/op".to_owned(),
        unit => without_spaces(unit),
    }
}
