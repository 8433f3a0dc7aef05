//! Bisections and histories, one file a format.

mod csv;
mod html;
mod markdown;
mod text;
mod view;

use super::format::Format;
use crate::model::Search;
use crate::store;

pub use view::headline;

pub type Renderer = fn(&Search) -> String;

/// `None` for the formats of other tools, which know only comparisons.
pub fn renderer(format: Format) -> Option<Renderer> {
    Some(match format.name {
        "text" => text::render,
        "markdown" => markdown::render,
        "html" => html::render,
        "json" => store::search::to_json,
        "csv" => csv::render,
        _ => return None,
    })
}
