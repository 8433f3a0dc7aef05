//! Shows the output of a build. A terminal shows only the latest line, while redirected output gets
//! every line. The last lines are kept so that a failure can quote them.

use bench_core::text::{self, LastLines};
use bench_runner::console::{self, TerminalStatusLine};

/// Shows a build's output line by line, and keeps the last lines to quote if the build fails.
pub struct BuildLog(LastLines);

impl Default for BuildLog {
    fn default() -> BuildLog {
        BuildLog(LastLines::keeping(40))
    }
}

impl BuildLog {
    pub fn push(&mut self, line: &str, live: &TerminalStatusLine) {
        let line = text::sanitise_line(line);
        if console::can_show_status_lines() {
            live.set(&line);
        } else {
            console::relay(&format!("  {line}"));
        }
        self.0.push(&line);
    }

    /// Returns the build's last lines, which are already sanitised.
    pub fn last_lines(&self) -> Vec<String> {
        self.0.lines().map(String::from).collect()
    }
}
