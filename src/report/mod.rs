//! Records to text, one small renderer per format; and files or pasted logs back to records.

mod csv;
mod gate;
mod history;
mod html;
pub mod line;
pub mod log;
mod machines;
mod markdown;
pub mod percent;
mod sweep;
mod table;
mod text;

pub use gate::exit_code;

use crate::record::{Comparison, Record, Status, letter};
use crate::units::Scale;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Markdown,
    Html,
    Json,
    Csv,
    Bencher,
    GithubAction,
    Gobench,
}

impl Format {
    pub const NAMED: [(&str, Format); 8] = [
        ("text", Format::Text),
        ("markdown", Format::Markdown),
        ("html", Format::Html),
        ("json", Format::Json),
        ("csv", Format::Csv),
        ("bencher", Format::Bencher),
        ("github-action", Format::GithubAction),
        ("gobench", Format::Gobench),
    ];

    pub fn render(self, records: &[Record]) -> String {
        match (self, records) {
            (Format::Text, _) => text::render(records),
            (Format::Markdown, _) => markdown::render(records),
            (Format::Html, _) => html::render(records),
            (Format::Json, [record]) => record.to_json() + "\n",
            (Format::Json, _) => format!("[{}]\n", records.iter().map(Record::to_json).collect::<Vec<_>>().join(",")),
            (Format::Csv, _) => csv::render(records),
            (Format::Bencher, _) => history::bencher(records),
            (Format::GithubAction, _) => history::github_action(records),
            (Format::Gobench, _) => history::gobench(records),
        }
    }
}

/// The results that are shown in full: in a sweep, those of the winners.
fn headline_results(record: &Record) -> impl Iterator<Item = &Comparison> {
    record.results.iter().filter(|result| !record.is_last_cell_of_winners() || result.cell + 1 == record.cells.len())
}

impl Record {
    fn is_last_cell_of_winners(&self) -> bool {
        self.cells.last().is_some_and(|cell| !cell.winners.is_empty())
    }

    /// Only a finished run's results may be acted on.
    fn final_results(&self) -> &[Comparison] {
        if self.status == Status::Complete { &self.results } else { &[] }
    }

    fn scale(&self, result: &Comparison) -> Scale {
        Scale::fitting(result.a.median.min(result.b.median), &self.metrics[result.metric].unit)
    }

    /// `B vs A`, with the metric where there are several.
    fn caption(&self, result: &Comparison) -> String {
        let metric =
            if self.metrics.len() > 1 { format!("{}: ", self.metrics[result.metric].name) } else { String::new() };
        format!("{metric}{} vs A", letter(result.side))
    }

    /// What the reader must know before any figure.
    fn status_note(&self) -> Option<String> {
        match self.status {
            Status::Complete => None,
            Status::Partial => Some(format!("Partial: the run was cut short after {} launches.", self.launches.len())),
            Status::Failed if self.failures.is_empty() => {
                Some("No result: no cell was measured on both A and a candidate.".to_owned())
            }
            Status::Failed => Some("No result.".to_owned()),
        }
    }
}
