//! Extracts records from any file that a user gives to `bench report`. That may be a saved record,
//! a journal, a log of bench, or a log of profanity2's benchmark shell scripts.

mod file;
mod log;
mod losses;
mod result_lines;
mod shell_tool;
mod subject_name;

pub use file::{MAX_BYTES, json_in, read};
pub use log::{Found, from_log};
