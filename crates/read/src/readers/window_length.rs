//! Judges from a calibration launch how long a measured window must be to stand for the whole launch.

use super::series::TimeSeries;
use super::time_weighted::{ReadingWithGap, seconds, weighted_by_gaps};
use bench_core::stats::{RunningMoments, median};
use std::time::Duration;

const MIN_STRETCHES: usize = 4;
const MIN_READINGS_PER_STRETCH: usize = 10;
/// The largest relative standard deviation of the stretches' readings per second, in which a pause shows.
const MAX_SCATTER_OF_PACE: f64 = 0.01;
/// A reading that is this many times the median, or as many times less, comes from a stall.
const STALL_FACTOR: f64 = 1.5;
/// Stalls that take this share of a launch must be measured.
const MIN_SHARE_OF_STALLS: f64 = 0.05;

/// Returns the readings from `start` to `end`, each with the time since the one before it.
fn readings_between(series: &TimeSeries, start: Duration, end: Duration) -> Vec<ReadingWithGap> {
    let [first, last] = [start, end].map(|time| series.partition_point(|it| it.0 < time));
    let pairs = series[first.saturating_sub(1)..last].windows(2);
    (pairs.map(|it| (it[1].0.saturating_sub(it[0].0), it[1].1))).collect()
}

/// Returns the relative standard deviation of the means of the stretches of this `length` after `start`.
/// It is `None` if they are too few, have too few readings, or differ in their pace.
pub fn scatter_of_stretches(series: &TimeSeries, start: Duration, length: Duration) -> Option<f64> {
    let last = series.last().map_or(Duration::ZERO, |it| it.0);
    let (mut means, mut paces) = (RunningMoments::default(), RunningMoments::default());
    let ends = (1..).map(|count| start + length * count);
    for end in ends.take_while(|end| *end <= last) {
        let readings = readings_between(series, end - length, end);
        if readings.len() < MIN_READINGS_PER_STRETCH {
            return None;
        }
        means.push(weighted_by_gaps(&readings));
        paces.push(readings.len() as f64 / seconds(&readings));
    }
    let scatter = |it: RunningMoments| it.variance().sqrt() / it.mean;
    (means.count >= MIN_STRETCHES && scatter(paces) <= MAX_SCATTER_OF_PACE).then(|| scatter(means))
}

/// Whether the launch stalled after `start`, and a window of this `length` would miss most of that.
pub fn misses_stalls(series: &TimeSeries, start: Duration, length: Duration) -> bool {
    let usual = median(series.iter().map(|it| it.1));
    let is_a_stall = |it: &&ReadingWithGap| (it.1 / usual).ln().abs() > STALL_FACTOR.ln();
    let [in_launch, in_window] = [Duration::MAX, start + length].map(|end| {
        let readings = readings_between(series, start, end);
        seconds(readings.iter().filter(is_a_stall)) / seconds(&readings).max(f64::MIN_POSITIVE)
    });
    in_launch >= MIN_SHARE_OF_STALLS && in_window < in_launch / 2.0
}
