//! Renders a report as Markdown, for a comment on a pull request. Text from programs and
//! repositories is escaped, and the report is cut to fit GitHub's limit on a comment's length.

use crate::headline;
use crate::kernels::KernelTableView;
use crate::overview::MultiMetricOverview;
use crate::sweep::SweepView;
use crate::table::ReportTable;
use crate::view::RecordView;
use crate::{machines, summary};
use bench_core::analysis::gate;
use bench_core::exit;
use bench_core::model::Verdict;
use bench_core::text::{self, printable};

/// The size limit of a Markdown report. GitHub refuses a comment of over 65,536 characters, and a
/// CI workflow may add text of its own.
pub(super) const MAX_BYTES: usize = 60_000;
/// The space reserved for the text that is added around a shortened report, such as the notice that
/// it was cut.
const RESERVED_BYTES: usize = 200;
/// With more records than this, each would get too little space to be read.
const MAX_RECORDS: usize = 30;
const UNTROUBLED: u8 = 3;

pub fn render(views: &[RecordView]) -> String {
    let mut parts = Vec::new();
    for comparison in machines::tables(views) {
        parts.extend([
            format!("### {}", escaped(&comparison.title)),
            table(&comparison.table),
        ]);
        parts.extend(
            comparison
                .warning
                .map(|warning| format!("**Warning:** {}", escaped(&warning))),
        );
    }
    let mut parts = truncate_to_fit(parts, MAX_BYTES / 2);
    let mut shown = Vec::from_iter(views);
    if views.len() > MAX_RECORDS {
        shown.sort_by_cached_key(|view| seriousness(view));
        let left_out = shown.split_off(MAX_RECORDS);
        let troubled = left_out
            .iter()
            .filter(|view| seriousness(view) < UNTROUBLED)
            .count();
        parts.push(format!(
            "**{} of the {} records are left out to fit a comment, and {troubled} of those are \
             slower, failed or undecided.** The most serious follow; `--format html` shows all.",
            left_out.len(),
            views.len()
        ));
    }
    let max_bytes = (MAX_BYTES - joined_len(&parts)) / shown.len().max(1);
    for view in shown {
        if !view.is_one_of_several {
            parts.extend(record_parts(view, max_bytes));
            continue;
        }
        let name = maud::html! { (text::shorten(&printable(&view.label()), 80)) }.into_string();
        let outcome = if view.final_results().next().is_none() {
            ": no result"
        } else {
            ""
        };
        parts.push(format!("<details><summary>{name}{outcome}</summary>"));
        parts.extend(record_parts(
            view,
            max_bytes.saturating_sub(name.len() + RESERVED_BYTES),
        ));
        parts.push("</details>".to_owned());
    }
    parts.join("\n\n") + "\n"
}

/// Ranks a record by how much a reader needs to see it, from 0 for the most to `UNTROUBLED`.
fn seriousness(view: &RecordView) -> u8 {
    let is_slower = || {
        view.final_results()
            .any(|it| it.verdict() == Verdict::Slower)
    };
    match gate::exit_code(view.record, view.plan.spec.gate()) {
        exit::SLOWER => 0,
        exit::SUCCESS if is_slower() => 2,
        exit::SUCCESS => UNTROUBLED,
        _ => 1,
    }
}

/// Returns the length of the Markdown blocks once they are joined with blank lines.
fn joined_len(parts: &[String]) -> usize {
    parts.iter().map(|part| part.len() + 2).sum()
}

/// Shortens the Markdown blocks to fit in `max_bytes`, and appends a notice if anything was cut.
/// The longest blocks are cut first, at the end of a line.
pub(super) fn truncate_to_fit(mut parts: Vec<String>, max_bytes: usize) -> Vec<String> {
    if joined_len(&parts) <= max_bytes {
        return parts;
    }
    let mut longest = max_bytes;
    let fits = |longest: usize| {
        parts
            .iter()
            .map(|part| part.len().min(longest) + 2)
            .sum::<usize>()
            + RESERVED_BYTES
            <= max_bytes
    };
    while longest > 0 && !fits(longest) {
        longest = longest * 9 / 10;
    }
    for part in parts.iter_mut().filter(|part| part.len() > longest) {
        let ends = part
            .match_indices('\n')
            .map(|(end, _)| end)
            .take_while(|end| *end <= longest);
        // A code block is dropped whole, since cutting it would leave its fence open.
        part.truncate(ends.last().filter(|_| !part.starts_with('`')).unwrap_or(0));
    }
    parts.retain(|part| !part.is_empty());
    parts.push("This was cut to fit a comment; `--format html` shows all.".to_owned());
    parts
}

