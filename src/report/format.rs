//! The list of formats.

use super::view::View;
use super::{bencher, csv, github_action, gobench, html, json, markdown, text};
use crate::model::Record;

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

#[derive(Debug, Clone, Copy)]
pub struct Format {
    /// For `--format`, and the ending of an `--output` file that chooses it.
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

/// For a terminal, where a suite's result lines have pushed its summary out of sight.
pub fn reminder(records: &[Record]) -> String {
    text::reminder(&View::all(records))
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.name == other.name
    }
}
