//! `BENCH_RESULT`: the line that scripts read.

use super::machines;
use crate::record::{Comparison, Record};
use crate::units::plain;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

pub const MARK: &str = "BENCH_RESULT";
const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

/// The first candidate's primary metric comes last.
pub fn all(records: &[Record]) -> Vec<String> {
    let names = machines::names(records);
    let mut lines = Vec::new();
    for (record, machine) in records.iter().zip(&names) {
        let mut results: Vec<&Comparison> = record.final_results().iter().collect();
        results.sort_by_key(|result| (result.cell, std::cmp::Reverse((result.side, result.metric))));
        lines.extend(
            results.iter().map(|result| {
                line(record, result, Some(machine).filter(|_| records.len() > 1 || record.one_of_several))
            }),
        );
    }
    lines
}

fn line(record: &Record, result: &Comparison, machine: Option<&String>) -> String {
    let (metric, side) = (&record.metrics[result.metric], &record.sides[result.side]);
    let mut fields = vec![("mode", record.mode_of(result))];
    match record.subject.hash_rate_fields {
        true => {
            fields.extend([("a_hs", format!("{:.0}", result.a.median)), ("b_hs", format!("{:.0}", result.b.median))])
        }
        false => fields.extend([("a_value", plain(result.a.median)), ("b_value", plain(result.b.median))]),
    }
    fields.push(("delta_pct", result.signed(result.delta_pct)));
    if !record.subject.hash_rate_fields {
        fields.extend([("metric", metric.name.clone()), ("unit", metric.unit.clone())]);
    }
    fields.extend([
        ("a_spread_pct", format!("{:.1}", result.a.spread_pct)),
        ("b_spread_pct", format!("{:.1}", result.b.spread_pct)),
    ]);
    if let Some(interval) = result.interval {
        fields.extend([
            ("ci_low_pct", result.signed(interval.low_pct)),
            ("ci_high_pct", result.signed(interval.high_pct)),
        ]);
    }
    fields.push(("verdict", result.verdict.word().to_owned()));
    fields.push(("timer", if side.changed_timers.is_empty() { "same" } else { "differs" }.to_owned()));
    fields.extend([("a", record.sides[0].name()), ("b", side.name())]);
    fields.extend(Some(record.cells[result.cell].name()).filter(|name| !name.is_empty()).map(|name| ("cell", name)));
    fields.extend(machine.map(|name| ("machine", name.clone())));
    fields.iter().fold(MARK.to_owned(), |line, (name, value)| format!("{line} {name}={}", encoded(value)))
}

/// Letters beyond ASCII stay as they are; anything that could split or steer the line does not.
fn encoded(value: &str) -> String {
    let one = |c: char| {
        if c.is_alphanumeric() { c.to_string() } else { utf8_percent_encode(&c.to_string(), ENCODED).to_string() }
    };
    value.chars().map(one).collect()
}

impl Record {
    fn mode_of(&self, result: &Comparison) -> String {
        self.cells[result.cell].vars.get("mode").map_or(self.mode(), String::as_str).to_owned()
    }
}
