//! `BENCH_RESULT`: the line that scripts read.

use crate::model::units::plain;
use crate::model::{Cell, Comparison, LineFields, Record, Row, SideId, Status};
use crate::words::Percents;
use indexmap::IndexMap;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use std::cmp::Reverse;

pub const MARK: &str = "BENCH_RESULT";
/// In the first line of the block for people, which stands above the result lines.
pub const BLOCK_TITLE: &str = "= BENCHMARK RESULT =";
const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub type Fields = IndexMap<String, String>;

/// A record's place in a report on several machines.
#[derive(Clone, Copy)]
pub struct Among<'a> {
    pub machine: &'a str,
    pub machines: usize,
}

/// What lets any one line show that others are lacking. A line that is the whole story has none.
pub const COUNTING_FIELDS: [&str; 3] = ["part", "machines", "gaps"];

/// The first candidate's primary metric comes last. Only a finished run has any.
pub fn of_record(record: &Record, among: Option<Among>) -> Vec<String> {
    if record.status() != Status::Complete {
        return Vec::new();
    }
    let mut results: Vec<_> = record.assessment.compared().collect();
    results.sort_by_key(|(row, _)| (row.cell, Reverse((row.side, row.metric))));
    let (count, gaps) = (results.len(), record.gaps());
    let mut lines = Vec::new();
    for (index, (row, comparison)) in results.into_iter().enumerate() {
        let mut counts = Vec::new();
        if record.plan().counts_its_lines {
            counts.extend((count > 1).then(|| ("part", format!("{}/{count}", index + 1))));
            counts.extend(among.map(|among| ("machines", among.machines.to_string())));
            counts.extend((gaps > 0).then(|| ("gaps", gaps.to_string())));
        }
        lines.push(line(
            record,
            row,
            comparison,
            &counts,
            among.map(|among| among.machine),
        ));
    }
    lines
}

fn line(
    record: &Record,
    row: &Row,
    comparison: &Comparison,
    counts: &[(&str, String)],
    machine: Option<&str>,
) -> String {
    let plan = record.plan();
    let metric = &record.measurements.metrics[row.metric];
    let cell = &plan.cells[row.cell];
    let candidate = &plan.sides[row.side];
    let percents = Percents::of(comparison, plan.spec.schedule);
    let Comparison { a, b, .. } = comparison;

    let mut line = MARK.to_owned();
    let mut field = |name: &str, value: &str| push_field(&mut line, name, value);
    field("mode", cell.var("mode").unwrap_or(plan.mode()));
    match plan.subject.line_fields {
        LineFields::HashRates => {
            field("a_hs", &format!("{:.0}", a.median));
            field("b_hs", &format!("{:.0}", b.median));
            field("delta_pct", &percents.signed(comparison.delta_pct));
        }
        LineFields::Values => {
            field("a_value", &plain(a.median));
            field("b_value", &plain(b.median));
            field("delta_pct", &percents.signed(comparison.delta_pct));
            field("metric", &metric.name);
            field("unit", &metric.unit);
        }
    }
    field("a_spread_pct", &format!("{:.1}", a.spread_pct));
    field("b_spread_pct", &format!("{:.1}", b.spread_pct));
    if let Some(interval) = comparison.interval {
        field("ci_low_pct", &percents.signed(interval.low_pct));
        field("ci_high_pct", &percents.signed(interval.high_pct));
    }
    if let Some(interval) = comparison.gate_interval {
        field("gate_low_pct", &percents.signed(interval.low_pct));
        field("gate_high_pct", &percents.signed(interval.high_pct));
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
    for (name, value) in counts {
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

/// Letters beyond ASCII stay as they are; anything that could split or steer the line does not.
pub(super) fn push_field(line: &mut String, name: &str, value: &str) {
    line.extend([" ", name, "="]);
    for c in value.chars() {
        if c.is_alphanumeric() {
            line.push(c);
        } else {
            line.extend(utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ENCODED));
        }
    }
}

/// `None` unless the line holds the mark, after whatever prefix a log gave it.
pub fn fields(line: &str) -> Option<Fields> {
    let (_, rest) = line.split_once(MARK)?;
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
        let mut line = format!("12:00 {MARK}");
        push_field(&mut line, "metric", value);
        assert_eq!(
            line,
            "12:00 BENCH_RESULT metric=größe%205%25%20a=b%0A%1B[2J"
        );
        assert_eq!(fields(&line).unwrap()["metric"], value);
    }
}
