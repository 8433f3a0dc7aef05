//! Lists the output formats that `--format` accepts, each with the function that renders it. A new
//! format needs only its own module and an entry in `FORMATS`.

use crate::view::View;
use crate::{bencher, csv, github_action, gobench, html, json, markdown, text};
use bench_core::model::Record;

pub const FORMATS: &[Format] = &[
    Format::TEXT,
    Format::MARKDOWN,
    Format::new("html", html::render),
    Format::JSON,
    Format::new("csv", csv::render),
    Format::new("bencher", bencher::render),
    Format::new("github-action", github_action::render),
    Format::new("gobench", gobench::render),
];

/// An output format for reports, such as text, HTML or CSV.
#[derive(Debug, Clone, Copy)]
pub struct Format {
    /// The value of `--format` that selects this format. An `--output` file with this extension
    /// selects it too.
    pub name: &'static str,
    renderer: fn(&[View]) -> String,
}

impl Format {
    pub const TEXT: Format = Format::new("text", text::render);
    pub const MARKDOWN: Format = Format::new("markdown", markdown::render);
    pub const JSON: Format = Format::new("json", json::render);

    const fn new(name: &'static str, renderer: fn(&[View]) -> String) -> Format {
        Format { name, renderer }
    }

    pub fn named(name: &str) -> Option<Format> {
        FORMATS.iter().copied().find(|format| format.name == name)
    }

    pub fn render(self, records: &[Record]) -> String {
        (self.renderer)(&View::all(records))
    }
}

/// Returns the result summary to print again on a terminal, where a long list of result lines has
/// scrolled it out of sight. It is empty if the report is short.
pub fn reminder(records: &[Record]) -> String {
    text::reminder(&View::all(records))
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.name == other.name
    }
}
