//! Extracts records from any file that a user gives to `bench report`. That may be a saved record,
//! a journal, a log of bench, or a log of profanity2's benchmark shell scripts.

mod file;
mod log;
mod lost_results;
mod profanity2_scripts;
mod program_name;
mod result_lines;

pub use file::{MAX_BYTES, find_json, read};
pub use log::{ImportedLog, from_log};
