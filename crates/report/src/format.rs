//! Lists the output formats that `--format` accepts, each with the function that renders it. A new
//! format needs only its own module and an entry in `FORMATS`.

use crate::view::RecordView;
use crate::{bencher, csv, github_action, gobench, html, json, markdown, text};
use bench_core::model::Record;

pub const FORMATS: &[ReportFormat] = &[
    ReportFormat::TEXT,
    ReportFormat::MARKDOWN,
    ReportFormat::new("html", html::render),
    ReportFormat::JSON,
    ReportFormat::new("csv", csv::render),
    ReportFormat::new("bencher", bencher::render),
    ReportFormat::new("github-action", github_action::render),
    ReportFormat::new("gobench", gobench::render),
];

/// An output format for reports, such as text, HTML or CSV.
#[derive(Debug, Clone, Copy)]
pub struct ReportFormat {
    /// The value of `--format` that selects this format. An `--output` file with this extension
    /// selects it too.
    pub name: &'static str,
    renderer: fn(&[RecordView]) -> String,
}

impl ReportFormat {
    pub const TEXT: ReportFormat = ReportFormat::new("text", text::render);
    pub const MARKDOWN: ReportFormat = ReportFormat::new("markdown", markdown::render);
    pub const JSON: ReportFormat = ReportFormat::new("json", json::render);

    const fn new(name: &'static str, renderer: fn(&[RecordView]) -> String) -> ReportFormat {
        ReportFormat { name, renderer }
    }

    pub fn named(name: &str) -> Option<ReportFormat> {
        FORMATS.iter().copied().find(|format| format.name == name)
    }

    pub fn render(self, records: &[Record]) -> String {
        (self.renderer)(&RecordView::all(records))
    }
}

/// Returns the result summary to print again on a terminal, where a long list of result lines has
/// scrolled it out of sight. It is empty if the report is short.
pub fn repeated_summary(records: &[Record]) -> String {
    text::repeated_summary(&RecordView::all(records))
}

impl PartialEq for ReportFormat {
    fn eq(&self, other: &ReportFormat) -> bool {
        self.name == other.name
    }
}
