//! The result block, for a terminal or a log.

use super::{gate, headline_results, line, machines, sweep};
use crate::record::{self, Comparison, Launch, Record, letter};
use crate::stats;
use crate::text::printable;
use crate::units::Scale;

pub const OPENING: &str = "=================== BENCHMARK RESULT ===================";
const CLOSING: &str = "========================================================";
/// Of an adaptive run's many launches; the record has them all.
const RUNS_SHOWN: usize = 12;
const PLOT_WIDTH: usize = 41;

pub fn render(records: &[Record]) -> String {
    let mut lines = Vec::new();
    for (record, name) in records.iter().zip(machines::names(records)) {
        if records.len() > 1 {
            lines.extend([
                String::new(),
                format!("machine: {name}  {}", machines::hardware(record)).trim_end().to_owned(),
            ]);
        }
        lines.extend(block(record));
    }
    for group in machines::groups(records) {
        lines.extend([String::new(), group.title]);
        lines.extend(group.table.aligned());
        lines.extend(group.warning.map(|warning| format!("warning: {warning}")));
    }
    lines.extend(line::all(records));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn block(record: &Record) -> Vec<String> {
    let mut lines = vec![OPENING.to_owned()];
    lines.extend(record.status_note());
    if let Some(grid) = sweep::grid(record) {
        lines.extend(grid.aligned());
        lines.push(String::new());
        lines.extend(sweep::winners(record).into_iter().map(|winner| winner + ", measured afresh below"));
        lines.push(String::new());
    }
    let by_cell = record.launches_by_cell();
    let shown: Vec<&Comparison> = headline_results(record).collect();
    for (index, results) in shown.chunk_by(|one, next| (one.cell, one.metric) == (next.cell, next.metric)).enumerate() {
        let (first, metric) = (results[0], &record.metrics[results[0].metric]);
        lines.extend((index > 0).then(String::new));
        if record.metrics.len() > 1 || metric.better == crate::recipe::Better::Lower {
            lines.push(format!("{} ({} is better)", metric.name, metric.better.word()));
        }
        let scale = record.scale(first);
        for (side, summary) in [(0, first.a)].into_iter().chain(results.iter().map(|result| (result.side, result.b))) {
            let (title, median) = (record.sides[side].title(), scale.show(summary.median));
            lines.push(format!("{}  {title:<24} median {median}  spread {:.1}%", letter(side), summary.spread_pct));
            lines.extend(runs(record, &record::values(&by_cell[first.cell], side, first.metric), &scale));
        }
        results.iter().for_each(|result| lines.extend(verdict(record, result)));
    }
    let is_shown = |result: &Comparison| shown.last().is_some_and(|last| last.cell == result.cell);
    lines.extend(gate::alerts(record, is_shown).iter().map(|alert| format!("also: {alert}")));
    if shown.is_empty() && !record.is_sweep() {
        lines.extend(by_cell.first().into_iter().flat_map(|launches| finished_launches(record, launches)));
    }
    lines.extend(
        record
            .failures
            .iter()
            .flat_map(|failure| format!("failed: {}", failure.message).lines().map(String::from).collect::<Vec<_>>()),
    );
    lines.extend(record.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.push(CLOSING.to_owned());
    lines
}

fn runs(record: &Record, values: &[f64], scale: &Scale) -> Option<String> {
    let limit = if record.settings.repeats.is_some() { usize::MAX } else { RUNS_SHOWN };
    let listed = values.iter().take(limit).map(|value| scale.show(*value)).collect::<Vec<_>>().join(" ");
    let more = if values.len() > limit { format!(" and {} more", values.len() - limit) } else { String::new() };
    (!values.is_empty()).then(|| format!("   runs: {listed}{more}"))
}

/// What was measured before a run ended without a result.
fn finished_launches(record: &Record, launches: &[&Launch]) -> Vec<String> {
    let of_side = |side: usize| {
        let values = record::values(launches, side, 0);
        let scale = Scale::fitting(stats::median(values.iter().copied()), &record.metrics.first()?.unit);
        Some([format!("{}  {}", letter(side), record.sides[side].title()), runs(record, &values, &scale)?])
    };
    (0..record.sides.len()).filter_map(of_side).flatten().collect()
}

fn verdict(record: &Record, result: &Comparison) -> Vec<String> {
    let mut lines = vec![String::new(), format!("{} vs A: {}", letter(result.side), result.shown_delta())];
    lines.push(format!("95% interval: {}", result.shown_interval()));
    lines.extend(plot(result));
    lines.push(format!("verdict: {}. {}", result.verdict.word(), result.conclusion));
    lines.extend(gate::sentence(record, result).map(|sentence| format!("gate: {sentence}")));
    lines.extend(result.notes.iter().map(|note| format!("note: {note}")));
    lines.extend(result.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

/// `-6.0% ..........0......[-o-]. +6.0%`
fn plot(result: &Comparison) -> Option<String> {
    let interval = result.interval?;
    let reach = 1.1 * interval.low_pct.abs().max(interval.high_pct.abs()).max(0.1);
    let column =
        |pct: f64| (((pct / reach + 1.0) / 2.0 * (PLOT_WIDTH - 1) as f64).round() as usize).min(PLOT_WIDTH - 1);
    let (mut marks, low, high) = (['.'; PLOT_WIDTH], column(interval.low_pct), column(interval.high_pct));
    marks[low.min(high)..=high].fill('-');
    for (at, mark) in [(low, '['), (high, ']'), (column(0.0), '0'), (column(result.delta_pct), '*')] {
        marks[at] = mark;
    }
    Some(format!("   {:+.1}% {} {reach:+.1}%", -reach, String::from_iter(marks)))
}
