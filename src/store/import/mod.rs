//! Records out of whatever users hand us: a record, a journal, our log, or the shell tool's.

mod file;
mod log;
mod losses;
mod result_lines;
mod shell_tool;
mod subject_name;

pub use file::{MAX_BYTES, json_in, read};
pub use log::{Found, from_log};
