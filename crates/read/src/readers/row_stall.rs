//! Detects that one row of a metric stopped reporting while the program's other output went on, as
//! when one of several GPUs hangs. The launch as a whole still looks alive then, so each row needs
//! its own check.

use super::window::{BURST_GAP, GAPS_IN_A_STALL, MIN_STALL};
use std::time::Duration;

/// The shortest silence at the end of a launch that counts as a stall. It can be short, because the
/// other rows' readings show that the machine itself did not pause.
const MIN_FINAL_STALL: Duration = Duration::from_millis(500);
/// The number of reports that are needed before a row's normal interval is known.
const MIN_REPORTS: u32 = 3;

/// Watches the arrival times of one row's readings for a silence far longer than their average gap.
#[derive(Debug, Default)]
pub struct RowStallDetector {
    first: Duration,
    last: Duration,
    /// The number of reports so far. Readings that arrive in one burst count as one report.
    reports: u32,
    /// The length of the first stall that ended inside the measurement window.
    first_stall: Option<Duration>,
}

impl RowStallDetector {
    /// Records that a usable reading arrived, whether or not it fell inside the measurement window.
    pub fn record_reading(&mut self, at: Duration, in_window: bool) {
        if self.reports == 0 {
            self.first = at;
        } else if at < self.last + BURST_GAP {
            return;
        }
        if in_window {
            self.first_stall = self.first_stall.or(self.stall_until(at, MIN_STALL));
        }
        self.last = at;
        self.reports += 1;
    }

    /// Returns the time since the last report, if it exceeds `minimum` and is long enough to be a
    /// stall.
    fn stall_until(&self, now: Duration, minimum: Duration) -> Option<Duration> {
        if self.reports < MIN_REPORTS {
            return None;
        }
        let mean_gap = (self.last - self.first) / (self.reports - 1);
        let silence = now.saturating_sub(self.last);
        (silence > minimum.max(mean_gap * GAPS_IN_A_STALL)).then_some(silence)
    }

    /// Returns the length of the row's stall, if it had one. `end` is the time of the program's
    /// last usable report.
    pub fn stalled_for(&self, end: Duration) -> Option<Duration> {
        self.first_stall.or(self.stall_until(end, MIN_FINAL_STALL))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stall(tenths: impl IntoIterator<Item = u64>, end: u64) -> Option<u128> {
        let mut detector = RowStallDetector::default();
        tenths
            .into_iter()
            .for_each(|at| detector.record_reading(Duration::from_millis(100 * at), true));
        detector
            .stalled_for(Duration::from_millis(100 * end))
            .map(|silence| silence.as_millis() / 100)
    }

    #[test]
    fn a_long_silence_is_a_stall_in_the_middle_or_at_the_end() {
        assert_eq!(stall(0..50, 50), None);
        assert_eq!(stall(0..=8, 50), Some(42));
        assert_eq!(stall((0..=8).chain(40..50), 50), Some(32));
        assert_eq!(stall([0, 30, 60], 85), None);
        assert_eq!(stall([0], 85), None);
    }
}
