//! Provides the building blocks that the HTML reports of runs and of searches share. These are the
//! page itself with its embedded style sheet, tables, lists of remarks and preformatted text.

use crate::table::ReportTable;
use bench_core::text::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn page(title: &str, content: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy"
                content="default-src 'none'; style-src 'unsafe-inline'";
            title { (printable(title)) }
            style { (PreEscaped(include_str!("page.css"))) }
            main { (content) }
        }
    };
    page.into_string() + "\n"
}

pub fn preformatted(text: &str) -> Markup {
    html! { pre { (text.lines().map(printable).collect::<Vec<_>>().join("\n")) } }
}

pub fn remarks(items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            ul.remarks { @for item in items { li { (printable(item)) } } }
        }
    }
}

pub fn table(table: &ReportTable) -> Markup {
    html! {
        div.scroll {
            table {
                tr { @for cell in &table.header { th { (printable(cell)) } } }
                @for row in &table.rows {
                    tr { @for cell in row { td { (printable(cell)) } } }
                }
            }
        }
    }
}
