//! A compiler's words: the latest on a terminal, all of them in a log, and the last ones on failure.

use crate::console::{self, LiveLine};
use crate::text::{self, LastLines};

pub struct BuildLog(LastLines);

impl Default for BuildLog {
    fn default() -> BuildLog {
        BuildLog(LastLines::keeping(40))
    }
}

impl BuildLog {
    pub fn push(&mut self, line: &str, live: &LiveLine) {
        let line = text::foreign(line);
        if console::is_live() {
            live.set(&line);
        } else {
            console::relay(&format!("  {line}"));
        }
        self.0.push(&line);
    }

    pub fn ending(&self) -> String {
        self.0.quoted()
    }
}
