//! Finds the benchmarked program's name in a log. Result lines do not carry the name, so it is
//! taken from the title of the run's header.

use regex::Regex;
use std::sync::LazyLock;

/// The program name to use when a log has no header.
pub const UNKNOWN: &str = "benchmark";

/// Returns the program's name if the line is a header's title, such as `profanity2 benchmark`.
pub fn in_line(line: &str) -> Option<&str> {
    static TITLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([A-Za-z][\w.-]*) benchmark\s*$").expect("valid"));
    if !line.trim_end().ends_with(" benchmark") {
        return None;
    }
    Some(TITLE.captures(line)?.get(1)?.as_str())
}
