//! Formats the `BENCH_KERNEL` lines of a text report. Each line compares one GPU kernel between the
//! baseline and a candidate, as `name=value` fields that scripts can parse.

use super::result_line::push_field;
use crate::model::units::plain_number;
use crate::model::{Interval, KernelRow, Record, RecordStatus};
use crate::words::FormattedChange;

const MARKER: &str = "BENCH_KERNEL";

/// Returns one `BENCH_KERNEL` line for each compared kernel, or none if the run did not finish.
pub fn lines(record: &Record, machine: Option<&str>) -> Vec<String> {
    let rows = record
        .assessment
        .kernels
        .iter()
        .filter(|_| record.status() == RecordStatus::Complete);
    rows.map(|row| line(record, row, machine)).collect()
}

fn line(record: &Record, row: &KernelRow, machine: Option<&str>) -> String {
    let plan = record.plan();
    let sides = || {
        [("a", row.a), ("b", row.b)]
            .into_iter()
            .filter_map(|(side, summary)| Some((side, summary?)))
    };
    let mut line = MARKER.to_owned();
    let mut field = |name: &str, value: &str| push_field(&mut line, name, value);
    field("name", &row.name);
    sides().for_each(|(side, it)| field(&format!("{side}_value"), &plain_number(it.seconds)));
    change_fields(row.delta_pct, row.interval, &mut field);
    field("verdict", &row.verdict.to_string());
    if let Some(code) = row.code {
        field("code", &code.to_string());
    }
    for (side, summary) in sides() {
        field(&format!("{side}_calls"), &plain_number(summary.calls));
        field(
            &format!("{side}_share_pct"),
            &format!("{:.1}", summary.share_pct),
        );
        if let Some(resources) = record.measurements.kernels[summary.kernel].resources {
            field(
                &format!("{side}_registers"),
                &resources.registers.to_string(),
            );
        }
    }
    field("b", &plan.sides[row.side].name());
    if plan.is_sweep() {
        field("cell", "best");
    }
    if let Some(machine) = machine {
        field("machine", machine);
    }
    line
}

/// Passes the fields for a change and its interval to `field`, as far as they are known.
pub(super) fn change_fields(
    delta_pct: Option<f64>,
    interval: Option<Interval>,
    field: &mut impl FnMut(&str, &str),
) {
    let Some(delta_pct) = delta_pct else { return };
    let change = FormattedChange::of_kernel(delta_pct, interval);
    field("delta_pct", &change.signed(delta_pct));
    if let Some(interval) = interval {
        field("ci_low_pct", &change.signed(interval.low_pct));
        field("ci_high_pct", &change.signed(interval.high_pct));
    }
}
