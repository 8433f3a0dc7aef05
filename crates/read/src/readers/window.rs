//! Tracks the measurement window of one launch. It decides which readings count, when the launch
//! has run long enough, and whether the program has stalled. A status line, here, is a line of
//! output that reports the primary metric.

use super::fault::Fault;
use bench_core::text;
use std::collections::VecDeque;
use std::time::Duration;

/// Lines that arrive closer together than this belong to one burst of output, and say nothing about
/// how often the program reports.
pub const BURST: Duration = Duration::from_millis(20);
/// How close to the start or end of the window output must be read without delay.
const EDGE: Duration = Duration::from_millis(120);
/// The shortest silence that can count as a stall.
pub const SHORTEST_STALL: Duration = Duration::from_secs(2);
/// A silence counts as a stall only if it is this many times the average gap between reports.
pub const GAPS_IN_A_STALL: u32 = 10;
/// How long a calibration launch may print only unusable readings. It is generous because such a
/// launch skips no warm-up, and some programs print 0 while they start.
const PATIENCE_WITH_ZEROS_IN_A_PROBE: Duration = Duration::from_secs(10);

/// Selects which part of a launch's running time is measured.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timing {
    /// Every reading counts, from the start of the launch to its end.
    Whole,
    /// Readings count for `length`, after a `warmup` that starts at the first reading of the
    /// primary metric.
    Window { warmup: Duration, length: Duration },
    /// The launch is used to calibrate the warm-up. It runs until its readings have settled, or for
    /// `limit` after the first one.
    Probe { limit: Duration },
}

/// The span of one launch in which readings count. It follows the program's status lines (those
/// that report the primary metric) to tell when the span opens and closes, and to detect stalls.
#[derive(Debug)]
pub struct Window {
    pub timing: Timing,
    first_status: Option<Duration>,
    /// When the last status line that showed progress arrived.
    last_good: Option<Duration>,
    /// The start times of the most recent bursts of status lines.
    bursts: VecDeque<Duration>,
    /// The number of status lines inside the window that showed no progress.
    bad_inside: u32,
    /// The length of the first stall that has already ended.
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

    /// Records a line that reports the primary metric. Any such line starts the clock, but only one
    /// that `shows_progress` proves that the program is working.
    pub fn status(&mut self, at: Duration, shows_progress: bool) {
        self.first_status.get_or_insert(at);
        if !shows_progress {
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

    /// Starts the clock without enabling stall detection. This suits readings that arrive late and
    /// in batches, such as kernel times, where a silence is not a stall.
    pub fn begin(&mut self, at: Duration) {
        self.first_status.get_or_insert(at);
    }

    pub fn first_status(&self) -> Option<Duration> {
        self.first_status
    }

    /// Returns when the program last showed progress, capped at the window's close. Returns `None`
    /// if the whole launch is measured.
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

    /// Whether `now` is far enough from the window's start and end that reading the output can be
    /// delayed. Only the arrival times of the first and last readings in the window matter, so a
    /// frequently reporting program's other lines can wait.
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

    /// Whether the program can be stopped, because it has nothing more to contribute. Fails if the
    /// program has stalled.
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
            let timeout = if self.closes().is_some() {
                SHORTEST_STALL
            } else {
                PATIENCE_WITH_ZEROS_IN_A_PROBE
            };
            return Ok(closed || (self.bad_inside >= 10 && now >= opens + timeout));
        };
        // A silence at the close may be the start of a stall, so wait until it either ends or is
        // long enough to be one.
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
