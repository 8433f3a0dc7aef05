//! Estimates the warm-up and the measurement window that a program needs. The estimate comes from
//! the readings of an unmeasured launch, so that users need not choose these times by hand.

use super::series::TimeSeries;
use super::window::BURST_GAP;
use super::window_length::{misses_stalls, scatter_of_stretches};
use bench_core::stats::{median, segment_medians, trend};
use std::time::Duration;

/// How long a calibration launch reports before its readings are first examined.
pub const MIN_CALIBRATION_TIME: Duration = Duration::from_secs(2);
const MIN_REPORTS: usize = 6;
const USUAL_WARMUP: Duration = Duration::from_millis(200);
/// The usual measurement window. On a GPU, longer windows gave no steadier results; see
/// `docs/figures.md`.
const USUAL_WINDOW: Duration = Duration::from_millis(700);
/// The warm-up and window of a program in which any stretch of that length reads as the others do.
const SHORT_WARMUP: Duration = Duration::from_millis(100);
const SHORT_WINDOW: Duration = Duration::from_millis(300);
/// Short windows must scatter by no more than this, and than this share of the precision. Beyond that,
/// the further rounds that they need take longer than they save.
const MAX_SCATTER_PCT: f64 = 0.4;
const MAX_SCATTER_PER_PRECISION: f64 = 0.8;
/// A window that is lengthened to take in a stall is at most this long.
const MAX_WINDOW_FOR_STALLS: Duration = Duration::from_secs(5);
/// A program that has been silent for this many of its usual gaps, and this long, is in a stall.
const GAPS_IN_A_STALL: u32 = 10;
const MIN_STALL: Duration = Duration::from_millis(100);
/// The largest relative drift at which readings count as settled. It is half the default precision.
const MAX_SETTLED_TREND: f64 = 0.0025;

/// The warm-up time and measurement window that a program needs, as estimated from how its readings
/// changed during one launch.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct WarmupEstimate {
    pub warmup: Duration,
    pub window: Duration,
    /// Whether the readings had stopped changing. If not, the warm-up may be too short.
    pub settled: bool,
    pub short: Option<ShortWindow>,
}

/// A shorter warm-up and window, for a program that reports often and at an even pace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ShortWindow {
    warmup: Duration,
    length: Duration,
    /// How much windows of this length scattered within the launch.
    scatter_pct: f64,
}

impl WarmupEstimate {
    /// Estimates from each row's readings until `now`, the primary metric's first. Returns `None`
    /// until the program has reported twice.
    pub fn from_series(series: &[TimeSeries], now: Duration) -> Option<WarmupEstimate> {
        let primary = series.first()?;
        let (reports, primary_gap) = report_count_and_mean_gap(primary)?;
        let longest_gap = series
            .iter()
            .filter_map(report_count_and_mean_gap)
            .map(|(_, gap)| gap)
            .max()?;
        let values: Vec<f64> = primary.iter().map(|reading| reading.1).collect();
        // The readings are cut into segments, and the median of a segment is its level.
        let levels = segment_medians(&values, 24);
        let late_levels = &levels[levels.len() / 3..];
        let noise = median(
            late_levels
                .windows(2)
                .map(|pair| (pair[1] / pair[0] - 1.0).abs()),
        );
        let (earlier, later) = late_levels.split_at(late_levels.len() / 2);
        let final_level = median(later.iter().copied());
        let has_step_change =
            (final_level / median(earlier.iter().copied()) - 1.0).abs() > (4.0 * noise).max(0.02);
        let late_start = (values.len() / 3).min(values.len().saturating_sub(MIN_REPORTS - 1));
        let is_drifting = trend(&values[late_start..]).abs() > MAX_SETTLED_TREND;
        let silence = now.saturating_sub(primary.last()?.0);
        let is_stalled = silence > (GAPS_IN_A_STALL * primary_gap).max(MIN_STALL);
        let settled = reports >= MIN_REPORTS && !has_step_change && !is_drifting && !is_stalled;

        let is_near_final_level =
            |level: &f64| (level / final_level - 1.0).abs() <= (3.0 * noise).max(MAX_SETTLED_TREND);
        let first_settled = levels
            .iter()
            .position(is_near_final_level)
            .unwrap_or(levels.len())
            .min(levels.len() / 2);
        let time_to_settle = primary[first_settled * values.len() / levels.len()]
            .0
            .saturating_sub(primary[0].0);
        // The first report covers the program's start, so it is always dropped.
        let needed = time_to_settle.mul_f64(1.25).max(primary_gap / 2);
        let short_warmup = needed.max(SHORT_WARMUP);
        let scatters = (series.iter())
            .map(|row| scatter_of_stretches(row, primary[0].0 + short_warmup, SHORT_WINDOW));
        let short = scatters
            .collect::<Option<Vec<f64>>>()
            .map(|it| ShortWindow {
                warmup: short_warmup,
                length: SHORT_WINDOW.max(longest_gap.mul_f64(3.1)),
                scatter_pct: 100.0 * it.into_iter().fold(0.0, f64::max),
            });
        let warmup = needed.max(USUAL_WARMUP);
        let mut window = (20 * longest_gap)
            .clamp(USUAL_WINDOW, Duration::from_secs(1))
            .max(longest_gap.mul_f64(3.1));
        let start = primary[0].0 + warmup;
        if series.iter().any(|row| misses_stalls(row, start, window)) {
            window = window.max(now.saturating_sub(start).min(MAX_WINDOW_FOR_STALLS));
        }
        Some(WarmupEstimate {
            warmup,
            window,
            settled,
            short,
        })
    }

