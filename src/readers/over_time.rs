//! The mean of a launch's readings over time, which counts the stalls that their median hides.

use std::time::Duration;

const FEWEST_READINGS: usize = 5;
/// Lines that are closer may have come in one read.
const APART: Duration = Duration::from_millis(1);

/// A reading, and how long after the one before it came.
pub type Spaced = (Duration, f64);

/// Of `readings` in order, from the first that is as good as their `median`: those before it are
/// the program's own warm-up.
pub fn mean(readings: &[Spaced], median: f64, are_durations: bool) -> Option<f64> {
    let is_warming = |(_, value): &&Spaced| {
        if are_durations {
            *value > median
        } else {
            *value < median
        }
    };
    let settled = &readings[readings.iter().take_while(is_warming).count()..];
    if settled.len() < FEWEST_READINGS {
        return None;
    }
    let sum = |term: fn(&Spaced) -> f64| settled.iter().map(term).sum::<f64>();
    let count = settled.len() as f64;
    if are_durations {
        return Some(sum(|(_, value)| *value) / count);
    }
    if settled.iter().filter(|(gap, _)| *gap >= APART).count() >= FEWEST_READINGS {
        // Each rate stands for the time since the one before.
        return Some(
            sum(|(gap, value)| gap.as_secs_f64() * value) / sum(|(gap, _)| gap.as_secs_f64()),
        );
    }
    // Buffered lines tell no times. A program that does not flush mostly prints once a piece of work.
    Some(count / sum(|(_, value)| value.recip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mean_of(pattern: &[(u64, f64)], median: f64, are_durations: bool) -> f64 {
        let readings = pattern.repeat(4).into_iter();
        let readings: Vec<Spaced> = readings
            .map(|(gap, value)| (Duration::from_millis(gap), value))
            .collect();
        (mean(&readings, median, are_durations).unwrap() * 10.0).round() / 10.0
    }

    #[test]
    fn a_stall_counts_for_as_long_as_it_lasts() {
        let by_the_clock = [(50, 100.0), (50, 100.0), (50, 100.0), (50, 20.0)];
        assert_eq!(mean_of(&by_the_clock, 100.0, false), 80.0);
        let by_the_work = [(10, 100.0), (10, 100.0), (10, 100.0), (50, 20.0)];
        assert_eq!(mean_of(&by_the_work, 100.0, false), 50.0);
        assert_eq!(
            mean_of(&by_the_work.map(|(_, value)| (0, value)), 100.0, false),
            50.0
        );
        assert_eq!(mean_of(&[(0, 1.0), (0, 1.0), (0, 4.0)], 1.0, true), 2.0);
    }

    #[test]
    fn a_slow_start_is_no_stall() {
        let mut times = vec![(Duration::ZERO, 1.0); 9];
        times[0].1 = 500.0;
        assert_eq!(mean(&times, 1.0, true), Some(1.0));
    }
}
