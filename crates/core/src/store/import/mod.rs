//! Extracts records from any file that a user gives to `bench report`. That may be a saved record,
//! a journal, a log of bench, or a log of profanity2's benchmark shell scripts.

mod file;
mod log;
mod lost_results;
mod program_name;
mod result_lines;
mod shell_tool;

pub use file::{MAX_BYTES, find_json, read};
pub use log::{ImportedLog, from_log};
