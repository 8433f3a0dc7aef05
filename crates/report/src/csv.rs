//! Renders the raw measurements as CSV, for spreadsheets and for users' own analysis. Each measured
//! or traced launch is a row, and each metric and GPU kernel has a column.

use crate::view::RecordView;
use bench_core::model::units::plain_number;
use bench_core::model::{Launch, LaunchPurpose, Metric, MetricId};
use bench_core::text::printable;
use indexmap::IndexSet;
use std::collections::HashMap;

const LAUNCH_COLUMNS: [&str; 9] = [
    "machine", "launch", "cell", "side", "revision", "commit", "variant", "start_s", "seconds",
];
const GPU_COLUMNS: [&str; 4] = ["clock_mhz", "temperature_c", "power_w", "throttled"];

pub fn render(views: &[RecordView]) -> String {
    let metric_columns: IndexSet<String> = views
        .iter()
        .flat_map(|view| &view.measurements.metrics)
        .map(column_heading)
        .collect();
    let kernel_rows = views
        .iter()
        .flat_map(|view| &view.record.assessment.kernels);
    let kernels: IndexSet<&str> = kernel_rows.map(|row| row.name.as_str()).collect();
    let kernel_columns = Vec::from_iter(kernels.iter().map(|name| format!("kernel/{name} (s)")));
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = LAUNCH_COLUMNS
        .into_iter()
        .chain(metric_columns.iter().map(String::as_str))
        .chain(GPU_COLUMNS)
        .chain(kernel_columns.iter().map(String::as_str));
    writer
        .write_record(header.map(escape_formula))
        .expect("writes to memory");
    for view in views {
        let mut metrics = vec![None; metric_columns.len()];
        for (id, metric) in view.measurements.metrics.iter_enumerated().rev() {
            metrics[metric_columns
                .get_index_of(&column_heading(metric))
                .expect("it has a column")] = Some(id);
        }
        let kernel_times = view.kernel_times();
        let launches = view
            .measurements
            .launches
            .iter()
            .filter(|it| [LaunchPurpose::Measure, LaunchPurpose::Trace].contains(&it.purpose));
        for (index, launch) in launches.enumerate() {
            let mut cells = row(view, index + 1, launch, &metrics);
            let times: HashMap<&str, f64> = kernel_times(launch).into_iter().collect();
            cells.extend(kernels.iter().map(|name| {
                times
                    .get(name)
                    .copied()
                    .map(plain_number)
                    .unwrap_or_default()
            }));
            writer
                .write_record(cells.iter().map(|cell| escape_formula(cell)))
                .expect("writes to memory");
        }
    }
    String::from_utf8(writer.into_inner().expect("writes to memory")).expect("made of strings")
}

fn column_heading(metric: &Metric) -> String {
    match metric.unit.as_str() {
        "" => metric.name.clone(),
        unit => format!("{} ({unit})", metric.name),
    }
}

/// Builds a launch's CSV row, without the kernel columns. `metrics` gives the record's metric for
/// each metric column, or `None` if the record lacks that one.
fn row(
    view: &RecordView,
    number: usize,
    launch: &Launch,
    metrics: &[Option<MetricId>],
) -> Vec<String> {
    let number_cell = |value: Option<f64>| value.map(plain_number).unwrap_or_default();
    let side = &view.plan.sides[launch.side];
    let mut row = vec![
        view.machine_name.clone(),
        number.to_string(),
        view.plan.cells[launch.cell].name(),
        launch.side.to_string(),
        side.revision.clone(),
        side.commit.clone(),
        side.label.clone().unwrap_or(side.variant.to_string()),
        plain_number(launch.start_s),
        plain_number(launch.seconds),
    ];
    let samples: HashMap<_, _> = launch
        .samples
        .iter()
        .map(|sample| (sample.metric, sample))
        .collect();
    for metric in metrics {
        let sample = metric.and_then(|metric| samples.get(&metric));
        row.push(number_cell(sample.map(|sample| sample.value)));
    }
    let gpu = launch.gpu.clone().unwrap_or_default();
    row.extend([
        number_cell(gpu.clock_mhz),
        number_cell(gpu.temperature_c),
        number_cell(gpu.power_w),
        gpu.throttle_reasons.join("; "),
    ]);
    row
}

/// Makes a CSV cell safe to open. A spreadsheet would evaluate a cell that starts like a formula,
/// so such a cell gets a leading `'`.
pub(super) fn escape_formula(cell: &str) -> String {
    let cell = printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell
    }
}
