//! A sweep as a map per side: the last swept variable across, the others down.

use super::{escaped, tag};
use crate::record::{self, Record, letter};
use crate::report::sweep;
use crate::stats;
use crate::units::Scale;
use indexmap::IndexMap;

pub fn render(record: &Record) -> String {
    let Some(metric) = record.metrics.first() else { return String::new() };
    let (by_cell, results) = (record.launches_by_cell(), sweep::primary_results(record));
    let mut rows: IndexMap<String, Vec<(String, usize)>> = IndexMap::new();
    for (index, cell) in record.cells.iter().enumerate() {
        let mut down = cell.vars.clone();
        let Some((name, value)) = down.pop() else { continue };
        rows.entry(record::assignments(&down)).or_default().push((format!("{name}={value}"), index));
    }
    let median = |cell: usize, side| {
        Some(stats::median(record::values(&by_cell[cell], side, 0)))
            .filter(|it| it.is_finite() && !record.has_failed(side, cell))
    };
    let all: Vec<f64> = (0..record.cells.len())
        .flat_map(|cell| (0..record.sides.len()).filter_map(move |side| median(cell, side)))
        .collect();
    let (low, high) = (all.iter().copied().fold(f64::INFINITY, f64::min), all.iter().copied().fold(0.0, f64::max));
    let scale = Scale::fitting(low, &metric.unit);
    let mut html = tag(
        "p class=\"aside\"",
        &format!("{} by cell. The stronger the shade, the better; ★ marks a side's best.", metric.name),
    );
    for side in 0..record.sides.len() {
        let best = record.cells.last().and_then(|cell| *cell.winners.get(side)?);
        let square = |cell: usize| {
            let Some(value) = median(cell, side) else { return tag("td", sweep::gap(record, cell, side)) };
            let goodness = 0.5 + metric.better.sign() * ((value - low) / (high - low).max(f64::MIN_POSITIVE) - 0.5);
            let change = results
                .get(&(cell, side))
                .map(|it| format!("<small>{} {}</small>", it.shown_delta(), it.verdict.word()));
            let star = if best == Some(cell) { "★ " } else { "" };
            format!(
                "<td style=\"--heat:{:.2}\">{star}{}{}</td>",
                0.05 + 0.5 * goodness,
                escaped(&scale.show(value)),
                change.unwrap_or_default()
            )
        };
        html += &tag("h3", &format!("{}, {}", letter(side), record.sides[side].title()));
        html += "<div class=\"scroll\"><table class=\"heat\"><tr><th></th>";
        html.extend(rows.values().take(1).flatten().map(|(across, _)| tag("th", across)));
        for (down, cells) in &rows {
            html += &format!(
                "</tr><tr>{}{}",
                tag("th", down),
                cells.iter().map(|(_, cell)| square(*cell)).collect::<String>()
            );
        }
        html += "</tr></table></div>\n";
    }
    html
}
