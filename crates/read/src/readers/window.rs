//! Tracks the measurement window of one launch. It decides which readings count, when the launch
//! has run long enough, and whether the program has stalled. It does so from the status lines,
//! which are the lines of output that report the primary metric.

use bench_core::model::LaunchError;
use bench_core::text;
use std::collections::VecDeque;
use std::time::Duration;

/// Lines that arrive closer together than this belong to one burst of output, and say nothing about
/// how often the program reports.
pub const BURST_GAP: Duration = Duration::from_millis(20);
/// Within this time of the window's start or end, output must be read without delay.
const EDGE_MARGIN: Duration = Duration::from_millis(120);
/// The shortest silence that can count as a stall.
pub const MIN_STALL: Duration = Duration::from_secs(2);
/// A silence counts as a stall only if it is this many times the average gap between reports.
pub const GAPS_IN_A_STALL: u32 = 10;
/// How long a calibration launch may print only unusable readings. It is generous because such a
/// launch skips no warm-up, and some programs print 0 while they start.
const CALIBRATION_ZEROS_TIMEOUT: Duration = Duration::from_secs(10);

/// Selects which part of a launch's running time is measured.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WindowMode {
    /// Every reading counts, from the start of the launch to its end.
    WholeLaunch,
    /// Readings count for `length`, after a `warmup` that starts at the first reading of the
    /// primary metric.
    Fixed { warmup: Duration, length: Duration },
    /// The launch is used to calibrate the warm-up. It runs until its readings have settled, or for
    /// `limit` after the first one.
    Calibration { limit: Duration },
    /// The launch runs for `length` after its first reading, and gives no values.
    Unmeasured { length: Duration },
}

/// The span of one launch in which readings count. It follows the program's status lines (those
/// that report the primary metric) to tell when the span opens and closes, and to detect stalls.
#[derive(Debug)]
pub struct MeasurementWindow {
    pub mode: WindowMode,
    first_status: Option<Duration>,
    /// When the last status line that showed progress arrived.
    last_progress: Option<Duration>,
    /// The start times of the most recent bursts of status lines.
    bursts: VecDeque<Duration>,
    /// The number of status lines inside the window that showed no progress.
    idle_lines_inside: u32,
    /// The length of the first stall that has already ended.
    first_ended_stall: Option<Duration>,
}

impl MeasurementWindow {
    pub fn new(mode: WindowMode) -> MeasurementWindow {
        MeasurementWindow {
            mode,
            first_status: None,
            last_progress: None,
            bursts: VecDeque::new(),
            idle_lines_inside: 0,
            first_ended_stall: None,
        }
    }

    /// Records a line that reports the primary metric. Any such line starts the clock, but only one
    /// that `shows_progress` proves that the program is working.
    pub fn record_status_line(&mut self, at: Duration, shows_progress: bool) {
        self.first_status.get_or_insert(at);
        if !shows_progress {
            self.idle_lines_inside = self
                .idle_lines_inside
                .saturating_add(self.contains(at).into());
            return;
        }
        if self
            .bursts
            .back()
            .is_none_or(|burst| at >= *burst + BURST_GAP)
        {
            self.first_ended_stall = self.first_ended_stall.or(self.stalled_for(at));
            if self.bursts.len() == 32 {
                self.bursts.pop_front();
            }
            self.bursts.push_back(at);
        }
        self.last_progress = Some(at);
    }

    /// Starts the clock without enabling stall detection. This suits readings that arrive late and
    /// in batches, such as kernel times, where a silence is not a stall.
    pub fn start_clock(&mut self, at: Duration) {
        self.first_status.get_or_insert(at);
    }

    /// Returns when the first reading of the primary metric arrived.
    pub fn first_status(&self) -> Option<Duration> {
        self.first_status
    }

    /// Returns when the program last showed progress, capped at the window's close. Returns `None`
    /// if the whole launch is measured.
    pub fn last_report(&self) -> Option<Duration> {
        if self.mode == WindowMode::WholeLaunch {
            return None;
        }
        Some(
            self.last_progress?
                .min(self.closes_at().unwrap_or(Duration::MAX)),
        )
    }

