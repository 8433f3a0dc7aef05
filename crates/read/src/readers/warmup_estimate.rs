//! Estimates the warm-up and the measurement window that a program needs. The estimate comes from
//! the readings of an unmeasured launch, so that users need not choose these times by hand.

use super::series::TimeSeries;
use super::window::BURST_GAP;
use bench_core::stats::{RunningMoments, median, segment_medians, trend};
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
const MIN_STRETCHES: usize = 4;
const MIN_READINGS_PER_STRETCH: f64 = 10.0;
/// The largest relative standard deviation of such stretches' means. Beyond it, the further rounds that
/// short windows need take longer than those save.
const MAX_SCATTER_OF_MEANS: f64 = 0.004;
/// The largest ratio between their numbers of readings, in which a pause shows. It allows for output
/// that is read every 40 ms.
const MAX_RATIO_OF_COUNTS: f64 = 1.2;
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
}

impl WarmupEstimate {
    /// Estimates from each row's readings over time, the primary metric's first. Returns `None`
    /// until the program has reported twice.
    pub fn from_series(series: &[TimeSeries]) -> Option<WarmupEstimate> {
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
        let settled = reports >= MIN_REPORTS && !has_step_change && !is_drifting;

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
        let is_even = |row| are_short_stretches_alike(row, primary[0].0 + needed.max(SHORT_WARMUP));
        let (warmup, window) = match series.iter().all(is_even) {
            true => (SHORT_WARMUP, SHORT_WINDOW),
            false => (
                USUAL_WARMUP,
                (20 * longest_gap).clamp(USUAL_WINDOW, Duration::from_secs(1)),
            ),
        };
        Some(WarmupEstimate {
            warmup: warmup.max(needed),
            window: window.max(longest_gap.mul_f64(3.1)),
            settled,
        })
    }
}

/// Whether each `SHORT_WINDOW` after `start` has about the same readings, and about as many.
fn are_short_stretches_alike(series: &TimeSeries, start: Duration) -> bool {
    let index_of =
        |at: Duration| Some(at.checked_sub(start)?.div_duration_f64(SHORT_WINDOW) as usize);
    // The last stretch is incomplete, and so is left out.
    let complete = series.last().and_then(|it| index_of(it.0)).unwrap_or(0);
    let mut stretches = vec![(0.0, 0.0); complete];
    for &(at, value) in series {
        if let Some((sum, count)) = index_of(at).and_then(|it| stretches.get_mut(it)) {
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
    }
    let counts = stretches.iter().map(|(_, count)| *count);
    let fewest = counts.clone().fold(f64::INFINITY, f64::min);
    let means = RunningMoments::from_iter(stretches.iter().map(|(sum, count)| sum / count));
    complete >= MIN_STRETCHES
        && fewest >= MIN_READINGS_PER_STRETCH
        && counts.fold(0.0, f64::max) <= MAX_RATIO_OF_COUNTS * fewest
        && means.variance().sqrt() <= MAX_SCATTER_OF_MEANS * means.mean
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

    /// Returns the window in milliseconds for a program that reports every `gap` milliseconds for 2 s.
    /// `reading` gives the value at each time, if there is one.
    fn window(gap: usize, reading: impl Fn(u64) -> Option<f64>) -> u128 {
        let times = (0..2000).step_by(gap);
        let series = times.filter_map(|at| Some((Duration::from_millis(at), reading(at)?)));
        let estimate = WarmupEstimate::from_series(&[series.collect()]);
        estimate.unwrap().window.as_millis()
    }

    #[test]
    fn the_window_is_short_only_if_every_short_stretch_reads_the_same() {
        let in_a_dip = |at| (1000..1060).contains(&at);
        let after_its_start = |at| Some(if at < 50 { 80.0 } else { 100.0 });
        assert_eq!(window(10, after_its_start), 300);
        assert_eq!(window(100, after_its_start), 1000, "few reports");
        let stalls = |at| Some(if in_a_dip(at) { 80.0 } else { 100.0 });
        let pauses = |at| (!in_a_dip(at)).then_some(100.0);
        let wanders = |at| Some(100.0 + (at as f64 / 150.0).sin());
        let windows = [window(10, stalls), window(10, pauses), window(10, wanders)];
        assert_eq!(windows, [700; 3]);
    }

    #[test]
    fn output_that_is_read_in_batches_is_not_taken_for_pauses() {
        let read_at = |printed_at: u64| Duration::from_millis(printed_at.next_multiple_of(41));
        let series = (0..2000).step_by(6).map(|at| (read_at(at), 100.0));
        let estimate = WarmupEstimate::from_series(&[series.collect()]);
        assert_eq!(estimate.unwrap().window, SHORT_WINDOW);
    }
}
