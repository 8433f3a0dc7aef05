//! Renders reports on searches, which are bisections and histories. Each output format has its own
//! module, and the `view` module builds the content that they share.

mod csv;
mod html;
mod markdown;
mod text;
mod view;

use crate::format::ReportFormat;
use bench_core::model::Search;
use bench_core::store;

pub use view::headline;

pub type SearchRenderer = fn(&Search) -> String;

/// Returns the function that renders a bisection or a history in this format. It is `None` for the
/// formats of other benchmark tools, which can express only plain comparisons.
pub fn renderer(format: ReportFormat) -> Option<SearchRenderer> {
    Some(match format.name {
        "text" => text::render,
        "markdown" => markdown::render,
        "html" => html::render,
        "json" => store::search::to_json,
        "csv" => csv::render,
        _ => return None,
    })
}
