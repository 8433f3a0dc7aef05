//! Whether one row fell silent while the program went on.

use super::window::{BURST, GAPS_IN_A_STALL, SHORTEST_STALL};
use std::time::Duration;

/// Other rows that go on show that the machine did not pause, so this may be short.
const SHORTEST_LAST_SILENCE: Duration = Duration::from_millis(500);
const FEWEST_BEATS: u32 = 3;

#[derive(Debug, Default)]
pub struct Pulse {
    first: Duration,
    last: Duration,
    beats: u32,
    stall: Option<Duration>,
}

impl Pulse {
    /// A usable reading came, `inside` the window or not.
    pub fn beat(&mut self, at: Duration, inside: bool) {
        if self.beats == 0 {
            self.first = at;
        } else if at < self.last + BURST {
            return;
        }
        if inside {
            self.stall = self.stall.or(self.silence(at, SHORTEST_STALL));
        }
        self.last = at;
        self.beats += 1;
    }

    fn silence(&self, now: Duration, shortest: Duration) -> Option<Duration> {
        if self.beats < FEWEST_BEATS {
            return None;
        }
        let usual_gap = (self.last - self.first) / (self.beats - 1);
        let silence = now.saturating_sub(self.last);
        (silence > shortest.max(usual_gap * GAPS_IN_A_STALL)).then_some(silence)
    }

    /// `end` is when the program last reported anything that counts.
    pub fn stalled_for(&self, end: Duration) -> Option<Duration> {
        self.stall.or(self.silence(end, SHORTEST_LAST_SILENCE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stall(tenths: impl IntoIterator<Item = u64>, end: u64) -> Option<u128> {
        let mut pulse = Pulse::default();
        tenths
            .into_iter()
            .for_each(|at| pulse.beat(Duration::from_millis(100 * at), true));
        pulse
            .stalled_for(Duration::from_millis(100 * end))
            .map(|silence| silence.as_millis() / 100)
    }

    #[test]
    fn a_silence_counts_in_the_middle_and_at_the_end() {
        assert_eq!(stall(0..50, 50), None);
        assert_eq!(stall(0..=8, 50), Some(42));
        assert_eq!(stall((0..=8).chain(40..50), 50), Some(32));
        assert_eq!(stall([0, 30, 60], 85), None);
        assert_eq!(stall([0], 85), None);
    }
}
