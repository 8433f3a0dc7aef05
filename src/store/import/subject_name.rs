//! What a log's header calls the program.

use regex::Regex;
use std::sync::LazyLock;

pub const UNKNOWN: &str = "benchmark";

pub fn in_line(line: &str) -> Option<&str> {
    static TITLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([A-Za-z][\w.-]*) benchmark\s*$").expect("valid"));
    if !line.trim_end().ends_with(" benchmark") {
        return None;
    }
    Some(TITLE.captures(line)?.get(1)?.as_str())
}
