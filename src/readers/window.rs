//! Which readings count, when a launch has given enough, and whether it has stalled.

use super::fault::Fault;
use crate::text;
use std::collections::VecDeque;
use std::time::Duration;

/// Lines closer than this came in one burst, and say nothing of the usual gap.
pub const BURST: Duration = Duration::from_millis(20);
const EDGE: Duration = Duration::from_millis(120);
pub const SHORTEST_STALL: Duration = Duration::from_secs(2);
pub const GAPS_IN_A_STALL: u32 = 10;
/// A probe has no warm-up to skip, and some programs print 0 while they start.
const PATIENCE_WITH_ZEROS_IN_A_PROBE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timing {
    /// The whole launch is the sample.
    Whole,
    /// Counted from the first status line.
    Window { warmup: Duration, length: Duration },
    /// Runs until the readings have settled, or for `limit` after the first.
    Probe { limit: Duration },
}

#[derive(Debug)]
pub struct Window {
    pub timing: Timing,
    first_status: Option<Duration>,
    last_good: Option<Duration>,
    bursts: VecDeque<Duration>,
    bad_inside: u32,
    stall: Option<Duration>,
}

impl Window {
    pub fn new(timing: Timing) -> Window {
        Window {
            timing,
            first_status: None,
            last_good: None,
            bursts: VecDeque::new(),
            bad_inside: 0,
            stall: None,
        }
    }

    /// A status line came. One that is not `good` starts the clock, but shows no life.
    pub fn status(&mut self, at: Duration, good: bool) {
        self.first_status.get_or_insert(at);
        if !good {
            self.bad_inside = self.bad_inside.saturating_add(self.contains(at).into());
            return;
        }
        if self.bursts.back().is_none_or(|burst| at >= *burst + BURST) {
            self.stall = self.stall.or(self.stalled_for(at));
            if self.bursts.len() == 32 {
                self.bursts.pop_front();
            }
            self.bursts.push_back(at);
        }
        self.last_good = Some(at);
    }

    /// Starts the clock for readings that come late and in batches, whose silence is no stall.
    pub fn begin(&mut self, at: Duration) {
        self.first_status.get_or_insert(at);
    }

    pub fn first_status(&self) -> Option<Duration> {
        self.first_status
    }

    /// The last sign of life up to the close. `None` where the whole launch is the sample.
    pub fn last_report(&self) -> Option<Duration> {
        if self.timing == Timing::Whole {
            return None;
        }
        Some(self.last_good?.min(self.closes().unwrap_or(Duration::MAX)))
    }

    pub fn opens(&self) -> Option<Duration> {
        match self.timing {
            Timing::Whole => Some(Duration::ZERO),
            Timing::Window { warmup, .. } => Some(self.first_status? + warmup),
            Timing::Probe { .. } => self.first_status,
        }
    }

    pub fn closes(&self) -> Option<Duration> {
        match self.timing {
            Timing::Window { length, .. } => Some(self.opens()? + length),
            _ => None,
        }
    }

    pub fn contains(&self, at: Duration) -> bool {
        self.opens().is_some_and(|opens| opens <= at)
            && self.closes().is_none_or(|closes| at <= closes)
    }

    /// Only the first and last readings in a window time anything. Between them, a busy program's can wait.
    pub fn is_far_from_an_edge(&self, now: Duration) -> bool {
        let Some((opens, closes)) = self.opens().zip(self.closes()) else {
            return false;
        };
        let has_begun = self.last_good.is_some_and(|last| last > opens + BURST);
        self.usual_gap().is_some_and(|gap| 2 * gap < EDGE)
            && (now + EDGE < opens || (has_begun && now + EDGE < closes))
    }

    fn usual_gap(&self) -> Option<Duration> {
        self.bursts
            .back()?
            .saturating_sub(*self.bursts.front()?)
            .checked_div(self.bursts.len() as u32 - 1)
    }

    fn silence(&self, now: Duration) -> Option<Duration> {
        Some(now.saturating_sub(self.last_good?.max(self.opens()?)))
    }

    fn stalled_for(&self, now: Duration) -> Option<Duration> {
        let silence = self.silence(now)?;
        if self.timing == Timing::Whole || silence <= SHORTEST_STALL {
            return None;
        }
        (silence > self.usual_gap()? * GAPS_IN_A_STALL).then_some(silence)
    }

    /// Whether the launch has given all that it will.
    pub fn is_over(&self, now: Duration) -> Result<bool, Fault> {
        if let Some(silence) = self.stall.or(self.stalled_for(now)) {
            let silence = text::duration(silence);
            let gap = text::duration(self.usual_gap().unwrap_or_default());
            return Err(Fault::failed(format!(
                "stalled: no usable reading for {silence}, where one came every {gap} or less"
            )));
        }
        if self.timing == Timing::Whole {
            return Ok(false);
        }
        let Some(opens) = self.opens() else {
            return Ok(false);
        };
        let closed = self.closes().is_some_and(|closes| now >= closes);
        let Some(silence) = self.silence(now) else {
            let patience = if self.closes().is_some() {
                SHORTEST_STALL
            } else {
                PATIENCE_WITH_ZEROS_IN_A_PROBE
            };
            return Ok(closed || (self.bad_inside >= 10 && now >= opens + patience));
        };
        // A silence at the close may be the start of a stall: wait until it ends, or is one.
        match self.usual_gap() {
            Some(gap) => Ok(closed && silence <= gap * GAPS_IN_A_STALL),
            None if closed && silence > SHORTEST_STALL => Err(Fault::failed(format!(
                "stalled: it reported once and then not for {}; if it reports that rarely, raise --seconds",
                text::duration(silence)
            ))),
            None => Ok(false),
        }
    }
}
