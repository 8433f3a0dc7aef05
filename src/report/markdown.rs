//! A comment for a pull request.

use super::table::Table;
use super::{exit_code, gate, headline_results, machines, sweep};
use crate::exit;
use crate::record::{Record, letter};
use crate::text::{self, printable};

pub fn render(records: &[Record]) -> String {
    let mut parts = Vec::new();
    for group in machines::groups(records) {
        parts.extend([format!("### {}", escaped(&group.title)), table(&group.table)]);
        parts.extend(group.warning.map(|warning| format!("**Warning:** {}", escaped(&warning))));
    }
    for (record, name) in records.iter().zip(machines::names(records)) {
        match records.len() {
            1 => parts.extend(one(record)),
            _ => {
                let name = html_escape::encode_safe(&printable(&name)).into_owned();
                let outcome = if record.final_results().is_empty() { ": no result" } else { "" };
                parts.push(format!("<details><summary>{name}{outcome}</summary>"));
                parts.extend(one(record));
                parts.push("</details>".to_owned());
            }
        }
    }
    parts.join("\n\n") + "\n"
}

fn one(record: &Record) -> Vec<String> {
    let first = headline_results(record).next();
    let headline = first.map_or("no result".to_owned(), |it| format!("{}, {}", it.verdict.word(), it.shown_delta()));
    let alerts = gate::alerts_beside_the_headline(record);
    let caveat = match exit_code(std::slice::from_ref(record), record.settings.fail_if_slower_pct) {
        exit::SLOWER => "; the gate failed",
        exit::UNDECIDED => "; the gate is undecided",
        exit::NO_RESULT if first.is_some() => "; a side failed",
        _ if !alerts.is_empty() => "; another result is slower",
        _ => "",
    };
    let mut parts = vec![format!("### {}: {headline}{caveat}", escaped(&record.subject.name))];
    parts.extend(record.status_note().map(|note| format!("**{note}**")));
    parts.extend(first.map(|result| escaped(&result.conclusion)));
    parts.extend(alerts.iter().map(|alert| format!("**Also:** {}", escaped(alert))));
    parts.push(bullets(
        record.sides.iter().enumerate().map(|(index, side)| format!("{}: {}", letter(index), side.title())),
    ));
    if let Some(grid) = sweep::grid(record) {
        parts.extend([
            table(&grid),
            bullets(sweep::winners(record).into_iter().map(|winner| winner + ", measured afresh below")),
        ]);
    }
    parts.extend(first.map(|_| table(&results_table(record))));
    parts.push(bullets(remarks(record).into_iter()));
    parts.extend(record.failures.iter().map(|failure| fenced(&format!("failed: {}", failure.message))));
    let facts = [
        machines::hardware(record),
        format!("{} launches in {}", record.launches.len(), text::seconds(record.seconds)),
    ];
    let facts = facts.into_iter().filter(|fact| !fact.is_empty() && record.seconds > 0.0);
    parts.push(escaped(&facts.collect::<Vec<_>>().join(", ")));
    parts.extend((!record.command.is_empty()).then(|| fenced(&record.command)));
    parts.retain(|part| !part.is_empty());
    parts
}

pub(super) fn results_table(record: &Record) -> Table {
    let mut table = Table::headed(["", "verdict", "change", "95% interval", "A", "candidate"]);
    for result in headline_results(record) {
        let (scale, verdict) = (record.scale(result), result.verdict.word().to_owned());
        let (a, b) = (scale.show(result.a.median), scale.show(result.b.median));
        table.rows.push(vec![record.caption(result), verdict, result.shown_delta(), result.shown_interval(), a, b]);
    }
    table
}

/// Gates, warnings and notes, each saying which result it is about.
pub(super) fn remarks(record: &Record) -> Vec<String> {
    let mut remarks = Vec::new();
    for (index, result) in headline_results(record).enumerate() {
        let about = if record.results.len() > 1 { format!(" ({})", record.caption(result)) } else { String::new() };
        let is_doubted = index > 0 && result.verdict == crate::stats::Verdict::Unreliable;
        remarks.extend(gate::sentence(record, result).map(|sentence| format!("Gate{about}: {sentence}")));
        remarks.extend(
            result
                .warnings
                .iter()
                .chain(is_doubted.then_some(&result.conclusion))
                .map(|it| format!("Warning{about}: {it}")),
        );
        remarks.extend(result.notes.iter().map(|note| format!("Note{about}: {note}")));
    }
    remarks.extend(record.warnings.iter().map(|warning| format!("Warning: {warning}")));
    remarks
}

fn bullets(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {}", escaped(&item))).collect::<Vec<_>>().join("\n")
}

fn table(table: &Table) -> String {
    let row =
        |cells: &Vec<String>| format!("| {} |", cells.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | "));
    let rule = format!("|{}", "---|".repeat(table.head.len()));
    [row(&table.head), rule].into_iter().chain(table.rows.iter().map(row)).collect::<Vec<_>>().join("\n")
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
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => escaped.extend(['\\', c]),
            c => escaped.push(c),
        }
    }
    escaped
}

/// The fence is longer than any run of backticks inside.
fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.lines().map(printable).collect::<Vec<_>>().join("\n"))
}