    pub fn opens_at(&self) -> Option<Duration> {
        match self.mode {
            WindowMode::WholeLaunch => Some(Duration::ZERO),
            WindowMode::Fixed { warmup, .. } => Some(self.first_status? + warmup),
            WindowMode::Calibration { .. } | WindowMode::Unmeasured { .. } => self.first_status,
        }
    }

    pub fn closes_at(&self) -> Option<Duration> {
        match self.mode {
            WindowMode::Fixed { length, .. } => Some(self.opens_at()? + length),
            _ => None,
        }
    }

    pub fn contains(&self, at: Duration) -> bool {
        self.opens_at().is_some_and(|opens| opens <= at)
            && self.closes_at().is_none_or(|closes| at <= closes)
    }

    /// Whether `now` is far enough from the window's start and end that reading the output can be
    /// delayed. Only the arrival times of the first and last readings in the window matter, so a
    /// frequently reporting program's other lines can wait.
    pub fn is_far_from_an_edge(&self, now: Duration) -> bool {
        let Some((opens, closes)) = self.opens_at().zip(self.closes_at()) else {
            return false;
        };
        let has_reading_in_window = self
            .last_progress
            .is_some_and(|last| last > opens + BURST_GAP);
        self.mean_gap().is_some_and(|gap| 2 * gap < EDGE_MARGIN)
            && (now + EDGE_MARGIN < opens || (has_reading_in_window && now + EDGE_MARGIN < closes))
    }

    fn mean_gap(&self) -> Option<Duration> {
        self.bursts
            .back()?
            .saturating_sub(*self.bursts.front()?)
            .checked_div(self.bursts.len() as u32 - 1)
    }

    /// Returns how long the program has shown no progress, counted from no earlier than the opening
    /// of the window.
    fn silence(&self, now: Duration) -> Option<Duration> {
        Some(now.saturating_sub(self.last_progress?.max(self.opens_at()?)))
    }

    fn stalled_for(&self, now: Duration) -> Option<Duration> {
        let silence = self.silence(now)?;
        if self.mode == WindowMode::WholeLaunch || silence <= MIN_STALL {
            return None;
        }
        (silence > self.mean_gap()? * GAPS_IN_A_STALL).then_some(silence)
    }

    /// Whether the program can be stopped, because it has nothing more to contribute. Fails if the
    /// program has stalled.
    pub fn is_over(&self, now: Duration) -> Result<bool, LaunchError> {
        if let WindowMode::Unmeasured { length } = self.mode {
            return Ok(self.first_status.is_some_and(|first| now >= first + length));
        }
        if let Some(silence) = self.first_ended_stall.or(self.stalled_for(now)) {
            let silence = text::duration(silence);
            let gap = text::duration(self.mean_gap().unwrap_or_default());
            return Err(LaunchError::failed(format!(
                "stalled: no usable reading for {silence}, where one came every {gap} or less"
            )));
        }
        if self.mode == WindowMode::WholeLaunch {
            return Ok(false);
        }
        let Some(opens) = self.opens_at() else {
            return Ok(false);
        };
        let closed = self.closes_at().is_some_and(|closes| now >= closes);
        let Some(silence) = self.silence(now) else {
            let timeout = if self.closes_at().is_some() {
                MIN_STALL
            } else {
                CALIBRATION_ZEROS_TIMEOUT
            };
            return Ok(closed || (self.idle_lines_inside >= 10 && now >= opens + timeout));
        };
        // A silence at the close may be the start of a stall, so wait until it either ends or is
        // long enough to be one.
        match self.mean_gap() {
            Some(gap) => Ok(closed && silence <= gap * GAPS_IN_A_STALL),
            None if closed && silence > MIN_STALL => Err(LaunchError::failed(format!(
                "stalled: it reported once and then not for {}; if it reports that rarely, raise --seconds",
                text::duration(silence)
            ))),
            None => Ok(false),
        }
    }
}
