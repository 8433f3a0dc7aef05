//! Defines `OutputHandler`, through which a running program's output reaches the code that wants
//! it. The trait lets one process loop serve builds, measured launches and `bench init` alike.

use std::time::Duration;

/// Receives a running program's output line by line, and can ask for the program to be stopped. All
/// times are counted from the start of the launch.
pub trait OutputHandler {
    fn on_line(&mut self, at: Duration, line: &str);

    /// Called with the output before it is split into lines. `stream` is 1 for standard error, else 0.
    fn on_bytes(&mut self, _stream: usize, _bytes: &[u8]) {}

    /// Returns whether to stop the program. It is called after every read, and every 50 ms.
    fn wants_stop(&mut self, _now: Duration) -> bool {
        false
    }

    /// Returns whether `prompt`, an unfinished line that has not grown for a while, should be
    /// delivered as a complete line.
    fn accepts_prompt(&self, _prompt: &str) -> bool {
        false
    }

    /// Returns whether the next lines may be read slightly late and in one batch, which saves CPU
    /// time but blurs their timestamps.
    fn may_delay_reading(&self, _now: Duration) -> bool {
        false
    }

    /// Called just before bench signals the program to stop. Any later lines are its response to
    /// that signal.
    fn on_stop(&mut self) {}
}