    /// Returns the warm-up and window with which a run reaches this precision soonest.
    pub fn for_precision(&self, precision_pct: f64) -> (Duration, Duration) {
        let limit_pct = MAX_SCATTER_PCT.min(MAX_SCATTER_PER_PRECISION * precision_pct);
        match self.short.filter(|it| it.scatter_pct <= limit_pct) {
            Some(short) => (short.warmup, short.length),
            None => (self.warmup, self.window),
        }
    }
}

/// Returns the number of reports and the mean time between them. Readings that arrive in one burst
/// count as one report.
fn report_count_and_mean_gap(series: &TimeSeries) -> Option<(usize, Duration)> {
    let mut times: Vec<Duration> = series.iter().map(|reading| reading.0).collect();
    times.dedup_by(|later, kept| *later < *kept + BURST_GAP);
    Some((
        times.len(),
        times
            .last()?
            .saturating_sub(times[0])
            .checked_div(times.len() as u32 - 1)?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Estimates after 2 s of a program that reports every `gap` milliseconds. `reading` gives the value at
    /// each time, if there is one.
    fn estimate(gap: usize, reading: impl Fn(u64) -> Option<f64>) -> WarmupEstimate {
        let times = (0..2000).step_by(gap);
        let series = times.filter_map(|at| Some((Duration::from_millis(at), reading(at)?)));
        WarmupEstimate::from_series(&[series.collect()], Duration::from_secs(2)).unwrap()
    }

    fn window(gap: usize, reading: impl Fn(u64) -> Option<f64>) -> u128 {
        estimate(gap, reading).for_precision(0.5).1.as_millis()
    }

    /// A program that is silent for `length` milliseconds of each `period`, and then reads low once.
    fn stalling(period: u64, length: u64) -> impl Fn(u64) -> Option<f64> {
        move |at| match at % period {
            0 if at > 0 => Some(5.0),
            phase => (phase < period - length).then_some(100.0),
        }
    }

    #[test]
    fn the_window_is_short_only_if_every_short_stretch_reads_the_same() {
        let in_a_dip = |at| (1000..1060).contains(&at);
        let after_its_start = |at| Some(if at < 50 { 80.0 } else { 100.0 });
        assert_eq!(window(7, after_its_start), 300);
        assert_eq!(window(100, after_its_start), 1000, "few reports");
        let dips = |at| Some(if in_a_dip(at) { 80.0 } else { 100.0 });
        let pauses = |at| (!in_a_dip(at)).then_some(100.0);
        let wanders = |at| Some(100.0 + (at as f64 / 150.0).sin());
        let windows = [window(10, dips), window(10, pauses), window(10, wanders)];
        assert_eq!(windows, [700; 3]);
        assert_eq!(window(2, stalling(450, 6)), 700);
    }

    #[test]
    fn a_tighter_precision_needs_steadier_stretches() {
        let estimate = estimate(10, |at| Some(100.0 + 0.3 * (at as f64 / 150.0).sin()));
        let windows = [0.5, 0.1].map(|it| estimate.for_precision(it).1.as_millis());
        assert_eq!(windows, [300, 700]);
    }

    #[test]
    fn the_window_takes_in_a_stall_that_the_first_launch_has_shown() {
        assert_eq!(window(10, stalling(1500, 500)), 1800);
        assert_eq!(window(10, stalling(400, 100)), 700, "it has two already");
        assert!(estimate(10, stalling(3000, 500)).settled);
        assert!(!estimate(10, stalling(2250, 750)).settled, "it is in one");
    }
}
