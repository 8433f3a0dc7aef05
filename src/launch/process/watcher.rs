//! Whoever reads a running program.

use std::time::Duration;

/// Times count from the launch.
pub trait Watcher {
    fn line(&mut self, at: Duration, line: &str);

    /// Asked after every read, and every 50 ms.
    fn wants_stop(&mut self, _now: Duration) -> bool {
        false
    }

    /// Whether an unfinished line that has stood for a while should be taken as whole.
    fn accepts_prompt(&self, _prompt: &str) -> bool {
        false
    }

    /// Whether the next lines may be read a little late, and together.
    fn may_doze(&self, _now: Duration) -> bool {
        false
    }

    /// Later lines are the program's answer to our signal.
    fn stopping(&mut self) {}
}
