//! Formats the `BENCH_FUNCTION` lines of a text report. Each line compares one function of the host
//! between the baseline and a candidate, as `name=value` fields that scripts can parse.

use super::result_line::push_field;
use crate::model::units::plain_number;
use crate::model::{FunctionRow, Record, RecordStatus};

/// Returns one line for each compared function, or none if the run did not finish.
pub fn lines(record: &Record, machine: Option<&str>) -> Vec<String> {
    let rows = record.assessment.functions.iter();
    let rows = rows.filter(|_| record.status() == RecordStatus::Complete);
    rows.map(|row| line(record, row, machine)).collect()
}

fn line(record: &Record, row: &FunctionRow, machine: Option<&str>) -> String {
    let mut line = "BENCH_FUNCTION".to_owned();
    let mut field = |name: &str, value: &str| push_field(&mut line, name, value);
    field("name", &row.name);
    for (name, seconds) in ["a_value", "b_value"].into_iter().zip(row.seconds) {
        field(name, &plain_number(seconds));
    }
    super::kernel_line::change_fields(row.delta_pct, row.interval, &mut field);
    field("verdict", &row.verdict.to_string());
    for (name, share) in ["a_share_pct", "b_share_pct"]
        .into_iter()
        .zip(row.share_pct)
    {
        field(name, &format!("{share:.1}"));
    }
    field("b", &record.plan().sides[row.side].name());
    machine.into_iter().for_each(|it| field("machine", it));
    line
}
