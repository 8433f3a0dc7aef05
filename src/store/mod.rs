//! What is on disk and in logs, version by version. The model is converted here, at the edge.

mod decode;
mod encode;
mod format1;
pub mod import;
pub mod journal;
pub mod kernel_line;
pub mod manifest;
pub mod packed;
pub mod records;
pub mod result_line;
pub mod search;
pub mod search_line;
pub mod spec;
pub mod steps;

pub use decode::from_json;
pub use encode::to_json;
pub use format1::schema;
