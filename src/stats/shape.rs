//! Descriptions of a series of values.

use super::quantile::two_sided_t;
use statrs::statistics::{Data, Median, Statistics};

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    Data::new(values.into_iter().collect::<Vec<_>>()).median()
}

/// Above a count of 0, each one is 100%.
pub fn spread_pct(values: &[f64]) -> f64 {
    match [Statistics::min(values), Statistics::max(values)] {
        [0.0, most] => most * 100.0,
        [least, most] => (most / least - 1.0) * 100.0,
    }
}

/// The indices of values far from all the rest.
pub fn odd_ones(values: &[f64]) -> Vec<usize> {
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

/// The medians of up to `most` equal parts, in order.
pub fn levels(values: &[f64], most: usize) -> Vec<f64> {
    let count = values.len().min(most);
    let part =
        |index: usize| &values[index * values.len() / count..(index + 1) * values.len() / count];
    (0..count)
        .map(|index| median(part(index).iter().copied()))
        .collect()
}

/// The relative change from the first readings to the last, or 0 unless they move steadily one way,
/// or step to another level too late for their median to be of it.
pub fn trend(values: &[f64]) -> f64 {
    if values.len() < 5 {
        return 0.0;
    }
    let levels = levels(values, 6);
    let count = levels.len();
    let change = levels[count - 1] - levels[0];
    // Pairs of levels that move with the change, less those that move against it.
    let mut agreement = 0.0;
    for later in 0..count {
        for earlier in 0..later {
            let moved = (levels[later] - levels[earlier]) * change;
            if moved != 0.0 {
                agreement += moved.signum();
            }
        }
    }
    let steady = agreement >= 0.73 * (count * (count - 1) / 2) as f64;
    if steady || steps_late(&levels) {
        change / median(values.iter().copied())
    } else {
        0.0
    }
}

fn steps_late(levels: &[f64]) -> bool {
    (levels.len().div_ceil(2)..levels.len()).any(|split| {
        let (early, late) = levels.split_at(split);
        let range = |part: &[f64]| Statistics::max(part) - Statistics::min(part);
        range(levels) > 5.0 * range(early).max(range(late))
    })
}

/// The change in log value over the whole run that all sides share, when it is more than chance.
/// Each side is a list of (position, log value).
pub fn drift(sides: &[Vec<(f64, f64)>]) -> Option<f64> {
    let (mut xx, mut xy, mut yy, mut freedom) = (0.0, 0.0, 0.0, 0);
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
        freedom += side.len() - 1;
    }
    let freedom = freedom.checked_sub(1).filter(|freedom| *freedom > 0)?;
    let slope = xy / xx;
    let std_error = ((yy - slope * xy).max(0.0) / freedom as f64 / xx).sqrt();
    let positions = || sides.iter().flatten().map(|point| point.0);
    let span = Statistics::max(positions()) - Statistics::min(positions());
    (slope.abs() > two_sided_t(0.02, freedom) * std_error).then_some(slope * span)
}
