//! Renders a bisection or a history as CSV. Each measured commit is a row, with its change against
//! the first commit and against the previous measured one.

use crate::csv::escape_formula;
use bench_core::model::units::plain_number;
use bench_core::model::{CommitDelta, Search};
use bench_core::store::search_line;

const HEADER: [&str; 13] = [
    "position",
    "commit",
    "subject",
    "metric",
    "unit",
    "value",
    "delta_pct",
    "ci_low_pct",
    "ci_high_pct",
    "step_pct",
    "step_low_pct",
    "step_high_pct",
    "step",
];

/// Formats a change and the two ends of its confidence interval as three CSV cells, in percent. A
/// missing value gives an empty cell.
fn delta_columns(delta: Option<&CommitDelta>) -> [String; 3] {
    let interval = delta.and_then(|it| it.interval);
    [
        delta.map(|it| it.delta_pct),
        interval.map(|it| it.low_pct),
        interval.map(|it| it.high_pct),
    ]
    .map(|pct| pct.map(|pct| format!("{pct:.4}")).unwrap_or_default())
}

pub fn render(search: &Search) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER).expect("writes to memory");
    let (name, unit) = search
        .tracked_metric
        .as_ref()
        .map_or(("", ""), |it| (&it.name, &it.unit));
    for measured in &search.timeline.measured_commits {
        let mut row = vec![measured.position.to_string()];
        row.extend([&measured.commit.id, &measured.commit.subject, name, unit].map(escape_formula));
        row.push(plain_number(measured.value));
        row.extend(delta_columns(measured.since_first.as_ref()));
        row.extend(delta_columns(measured.since_previous.as_ref()));
        row.push(
            search_line::step_label(search, &search.timeline.spans, measured).unwrap_or_default(),
        );
        writer.write_record(row).expect("writes to memory");
    }
    String::from_utf8(writer.into_inner().expect("writes to memory")).expect("made of strings")
}
