//! Estimates the warm-up and the measurement window that a program needs. The estimate comes from
//! the readings of an unmeasured launch, so that users need not choose these times by hand.

use super::series::TimeSeries;
use super::window::BURST_GAP;
use bench_core::stats::{median, segment_medians, trend};
use std::time::Duration;

/// How long a calibration launch reports before its readings are first examined.
pub const MIN_CALIBRATION_TIME: Duration = Duration::from_secs(2);
const MIN_REPORTS: usize = 6;
const MIN_WARMUP: Duration = Duration::from_millis(200);
/// The shortest measurement window. On a GPU, longer windows gave no steadier results; see
/// `docs/figures.md`.
const MIN_WINDOW: Duration = Duration::from_millis(700);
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
        Some(WarmupEstimate {
            // The first report covers the program's start, so it is always dropped.
            warmup: time_to_settle
                .mul_f64(1.25)
                .max(primary_gap / 2)
                .max(MIN_WARMUP),
            window: longest_gap
                .mul_f64(3.1)
                .max((20 * longest_gap).clamp(MIN_WINDOW, Duration::from_secs(1))),
            settled,
        })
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
