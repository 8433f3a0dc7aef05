//! Computes the mean of a launch's readings over time. A sample is normally the median of the
//! readings, which hides occasional stalls; comparing it with this mean reveals them.

use std::time::Duration;

const MIN_READINGS: usize = 5;
/// Lines that arrive closer together than this may have come in a single read.
const MIN_GAP: Duration = Duration::from_millis(1);

/// A reading as a pair: the time since the previous reading, and its value.
pub type ReadingWithGap = (Duration, f64);

/// Returns how long the `readings` took in all.
pub fn seconds<'a>(readings: impl IntoIterator<Item = &'a ReadingWithGap>) -> f64 {
    readings.into_iter().map(|it| it.0.as_secs_f64()).sum()
}

/// Returns the mean of the `readings`, each weighted by the time since the previous one.
pub fn weighted_by_gaps(readings: &[ReadingWithGap]) -> f64 {
    let weighted = readings.iter().map(|(gap, it)| gap.as_secs_f64() * it);
    weighted.sum::<f64>() / seconds(readings)
}

/// Returns the mean over time of `readings`, which are in time order, or `None` if there are too
/// few. Leading readings that are worse than the `median` are skipped as the program's warm-up.
pub fn mean(readings: &[ReadingWithGap], median: f64, are_durations: bool) -> Option<f64> {
    let is_warming = |(_, value): &&ReadingWithGap| {
        if are_durations {
            *value > median
        } else {
            *value < median
        }
    };
    let settled = &readings[readings.iter().take_while(is_warming).count()..];
    if settled.len() < MIN_READINGS {
        return None;
    }
    let sum = |term: fn(&ReadingWithGap) -> f64| settled.iter().map(term).sum::<f64>();
    let count = settled.len() as f64;
    if are_durations {
        return Some(sum(|(_, value)| *value) / count);
    }
    if settled.iter().filter(|(gap, _)| *gap >= MIN_GAP).count() >= MIN_READINGS {
        return Some(weighted_by_gaps(settled));
    }
    // The output was buffered, so arrival times mean nothing. Such a program mostly prints once per
    // fixed amount of work, which makes the harmonic mean the right one.
    Some(count / sum(|(_, value)| value.recip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_of(pattern: &[(u64, f64)], median: f64, are_durations: bool) -> f64 {
        let readings = pattern.repeat(4).into_iter();
        let readings: Vec<ReadingWithGap> = readings
            .map(|(gap, value)| (Duration::from_millis(gap), value))
            .collect();
        (mean(&readings, median, are_durations).unwrap() * 10.0).round() / 10.0
    }

    #[test]
    fn a_stall_counts_for_as_long_as_it_lasts() {
        let at_fixed_intervals = [(50, 100.0), (50, 100.0), (50, 100.0), (50, 20.0)];
        assert_eq!(mean_of(&at_fixed_intervals, 100.0, false), 80.0);
        let per_unit_of_work = [(10, 100.0), (10, 100.0), (10, 100.0), (50, 20.0)];
        assert_eq!(mean_of(&per_unit_of_work, 100.0, false), 50.0);
        assert_eq!(
            mean_of(&per_unit_of_work.map(|(_, value)| (0, value)), 100.0, false),
            50.0
        );
        assert_eq!(mean_of(&[(0, 1.0), (0, 1.0), (0, 4.0)], 1.0, true), 2.0);
    }

    #[test]
    fn a_slow_start_is_not_a_stall() {
        let mut times = vec![(Duration::ZERO, 1.0); 9];
        times[0].1 = 500.0;
        assert_eq!(mean(&times, 1.0, true), Some(1.0));
    }
}
