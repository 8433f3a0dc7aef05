//! Renders the records of runs as reports, for people and for other tools. Each output format has
//! its own module, and all of them read a record through `RecordView`. The header that a run prints
//! first is also here. Nothing in this crate reads a file or writes to the terminal.

mod bencher;
mod csv;
mod explanation;
mod format;
mod functions;
mod github_action;
mod gobench;
pub mod header;
mod headline;
mod html;
mod json;
mod kernels;
pub mod listing;
mod machines;
mod markdown;
mod overview;
pub mod search;
mod series;
mod summary;
mod sweep;
mod table;
mod text;
mod timeline;
mod trend;
mod view;
mod wrap;

pub use format::{FORMATS, ReportFormat, repeated_summary};
pub use table::ReportTable;
