//! One page that loads nothing from outside. Meaning is carried by words and shapes; colour only repeats it.

mod charts;
mod heat_map;

use super::markdown::{remarks, results_table};
use super::table::Table;
use super::{gate, headline_results, machines, sweep};
use crate::record::{Record, letter};
use crate::stats::Verdict;
use crate::text;

/// More metrics than this are in the table only, so that the page stays small.
const CHARTED_METRICS: usize = 6;

fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&text::printable(text)).into_owned()
}

fn tag(name: &str, text: &str) -> String {
    format!("<{name}>{}</{}>\n", escaped(text), name.split(' ').next().unwrap_or(name))
}

pub fn render(records: &[Record]) -> String {
    let name = records.first().map_or("bench", |record| &record.subject.name);
    let mut body = String::new();
    let names = machines::names(records);
    if records.len() > 1 {
        body += &tag("h1", &format!("{name} on {} machines", records.len()));
        for group in machines::groups(records) {
            body.extend(group.warning.map(|warning| tag("p class=\"alert\"", &format!("Warning: {warning}"))));
            body.extend([tag("h2", &group.title), table(&group.table)]);
        }
    }
    for (record, machine) in records.iter().zip(&names) {
        body += &format!("<section>\n{}</section>\n", section(record, (records.len() > 1).then_some(machine)));
    }
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         {}<style>\n{}</style>\n<main>\n{body}</main>\n</html>\n",
        tag("title", &format!("{name} benchmark")),
        include_str!("page.css")
    )
}

fn section(record: &Record, machine: Option<&String>) -> String {
    let mut html = headline(record, machine);
    html.extend(
        gate::alerts_beside_the_headline(record)
            .iter()
            .map(|alert| tag("p class=\"alert\"", &format!("Also: {alert}"))),
    );
    if headline_results(record).next().is_some() {
        html.extend([
            tag("h2", "The difference, with its 95% interval"),
            charts::intervals(record),
            table(&results_table(record)),
        ]);
    }
    html += &list(remarks(record).iter().map(|remark| escaped(remark)), "remarks");
    html.extend(record.failures.iter().map(|failure| pre(&format!("failed: {}", failure.message))));
    if let Some(grid) = sweep::grid(record) {
        html.extend([tag("h2", "The sweep"), list(sweep::winners(record).iter().map(|it| escaped(it)), "remarks")]);
        html.extend([
            heat_map::render(record),
            format!("<details><summary>All cells</summary>{}</details>\n", table(&grid)),
        ]);
    }
    if !record.launches.is_empty() {
        html += &tag("h2", "Every launch, in time order");
        let entry = |(index, side): (usize, &crate::record::Side)| {
            format!("{} <b>{}</b> {}", charts::legend_mark(index), letter(index), escaped(&side.title()))
        };
        html += &list(record.sides.iter().enumerate().map(entry), "legend");
        html.extend((0..record.metrics.len().min(CHARTED_METRICS)).map(|metric| charts::launches(record, metric)));
        html += &charts::gpu(record);
    }
    html + &facts(record)
}

fn headline(record: &Record, machine: Option<&String>) -> String {
    let first = headline_results(record).next();
    let (candidate, baseline) = (record.sides[first.map_or(1, |it| it.side)].title(), record.sides[0].title());
    let place = machine.map(|name| format!(" on {name}")).unwrap_or_default();
    let mut html =
        tag("p class=\"subject\"", &format!("{}{place}: {candidate} against {baseline}", record.subject.name));
    let Some(result) = first else { return html + &tag("h1", &record.status_note().unwrap_or("No result.".into())) };
    let (sign, word) = match result.verdict {
        Verdict::Faster => ('▲', "Faster"),
        Verdict::Slower => ('▼', "Slower"),
        Verdict::Same => ('=', "Same"),
        Verdict::Inconclusive => ('?', "Inconclusive"),
        Verdict::Unreliable => ('!', "Unreliable"),
    };
    let figure = if result.verdict == Verdict::Unreliable { String::new() } else { result.shown_delta() };
    html += &format!(
        "<h1 class=\"{}\"><i aria-hidden=\"true\">{sign}</i> {word} <span>{figure}</span></h1>\n",
        result.verdict.word()
    );
    html.extend(record.status_note().map(|note| tag("p class=\"alert\"", &note)));
    html + &tag("p class=\"lead\"", &result.conclusion)
}

fn facts(record: &Record) -> String {
    let machine = &record.machine;
    let run =
        format!("{} launches in {}, from {}", record.launches.len(), text::seconds(record.seconds), record.started);
    let rental = machine.rental.as_ref().map(|rental| {
        let share = rental.share.map(|share| format!(", {:.0}% of its GPUs", share * 100.0)).unwrap_or_default();
        format!("machine {}{share}, about ${:.2}", rental.machine_id, rental.dollars)
    });
    let facts = [
        ("GPU", if machine.gpus.is_empty() { String::new() } else { machines::hardware(record) }),
        ("Driver", machine.driver.clone().unwrap_or_default()),
        ("CPU", machine.cpu.clone()),
        ("Rental", rental.unwrap_or_default()),
        ("Run", if record.seconds > 0.0 { run } else { String::new() }),
        ("Recipe", record.subject.recipe_origin.clone()),
    ];
    let listed: String = facts
        .iter()
        .filter(|(_, fact)| !fact.is_empty())
        .map(|(name, fact)| tag("dt", name) + &tag("dd", fact))
        .collect();
    let repeat =
        if record.command.is_empty() { String::new() } else { tag("h2", "To repeat it") + &pre(&record.command) };
    format!("{repeat}<dl>\n{listed}</dl>\n")
}

fn pre(text: &str) -> String {
    format!("<pre>{}</pre>\n", text.lines().map(escaped).collect::<Vec<_>>().join("\n"))
}

fn list(items: impl Iterator<Item = String>, class: &str) -> String {
    let items: String = items.map(|item| format!("<li>{item}</li>\n")).collect();
    if items.is_empty() { items } else { format!("<ul class=\"{class}\">\n{items}</ul>\n") }
}

fn table(table: &Table) -> String {
    let row = |cells: &Vec<String>, name| {
        format!("<tr>{}</tr>\n", cells.iter().map(|cell| tag(name, cell)).collect::<String>())
    };
    let rows: String = table.rows.iter().map(|cells| row(cells, "td")).collect();
    format!("<div class=\"scroll\"><table>\n{}{rows}</table></div>\n", row(&table.head, "th"))
}
