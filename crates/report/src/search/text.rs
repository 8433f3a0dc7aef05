//! Renders a bisection or a history as plain text, for a terminal or a log. A human-readable block
//! is followed by the `BENCH_BISECT` or `BENCH_HISTORY` lines that scripts parse.

use super::view;
use crate::wrap::FittedLines;
use bench_core::model::{Search, SearchKind};
use bench_core::store::search_line;
use bench_core::text::{inert_line, printable};

const WIDTH: usize = 56;

pub fn render(search: &Search) -> String {
    let title = format!(" {} ", search.kind.to_string().to_uppercase());
    let mut lines = FittedLines::default();
    lines.extend([
        format!("{title:=^WIDTH$}"),
        view::headline(search),
        String::new(),
        view::subtitle(search),
    ]);
    lines.extend(view::status_note(search).map(String::from));
    for section in view::sections(search) {
        lines.extend(section.title.into_iter().flat_map(|it| [String::new(), it]));
        if let Some(table) = section.table {
            lines.push(String::new());
            lines.add_as_they_are(table.aligned_lines());
        }
        if search.kind == SearchKind::History {
            lines.add_as_they_are(chart(search));
        }
        lines.extend(section.sentences.first().map(|_| String::new()));
        lines.extend(
            section
                .sentences
                .iter()
                .map(|(label, sentence)| format!("{label}: {sentence}")),
        );
    }
    lines.extend(view::remarks(search));
    lines.extend([view::measuring_summary(search), "=".repeat(WIDTH)]);
    let mut lines = Vec::from_iter(lines.lines.iter().map(|line| inert_line(line)));
    lines.extend(search_line::lines(search));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// Draws a text chart with one line for each measured commit. `[--o--]` shows the commit's change
/// against the first commit with its confidence interval, and `|` marks zero.
pub fn chart(search: &Search) -> Vec<String> {
    let timeline = &search.timeline;
    let [min_pct, max_pct] = view::extent(timeline);
    let (min_pct, max_pct) = (
        min_pct.min(-search.margin_pct),
        max_pct.max(search.margin_pct),
    );
    let column = |pct: f64| {
        (((pct - min_pct) / (max_pct - min_pct) * WIDTH as f64).round() as usize).min(WIDTH)
    };
    let mut lines = Vec::new();
    for measured in &timeline.measured_commits {
        let [low, change, high] = view::bounds(measured.since_first.as_ref()).map(column);
        let mut row = vec![' '; WIDTH + 1];
        row[column(0.0)] = '|';
        row[low.min(high)..=high].fill('-');
        (row[low], row[high], row[change]) = ('[', ']', 'o');
        let step_label =
            search_line::step_label(search, &timeline.spans, measured).map(|it| format!(" < {it}"));
        let line = format!(
            "{:7}  {}{}",
            measured.commit.short(),
            String::from_iter(row),
            step_label.unwrap_or_default()
        );
        lines.push(line.trim_end().to_owned());
    }
    if !lines.is_empty() {
        let [left, right] = [min_pct, max_pct].map(|pct| format!("{pct:+.1}%"));
        lines.insert(0, String::new());
        lines.push(format!(
            "{:7}  {left:<half$} {right:>half$}",
            "",
            half = WIDTH / 2
        ));
    }
    lines
}
