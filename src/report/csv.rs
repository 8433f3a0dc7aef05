//! A row per launch, and a column per metric.

use super::machines;
use crate::record::{Record, letter};
use crate::text::printable;
use crate::units::plain;
use indexmap::IndexSet;

const BEFORE: [&str; 9] = ["machine", "launch", "cell", "side", "revision", "commit", "variant", "start_s", "seconds"];
const AFTER: [&str; 4] = ["clock_mhz", "temperature_c", "power_w", "throttled"];

pub fn render(records: &[Record]) -> String {
    let heading = |metric: &crate::record::Metric| format!("{} ({})", metric.name, metric.unit).replace(" ()", "");
    let columns: IndexSet<String> = records.iter().flat_map(|record| &record.metrics).map(heading).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write =
        |row: Vec<String>| writer.write_record(row.iter().map(|cell| as_text(cell))).expect("writes to memory");
    write(BEFORE.into_iter().chain(columns.iter().map(String::as_str)).chain(AFTER).map(String::from).collect());
    let number = |value: Option<f64>| value.map(plain).unwrap_or_default();
    for (record, machine) in records.iter().zip(machines::names(records)) {
        let metrics: Vec<Option<usize>> =
            columns.iter().map(|column| record.metrics.iter().position(|it| heading(it) == *column)).collect();
        for (index, launch) in record.launches.iter().enumerate() {
            let (side, gpu) = (&record.sides[launch.side], launch.gpu.clone().unwrap_or_default());
            let mut row = vec![
                machine.clone(),
                (index + 1).to_string(),
                record.cells[launch.cell].name(),
                letter(launch.side).into(),
            ];
            row.extend([side.revision.clone(), side.commit.clone(), crate::record::assignments(&side.variant)]);
            row.extend([plain(launch.start_s), plain(launch.seconds)]);
            row.extend(
                metrics.iter().map(|metric| number(metric.and_then(|metric| Some(launch.sample(metric)?.value)))),
            );
            row.extend([
                number(gpu.clock_mhz),
                number(gpu.temperature_c),
                number(gpu.power_w),
                gpu.throttled.join("; "),
            ]);
            write(row);
        }
    }
    String::from_utf8(writer.into_inner().expect("writes to memory")).expect("made of strings")
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: &str) -> String {
    let cell = printable(cell);
    if cell.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell }
}
