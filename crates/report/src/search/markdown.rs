//! Renders a bisection or a history as Markdown, for an issue or a pull request. The report is cut
//! to fit GitHub's limit on a comment's length.

use super::{text, view};
use crate::markdown::{MAX_BYTES, bullets, escaped, fenced, table, truncate_to_fit};
use bench_core::model::{Search, SearchKind};

pub fn render(search: &Search) -> String {
    let mut parts = vec![
        format!(
            "### {}: {}",
            escaped(&search.program),
            escaped(&view::headline(search))
        ),
        escaped(&view::subtitle(search)),
    ];
    parts.extend(view::status_note(search).map(|note| format!("**{note}**")));
    for section in view::sections(search) {
        parts.extend(
            section
                .title
                .map(|title| format!("**{}**", escaped(&title))),
        );
        parts.extend(
            section
                .sentences
                .iter()
                .map(|(label, sentence)| format!("**{label}:** {}", escaped(sentence))),
        );
        parts.extend(section.table.as_ref().map(table));
    }
    let chart = text::chart(search);
    if search.kind == SearchKind::History && !chart.is_empty() {
        parts.push(fenced(&chart[1..].join("\n")));
    }
    parts.extend([
        bullets(view::remarks(search)),
        escaped(&view::measuring_summary(search)),
        fenced(&search.command),
    ]);
    parts.retain(|part| !part.is_empty());
    truncate_to_fit(parts, MAX_BYTES).join("\n\n") + "\n"
}
