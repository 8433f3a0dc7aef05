//! Works out from a program's output which number is its result, and drafts the `[[metric]]` tables
//! that read it. This is the guessing behind `bench init`. It sees only recorded output and result
//! files, and never runs the program.

pub mod draft_metric;
pub mod guess;
pub mod harnesses;
mod loose_text;
mod metric_search;
mod patterns;
pub mod quantity;
pub mod rank;
pub mod scan;
mod table;
pub mod transcript;
