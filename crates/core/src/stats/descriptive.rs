//! Descriptive statistics of a series of values: its median, spread, outliers, trend and drift.
//! They summarise a launch's readings or a side's launches, and detect measurements that are not
//! steady.

use super::quantile::two_sided_t;
use statrs::statistics::{Data, Median, Statistics};

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Data::new(values.into_iter().collect::<Vec<_>>()).median()
}

/// Returns how far the largest value exceeds the smallest, in percent. If the smallest is 0, a
/// percentage is undefined, so each unit counts as 100%.
pub fn spread_pct(values: &[f64]) -> f64 {
    match [Statistics::min(values), Statistics::max(values)] {
        [0.0, most] => most * 100.0,
        [least, most] => (most / least - 1.0) * 100.0,
    }
}

/// Returns the indices of the outliers. On the log scale, these are further from the median than
/// both 3% and five standard deviations, as estimated from the median absolute deviation.
pub fn outliers(values: &[f64]) -> Vec<usize> {
    if values.len() < 4 {
        return Vec::new();
    }
    let middle = median(values.iter().copied());
    let distance = |value: &f64| (value / middle).ln().abs();
    let robust_deviation = 1.4826 * median(values.iter().map(distance));
    let limit = (5.0 * robust_deviation).max(0.03);
    (0..values.len())
        .filter(|&index| distance(&values[index]) > limit)
        .collect()
}

/// Splits the values into at most `max_segments` consecutive segments of equal length, and returns
/// the median of each.
pub fn segment_medians(values: &[f64], max_segments: usize) -> Vec<f64> {
    let count = values.len().min(max_segments);
    let part =
        |index: usize| &values[index * values.len() / count..(index + 1) * values.len() / count];
    (0..count)
        .map(|index| median(part(index).iter().copied()))
        .collect()
}

/// Returns the relative change from the first readings to the last, if they have a trend, and
/// otherwise 0. They have one if they move steadily in one direction, or if they step to a new
/// level too late for their median to reflect it.
pub fn trend(values: &[f64]) -> f64 {
    if values.len() < 5 {
        return 0.0;
    }
    let medians = segment_medians(values, 6);
    let count = medians.len();
    let change = medians[count - 1] - medians[0];
    // This is Kendall's statistic: the pairs of segments that move in the direction of the overall
    // change, minus those that move against it.
    let mut concordance = 0.0;
    for later in 0..count {
        for earlier in 0..later {
            let moved = (medians[later] - medians[earlier]) * change;
            if moved != 0.0 {
                concordance += moved.signum();
            }
        }
    }
    let is_steady = concordance >= 0.73 * (count * (count - 1) / 2) as f64;
    if is_steady || has_late_step(&medians) {
        change / median(values.iter().copied())
    } else {
        0.0
    }
}

/// Whether the values jump to a new level at or after their midpoint, by much more than they vary
/// before or after the jump.
fn has_late_step(values: &[f64]) -> bool {
    (values.len().div_ceil(2)..values.len()).any(|split| {
        let (early, late) = values.split_at(split);
        let range = |part: &[f64]| Statistics::max(part) - Statistics::min(part);
        range(values) > 5.0 * range(early).max(range(late))
    })
}

/// Returns the linear drift in log value over the whole run, if it is statistically significant. It
/// fits one slope for all sides, with an intercept for each. Each side is a list of (launch
/// position, log value).
pub fn drift(sides: &[Vec<(f64, f64)>]) -> Option<f64> {
    let (mut xx, mut xy, mut yy, mut degrees_of_freedom) = (0.0, 0.0, 0.0, 0);
    for side in sides.iter().filter(|side| !side.is_empty()) {
        let (mean_x, mean_y) = (
            side.iter().map(|point| point.0).mean(),
            side.iter().map(|point| point.1).mean(),
        );
        for (x, y) in side {
            xx += (x - mean_x).powi(2);
            xy += (x - mean_x) * (y - mean_y);
            yy += (y - mean_y).powi(2);
        }
        degrees_of_freedom += side.len() - 1;
    }
    let degrees_of_freedom = degrees_of_freedom
        .checked_sub(1)
        .filter(|degrees_of_freedom| *degrees_of_freedom > 0)?;
    let slope = xy / xx;
    let std_error = ((yy - slope * xy).max(0.0) / degrees_of_freedom as f64 / xx).sqrt();
    let positions = || sides.iter().flatten().map(|point| point.0);
    let span = Statistics::max(positions()) - Statistics::min(positions());
    (slope.abs() > two_sided_t(0.02, degrees_of_freedom) * std_error).then_some(slope * span)
}
