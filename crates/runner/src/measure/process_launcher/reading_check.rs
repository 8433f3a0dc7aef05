//! Checks that launches which start in a quicker way, by being forked or staged, give the readings of
//! a plain one. They do not if the program times its own start-up.

use bench_core::stats::{self, RunningMoments};
use bench_read::output::LaunchResult;
use std::collections::HashMap;

/// Readings this near, on the log scale, agree however steady the launches are.
const MIN_TOLERANCE: f64 = 0.03;
/// A plain reading may lie this many standard deviations from the forked ones.
const DEVIATIONS: f64 = 3.0;
/// One row in this many may disagree by chance, but not by more than `MAX_STRAY`.
const ROWS_PER_STRAY: usize = 5;
const MAX_STRAY: f64 = 0.25;
/// This many forked launches show their scatter well enough to ask for a plain one.
const ENOUGH_FORKED: usize = 5;
/// The first plain launch was watched, and may have been compiling. A second one lies beyond the scatter
/// of five forked ones one time in 25, and giving up forking costs far more than a third.
const MAX_PLAIN: usize = 3;

/// The logarithms of one launch's values, by the metric's name.
#[derive(Default)]
pub struct LogReadings(HashMap<String, f64>);

impl LogReadings {
    pub fn of(result: &LaunchResult) -> LogReadings {
        let samples = result.values.samples.iter();
        let logs = samples.map(|it| (it.name.clone(), stats::log_allowing_zero(it.sample.value)));
        LogReadings(logs.collect())
    }

    /// Whether these readings are within `tolerance` of the `other`'s, in the rows that both have.
    pub fn are_near(&self, other: &LogReadings, tolerance: f64) -> bool {
        self.agree(|name| Some((*other.0.get(name)?, tolerance)))
    }

    /// `expected` gives a row's expected value and tolerance, if it knows them.
    fn agree(&self, expected: impl Fn(&str) -> Option<(f64, f64)>) -> bool {
        let gap = |(name, value): (&String, &f64)| {
            expected(name).map(|(centre, tolerance)| ((value - centre).abs(), tolerance))
        };
        let gaps = Vec::from_iter(self.0.iter().filter_map(gap));
        let strays = Vec::from_iter(gaps.iter().filter(|(gap, tolerance)| gap > tolerance));
        !gaps.is_empty()
            && strays.len() <= gaps.len() / ROWS_PER_STRAY
            && (strays.iter()).all(|(gap, tolerance)| *gap <= MAX_STRAY.max(2.0 * tolerance))
    }
}

/// What one side's readings so far say about forking.
#[derive(Debug, PartialEq, Eq)]
pub enum ReadingsVerdict {
    Agree,
    NeedMoreRounds,
    NeedAPlainLaunch,
    Differ,
}

/// The readings of one side, in plain and in forked launches.
#[derive(Default)]
pub struct ReadingCheck {
    pub plain: Vec<LogReadings>,
    /// The first forked launch, which was watched as the first plain one was.
    pub watched: LogReadings,
    pub measured: Vec<LogReadings>,
}

impl ReadingCheck {
    /// Returns where the measured launches put a row, and how far from there a launch may lie.
    fn range_of(&self, name: &str, tolerance: f64) -> Option<(f64, f64)> {
        let values = self.measured.iter().filter_map(|it| it.0.get(name));
        let moments = RunningMoments::from_iter(values.copied());
        (moments.count > 0).then(|| {
            let deviation = (moments.variance() * (1.0 + 1.0 / moments.count as f64)).sqrt();
            (moments.mean, tolerance.max(DEVIATIONS * deviation))
        })
    }

    /// Whether a plain launch reads as the forked ones do. Readings within `tolerance` always agree.
    pub fn agrees(&self, tolerance: f64) -> bool {
        let tolerance = tolerance.max(MIN_TOLERANCE);
        // Watching and tracing may slow both of the first launches alike.
        let near_watched = |name: &str| {
            let reach = self.range_of(name, tolerance).map_or(tolerance, |it| it.1);
            Some((*self.watched.0.get(name)?, reach))
        };
        (self.plain.iter()).any(|plain| {
            plain.agree(near_watched) || plain.agree(|it| self.range_of(it, tolerance))
        })
    }

    /// Returns the row in which the latest plain launch is furthest from the measured ones.
    pub fn furthest_row(&self) -> Option<&str> {
        let gaps = self.plain.last()?.0.iter().filter_map(|(name, value)| {
            Some((name.as_str(), (value - self.range_of(name, 0.0)?.0).abs()))
        });
        Some(gaps.max_by(|a, b| a.1.total_cmp(&b.1))?.0)
    }

    /// `is_final` means that no more rounds will come.
    pub fn verdict(&self, is_final: bool, tolerance: f64) -> ReadingsVerdict {
        if self.agrees(tolerance) {
            ReadingsVerdict::Agree
        } else if !is_final && self.measured.len() < ENOUGH_FORKED {
            ReadingsVerdict::NeedMoreRounds
        } else if self.plain.len() < MAX_PLAIN {
            ReadingsVerdict::NeedAPlainLaunch
        } else {
            ReadingsVerdict::Differ
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ReadingsVerdict::*;
    use super::*;

    fn launch(rows: &[f64]) -> LogReadings {
        let named = rows.iter().enumerate();
        LogReadings(named.map(|(row, it)| (row.to_string(), it.ln())).collect())
    }

    fn verdict(plain: &[f64], measured: &[f64], is_final: bool) -> ReadingsVerdict {
        let launches = |values: &[f64]| values.iter().map(|it| launch(&[*it])).collect();
        let check = ReadingCheck {
            plain: launches(plain),
            measured: launches(measured),
            ..ReadingCheck::default()
        };
        check.verdict(is_final, 0.0)
    }

    #[test]
    fn a_plain_reading_must_lie_within_the_scatter_of_the_forked_ones() {
        let (steady, noisy) = ([100.0; 5], [90.0, 110.0, 100.0, 95.0, 105.0]);
        assert_eq!(verdict(&[102.0], &steady[..1], false), Agree);
        assert_eq!(verdict(&[112.0], &steady[..2], false), NeedMoreRounds);
        assert_eq!(verdict(&[112.0], &steady[..2], true), NeedAPlainLaunch);
        assert_eq!(verdict(&[], &steady, false), NeedAPlainLaunch);
        assert_eq!(verdict(&[112.0, 101.0], &steady, false), Agree);
        assert_eq!(verdict(&[112.0; 2], &steady, false), NeedAPlainLaunch);
        assert_eq!(verdict(&[112.0; 3], &steady, false), Differ);
        assert_eq!(verdict(&[112.0], &noisy, false), Agree);
        assert_eq!(verdict(&[200.0; 3], &noisy, false), Differ);
    }

    #[test]
    fn the_two_watched_launches_may_differ_by_the_scatter_of_the_measured_ones() {
        let agrees = |measured: [f64; 3]| {
            let check = ReadingCheck {
                plain: vec![launch(&[125.0])],
                watched: launch(&[120.0]),
                measured: measured.map(|it| launch(&[it])).into(),
            };
            check.agrees(0.0)
        };
        assert_eq!(
            [[98.0, 100.0, 102.0], [100.0; 3]].map(agrees),
            [true, false]
        );
    }

    #[test]
    fn one_row_of_a_suite_may_stray_but_not_far() {
        let is_near =
            |first| launch(&[first, 1.0, 1.0, 1.0, 1.0]).are_near(&launch(&[1.0; 5]), 0.03);
        assert_eq!([1.1, 2.0].map(is_near), [true, false]);
    }
}
