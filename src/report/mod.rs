//! Records laid out for people and for other tools, one file a format.

mod bencher;
mod csv;
mod format;
mod github_action;
mod gobench;
pub mod header;
mod html;
mod json;
mod kernels;
pub mod listing;
mod machines;
mod markdown;
mod overview;
pub mod progress;
pub mod search;
mod series;
mod summary;
mod sweep;
mod table;
mod text;
mod view;

pub use format::{FORMATS, Format, reminder};
pub use table::Table;
