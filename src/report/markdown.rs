//! A comment for a pull request.

use super::sweep::Sweep;
use super::table::Table;
use super::view::View;
use super::{machines, summary};
use crate::analysis::gate;
use crate::exit;
use crate::text::{self, printable};

pub fn render(views: &[View]) -> String {
    let mut parts = Vec::new();
    for group in machines::groups(views) {
        parts.extend([
            format!("### {}", escaped(&group.title)),
            table(&group.table),
        ]);
        parts.extend(
            group
                .warning
                .map(|warning| format!("**Warning:** {}", escaped(&warning))),
        );
    }
    for view in views {
        if !view.is_one_of_several {
            parts.extend(one(view));
            continue;
        }
        let name = maud::html! { (printable(&view.machine)) }.into_string();
        let outcome = if view.final_results().next().is_none() {
            ": no result"
        } else {
            ""
        };
        parts.push(format!("<details><summary>{name}{outcome}</summary>"));
        parts.extend(one(view));
        parts.push("</details>".to_owned());
    }
    parts.join("\n\n") + "\n"
}

fn one(view: &View) -> Vec<String> {
    let first = view.headline_results().next();
    let alerts = summary::alerts_beside_the_headline(view);
    let mut parts = vec![heading(view, !alerts.is_empty())];
    parts.extend(view.status_note().map(|note| format!("**{note}**")));
    parts.extend(first.map(|result| escaped(&result.conclusion())));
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
    if let Some(sweep) = Sweep::of(view) {
        parts.push(table(&sweep.grid()));
        parts.push(bullets(
            sweep
                .winners()
                .into_iter()
                .map(|winner| winner + ", measured afresh below"),
        ));
    }
    if first.is_some() {
        parts.push(table(&summary::results_table(view)));
    }
    parts.push(bullets(summary::remarks(view)));
    for failure in &view.measurements.failures {
        parts.push(fenced(&format!("failed: {}", failure.message)));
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
    parts
}

fn heading(view: &View, has_alerts: bool) -> String {
    let first = view.headline_results().next();
    let headline = match first {
        Some(result) => format!("{}, {}", result.verdict(), result.delta()),
        None => "no result".to_owned(),
    };
    let caveat = match gate::exit_code(view.record, view.plan.spec.fail_if_slower_pct) {
        exit::SLOWER => "; the gate failed",
        exit::UNDECIDED => "; the gate is undecided",
        exit::NO_RESULT if first.is_some() => "; a side failed",
        _ if view
            .record
            .assessment
            .rows
            .iter()
            .any(|row| view.record.is_a_gap(row)) =>
        {
            "; a row is missing"
        }
        _ if has_alerts => "; another result is slower",
        _ => "",
    };
    format!(
        "### {}: {headline}{caveat}",
        escaped(&view.plan.subject.name)
    )
}

fn bullets(items: impl IntoIterator<Item = String>) -> String {
    items
        .into_iter()
        .map(|item| format!("- {}", escaped(&item)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn table(table: &Table) -> String {
    let row = |cells: &Vec<String>| {
        let cells: Vec<String> = cells.iter().map(|cell| escaped(cell)).collect();
        format!("| {} |", cells.join(" | "))
    };
    let mut lines = vec![
        row(&table.head),
        format!("|{}", "---|".repeat(table.head.len())),
    ];
    lines.extend(table.rows.iter().map(row));
    lines.join("\n")
}

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).replace("://", ":\u{200b}//").chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // GitHub finds mentions after it has undone escapes.
            '@' => escaped += "@\u{200b}",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => {
                escaped.extend(['\\', c])
            }
            c => escaped.push(c),
        }
    }
    escaped
}

/// The fence is longer than any run of backticks inside.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let lines: Vec<String> = text.lines().map(printable).collect();
    format!("{fence}\n{}\n{fence}", lines.join("\n"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_can_close_its_fence() {
        assert_eq!(super::fenced("a\n````b"), "`````\na\n````b\n`````");
    }
}
