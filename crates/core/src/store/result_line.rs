//! Formats and parses `BENCH_RESULT` lines, which give a run's results as `name=value` fields.
//! Users' scripts depend on these lines, so existing fields must not change.

use crate::model::units::plain_number;
use crate::model::{Cell, Comparison, Record, RecordStatus, ResultLineStyle, Row, SideId};
use crate::words::FormattedChange;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use std::cmp::Reverse;
use std::collections::BTreeSet;

pub const MARKER: &str = "BENCH_RESULT";
/// The text that identifies the first line of the human-readable result block, which is printed
/// above the `BENCH_RESULT` lines.
pub const BLOCK_TITLE: &str = "= BENCHMARK RESULT =";
const PERCENT_ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// The decoded `name=value` fields of one `BENCH_RESULT` line, in order.
pub type ResultLineFields = IndexMap<String, String>;

/// What a result line says about its machine when a run was made on several: the name of this
/// machine, and the total number of machines.
#[derive(Clone, Copy)]
pub struct MultiMachineLabel<'a> {
    pub machine: &'a str,
    pub machine_count: usize,
}

/// The fields from which a reader of any one result line can tell that other results are missing. A
/// line that is a run's entire result has none of them.
pub const COMPLETENESS_FIELDS: [&str; 3] = ["part", "machines", "gaps"];

/// Returns the record's `BENCH_RESULT` lines, or none if the run did not finish. The line for the
/// first candidate's primary metric comes last.
pub fn lines(record: &Record, machine_label: Option<MultiMachineLabel>) -> Vec<String> {
    if record.status() != RecordStatus::Complete {
        return Vec::new();
    }
    let mut results: Vec<_> = record.assessment.compared().collect();
    results.sort_by_key(|(row, _)| (row.cell, Reverse((row.side, row.metric))));
    let (count, gaps) = (results.len(), record.missing_results());
    let mut lines = Vec::new();
    for (index, (row, comparison)) in results.into_iter().enumerate() {
        let mut completeness_fields = Vec::new();
        if record.plan().result_lines_carry_counts {
            completeness_fields
                .extend((count > 1).then(|| ("part", format!("{}/{count}", index + 1))));
            completeness_fields
                .extend(machine_label.map(|label| ("machines", label.machine_count.to_string())));
            completeness_fields.extend((gaps > 0).then(|| ("gaps", gaps.to_string())));
        }
        lines.push(line(
            record,
            row,
            comparison,
            &completeness_fields,
            machine_label.map(|label| label.machine),
        ));
    }
    lines
}

fn line(
    record: &Record,
    row: &Row,
    comparison: &Comparison,
    completeness_fields: &[(&str, String)],
    machine: Option<&str>,
) -> String {
    let plan = record.plan();
    let metric = &record.measurements.metrics[row.metric];
    let cell = &plan.cells[row.cell];
    let candidate = &plan.sides[row.side];
    let change = FormattedChange::of(comparison, plan.spec.schedule);
    let Comparison { a, b, .. } = comparison;

    let mut line = MARKER.to_owned();
    let mut field = |name: &str, value: &str| push_field(&mut line, name, value);
    field("mode", cell.var("mode").unwrap_or(plan.mode()));
    match plan.program.result_line_style {
        ResultLineStyle::HashRates => {
            field("a_hs", &format!("{:.0}", a.median));
            field("b_hs", &format!("{:.0}", b.median));
            field("delta_pct", &change.signed(comparison.delta_pct));
        }
        ResultLineStyle::Values => {
            field("a_value", &plain_number(a.median));
            field("b_value", &plain_number(b.median));
            field("delta_pct", &change.signed(comparison.delta_pct));
            field("metric", &metric.name);
            field("unit", &metric.unit);
        }
    }
    field("a_spread_pct", &format!("{:.1}", a.spread_pct));
    field("b_spread_pct", &format!("{:.1}", b.spread_pct));
    if let Some(interval) = comparison.interval {
        field("ci_low_pct", &change.signed(interval.low_pct));
        field("ci_high_pct", &change.signed(interval.high_pct));
    }
    if let Some(interval) = comparison.gate_interval {
        field("gate_low_pct", &change.signed(interval.low_pct));
        field("gate_high_pct", &change.signed(interval.high_pct));
    }
    field("verdict", &comparison.verdict.to_string());
    field(
        "timer",
        if candidate.changed_timers.is_empty() {
            "same"
        } else {
            "differs"
        },
    );
    for (name, is_accepted) in [("checks", false), ("accepted", true)] {
        let doubts = record.measurements.doubts(row.cell, [SideId::A, row.side]);
        let doubts = doubts.filter(|doubt| doubt.is_accepted == is_accepted);
        let checks = BTreeSet::from_iter(doubts.map(|doubt| doubt.check.to_string()));
        if !checks.is_empty() {
            field(name, &Vec::from_iter(checks).join(","));
        }
    }
    for (name, value) in completeness_fields {
        field(name, value);
    }
    field("a", &plan.sides[SideId::A].name());
    field("b", &candidate.name());
    if *cell != Cell::Only {
        field("cell", &cell.name());
    }
    if let Some(machine) = machine {
        field("machine", machine);
    }
    line
}

/// Appends a `name=value` field to the line. Letters and digits of any script are kept. Spaces,
/// `%`, control characters and other non-ASCII characters are percent-encoded, so that a value can
/// neither split the line nor control a terminal.
pub(super) fn push_field(line: &mut String, name: &str, value: &str) {
    line.extend([" ", name, "="]);
    for c in value.chars() {
        if c.is_alphanumeric() {
            line.push(c);
        } else {
            line.extend(utf8_percent_encode(
                c.encode_utf8(&mut [0; 4]),
                PERCENT_ENCODED,
            ));
        }
    }
}

/// Parses the fields of a `BENCH_RESULT` line, ignoring any prefix that a log added. Returns `None`
/// for any other line.
pub fn fields(line: &str) -> Option<ResultLineFields> {
    let (_, rest) = line.split_once(MARKER)?;
    let words = rest.trim_end_matches(['`', ' ']).split_whitespace();
    let pairs = words.map_while(|word| word.split_once('='));
    let decoded = |value| percent_decode_str(value).decode_utf8_lossy().into_owned();
    Some(
        pairs
            .map(|(name, value)| (name.to_owned(), decoded(value)))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_value_stays_one_field_and_reads_back() {
        let value = "größe 5% a=b\n\x1b[2J";
        let mut line = format!("12:00 {MARKER}");
        push_field(&mut line, "metric", value);
        assert_eq!(
            line,
            "12:00 BENCH_RESULT metric=größe%205%25%20a=b%0A%1B[2J"
        );
        assert_eq!(fields(&line).unwrap()["metric"], value);
    }
}
