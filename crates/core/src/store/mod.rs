//! Reads and writes what bench keeps on disk or prints into logs: records, journals, searches,
//! bundle manifests, run specs and the lines that scripts parse. The model is converted to and from
//! versioned formats here, so that it can change while files that users have saved keep opening.

pub mod attempts;
mod decode;
mod encode;
mod format1;
pub mod function_line;
pub mod import;
pub mod journal;
pub mod journal_log;
pub mod kernel_line;
pub mod manifest;
pub mod packed;
pub mod records;
pub mod result_line;
pub mod search;
pub mod search_line;
pub mod spec;
mod typed;

pub use decode::from_json;
pub use encode::to_json;
pub use format1::schema;