/// Renders one record as a list of Markdown blocks that fits in `max_bytes`.
fn record_parts(view: &RecordView, max_bytes: usize) -> Vec<String> {
    let overview = MultiMetricOverview::of(view);
    let top_result = overview
        .as_ref()
        .map(MultiMetricOverview::top_row)
        .or(view.headline_results().next());
    let alerts = summary::alerts_outside_headline(view);
    let mut parts = vec![heading(view, overview.as_ref(), !alerts.is_empty())];
    parts.extend(view.status_note().map(|note| format!("**{note}**")));
    parts.extend(
        overview
            .iter()
            .flat_map(|it| it.mean_lines())
            .map(|line| escaped(&line)),
    );
    let conclusion = overview.as_ref().map(MultiMetricOverview::conclusion);
    parts.extend(
        conclusion
            .or(top_result.map(|result| result.conclusion()))
            .map(|it| escaped(&it)),
    );
    parts.extend(
        crate::explanation::summary(view)
            .iter()
            .map(|it| escaped(it)),
    );
    parts.extend(
        alerts
            .iter()
            .map(|alert| format!("**Also:** {}", escaped(alert))),
    );
    parts.push(bullets(
        view.plan
            .sides
            .iter_enumerated()
            .map(|(id, side)| format!("{id}: {}", side.title())),
    ));
    if let Some(sweep) = SweepView::of(view) {
        parts.push(table(&sweep.grid()));
        parts.push(bullets(
            sweep
                .winner_lines()
                .into_iter()
                .map(|winner| winner + ", measured afresh below"),
        ));
    }
    if let Some(overview) = &overview {
        let (shown, hidden) = overview.shown_and_hidden();
        parts.push(table(&overview.table(shown)));
        parts.extend(collapsed_table(
            overview.hidden_summary(),
            &overview.table(hidden),
        ));
    } else if top_result.is_some() {
        parts.push(table(&summary::results_table(view)));
    }
    parts.push(bullets(summary::remarks(view, overview.as_ref())));
    if let Some(kernels) = KernelTableView::of(view) {
        parts.extend([
            format!("**{}**", kernels.title()),
            table(&kernels.table(&kernels.shown)),
        ]);
        parts.extend(collapsed_table(
            kernels.hidden_summary(),
            &kernels.table(&kernels.hidden),
        ));
        for details in crate::explanation::details(view, &kernels) {
            parts.extend([
                format!("**{}**", escaped(&details.title)),
                table(&details.facts),
            ]);
            parts.extend(details.source_lines.iter().map(table));
        }
        parts.push(bullets(kernels.notes()));
    }
    for (title, rows) in crate::timeline::tables(view)
        .into_iter()
        .chain(crate::functions::table(view))
    {
        parts.extend([format!("**{}**", escaped(&title)), table(&rows)]);
    }
    for failure in view.failures() {
        parts.push(fenced(&failure));
    }
    if view.measurements.seconds > 0.0 {
        let run = format!(
            "{} launches in {}",
            view.launch_count(),
            text::seconds(view.measurements.seconds)
        );
        let mut facts = vec![view.hardware(), run];
        facts.retain(|fact| !fact.is_empty());
        parts.push(escaped(&facts.join(", ")));
    }
    if !view.plan.command.is_empty() {
        parts.push(fenced(&view.plan.command));
    }
    parts.retain(|part| !part.is_empty());
    truncate_to_fit(parts, max_bytes)
}

fn heading(view: &RecordView, overview: Option<&MultiMetricOverview>, has_alerts: bool) -> String {
    let first = view.headline_results().next();
    let headline = match (overview, first) {
        (Some(_), _) => headline::of(view)
            .join(" ")
            .trim_end_matches('.')
            .to_owned(),
        (None, Some(result)) => format!("{}, {}", result.verdict(), result.delta()),
        (None, None) => "no result".to_owned(),
    };
    let caveat = match gate::exit_code(view.record, view.plan.spec.gate()) {
        exit::SLOWER => "; the gate failed",
        exit::UNDECIDED => "; the gate is undecided",
        exit::NO_RESULT if first.is_some() => "; a side failed",
        _ if view
            .record
            .assessment
            .rows
            .iter()
            .any(|row| view.record.is_missing_result(row)) =>
        {
            "; a row is missing"
        }
        _ if has_alerts => "; another result is slower",
        _ => "",
    };
    format!(
        "### {}: {headline}{caveat}",
        escaped(&view.plan.program.name)
    )
}

/// Wraps a table in a collapsed `<details>` element, or gives nothing if `summary` is `None`. The
/// summary is not escaped, so it must be text that bench wrote.
fn collapsed_table(summary: Option<String>, hidden: &ReportTable) -> impl Iterator<Item = String> {
    let parts = summary.map(|summary| {
        [
            format!("<details><summary>{summary}</summary>"),
            table(hidden),
            "</details>".to_owned(),
        ]
    });
    parts.into_iter().flatten()
}

pub(super) fn bullets(items: impl IntoIterator<Item = String>) -> String {
    items
        .into_iter()
        .map(|item| format!("- {}", escaped(&item)))
        .collect::<Vec<_>>()
        .join("\n")
}

pub(super) fn table(table: &ReportTable) -> String {
    let row = |cells: &Vec<String>| {
        let cells: Vec<String> = cells.iter().map(|cell| escaped(cell)).collect();
        format!("| {} |", cells.join(" | "))
    };
    let mut lines = vec![
        row(&table.header),
        format!("|{}", "---|".repeat(table.header.len())),
    ];
    lines.extend(table.rows.iter().map(row));
    lines.join("\n")
}

/// Escapes text so that GitHub shows it literally, without formatting, links or @-mentions.
pub(super) fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    if text.trim_start().starts_with("::") {
        // A line that starts like this is a command to GitHub Actions.
        escaped.push('\u{200b}');
    }
    for c in printable(text).replace("://", ":\u{200b}//").chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // GitHub detects mentions after it has undone escapes, so a zero-width space is needed
            // to break one.
            '@' => escaped += "@\u{200b}",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => {
                escaped.extend(['\\', c])
            }
            c => escaped.push(c),
        }
    }
    escaped
}

/// Wraps text in a code block. The fence is longer than any run of backticks in the text, so that
/// the text cannot close it.
pub(super) fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let lines: Vec<String> = text.lines().map(text::inert_line).collect();
    format!("{fence}\n{}\n{fence}", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_can_close_its_fence() {
        assert_eq!(super::fenced("a\n````b"), "`````\na\n````b\n`````");
    }
}
