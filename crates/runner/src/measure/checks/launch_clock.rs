//! Holds a program's timer to the length of its launch. If the timed part is most of a launch and
//! shrinks, the launch must shrink too. Otherwise the work has only left the timer.

use bench_core::model::{Evidence, TimerSource};
use bench_core::stats;
use bench_read::output::LaunchResult;
use indexmap::IndexMap;

/// Only this many launches of a side, and this many rows of a launch, are looked at.
const MAX_LAUNCHES: usize = 200;
const MAX_ROWS: usize = 32;
/// The output of this many launches is searched for the time behind a rate.
const MAX_LAUNCHES_SEARCHED: usize = 8;
/// A figure is judged if it covers this share of the launch on the side where it is longer.
const MIN_SHARE_OF_LAUNCH: f64 = 0.5;
/// A saving is judged from this share of the figure, and from this many seconds. Starting a process
/// varies by less.
const MIN_SAVING_SHARE: f64 = 0.15;
const MIN_SAVING_S: f64 = 0.15;

/// How long one side's launches took, and how much of that each of its rows says that it timed.
#[derive(Default)]
pub struct LaunchTimes {
    pub(super) launch_s: Vec<f64>,
    timed_s: IndexMap<String, Vec<f64>>,
    /// The other times that the launches printed. One of them may be what a rate was computed from.
    printed_s: IndexMap<String, Vec<f64>>,
}

impl LaunchTimes {
    pub fn add(&mut self, result: &LaunchResult) {
        if self.launch_s.len() == MAX_LAUNCHES {
            return;
        }
        let launch_s = result.duration.as_secs_f64();
        self.launch_s.push(launch_s);
        let rows = result.values.samples.iter();
        let times = rows.filter(|it| it.unit == "s" && it.clock == TimerSource::Program);
        for row in times.filter(|it| it.reading_count > 0).take(MAX_ROWS) {
            // Readings that add up to more than the launch are running totals.
            let sum = row.sample.value * row.reading_count as f64;
            let timed_s = if sum <= launch_s {
                sum
            } else {
                row.sample.value
            };
            self.timed_s
                .entry(row.name.clone())
                .or_default()
                .push(timed_s);
        }
        if self.timed_s.is_empty() && self.launch_s.len() <= MAX_LAUNCHES_SEARCHED {
            for (label, seconds) in result.printed.durations().into_iter().take(MAX_ROWS) {
                self.printed_s.entry(label).or_default().push(seconds);
            }
        }
    }

    pub fn median_launch_s(&self) -> f64 {
        stats::median(self.launch_s.iter().copied())
    }

    /// Returns the squared standard error of the median launch.
    fn variance_of_median(&self) -> f64 {
        let median = self.median_launch_s();
        let deviation = stats::median(self.launch_s.iter().map(|it| (it - median).abs()));
        // This turns a median absolute deviation into the standard error of a normal median.
        (1.86 * deviation).powi(2) / self.launch_s.len() as f64
    }
}

/// Whether the `quick` side's launch clearly fails to be `saving_s` shorter than the `slow` one's,
/// and is not much longer either, as it would be if it did other work besides.
pub fn is_launch_unchanged(slow: &LaunchTimes, quick: &LaunchTimes, saving_s: f64) -> bool {
    let real_saving_s = slow.median_launch_s() - quick.median_launch_s();
    let standard_error = (slow.variance_of_median() + quick.variance_of_median()).sqrt();
    slow.launch_s.len().min(quick.launch_s.len()) > 1
        && saving_s >= MIN_SAVING_S
        && (-0.5 * saving_s..0.25 * saving_s).contains(&real_saving_s)
        && real_saving_s + 2.0 * standard_error < 0.6 * saving_s
}

/// `rates` has the name of each metric, and how many times as fast it says that the second side is.
pub fn work_outside_timer(
    sides: [&LaunchTimes; 2],
    rates: &[(&str, f64)],
    includes_suspicions: bool,
) -> Option<Evidence> {
    let launch_s = sides.map(LaunchTimes::median_launch_s);
    let has_timed_rows = !sides[0].timed_s.is_empty();
    let times = sides.map(|it| match has_timed_rows {
        true => &it.timed_s,
        false => &it.printed_s,
    });
    let medians = |name: &String| {
        let [a, b] = times.map(|it| Some(stats::median(it.get(name)?.iter().copied())));
        Some([a?, b?])
    };
    let rows = Vec::from_iter((times[0].keys()).filter_map(|name| Some((name, medians(name)?))));
    rows.iter().find_map(|&(name, timed_s)| {
        let explains = |speedup: f64| (timed_s[0] / timed_s[1] / speedup).ln().abs() < 0.1;
        let name = match has_timed_rows {
            true => name,
            false => rates.iter().find(|rate| explains(rate.1))?.0,
        };
        let slow = usize::from(timed_s[1] > timed_s[0]);
        let quick = 1 - slow;
        let saving_s = timed_s[slow] - timed_s[quick];
        // Time that went into another row is still timed.
        let gained_elsewhere: f64 = rows
            .iter()
            .map(|(_, it)| (it[quick] - it[slow]).max(0.0))
            .sum();
        let is_judged = (MIN_SHARE_OF_LAUNCH..=1.0).contains(&(timed_s[slow] / launch_s[slow]))
            && saving_s >= MIN_SAVING_SHARE * timed_s[slow]
            && gained_elsewhere < 0.5 * saving_s;
        let is_suspicious =
            saving_s >= MIN_SAVING_S && launch_s[slow] - launch_s[quick] < 0.5 * saving_s;
        let is_found = is_launch_unchanged(sides[slow], sides[quick], saving_s)
            || (includes_suspicions && is_suspicious);
        (is_judged && is_found).then(|| Evidence::LaunchUnchanged {
            metric: name.to_owned(),
            timed_s,
            launch_s,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the check fires. Each side is its launch's seconds, followed by those of its rows.
    fn fires(a: &[f64], b: &[f64], scatter_s: f64) -> bool {
        let [a, b] = [a, b].map(|side| LaunchTimes {
            launch_s: [-1.0, 1.0, -1.0, 1.0]
                .map(|it| side[0] + it * scatter_s)
                .into(),
            timed_s: (1..side.len())
                .map(|row| (row.to_string(), vec![side[row]]))
                .collect(),
            ..LaunchTimes::default()
        });
        work_outside_timer([&a, &b], &[], false).is_some()
    }

    #[test]
    fn a_time_that_changes_while_the_launch_does_not_is_found_in_both_directions() {
        assert!(fires(&[1.1, 1.0], &[1.1, 0.05], 0.01));
        assert!(fires(&[1.1, 0.05], &[1.1, 1.0], 0.01));
        assert!(fires(&[10.0, 8.0], &[10.1, 6.0], 0.1));
    }

    #[test]
    fn nothing_else_is() {
        for (why, a, b, scatter_s) in [
            ("a real gain", &[1.1, 1.0][..], &[0.15, 0.05][..], 0.01),
            (
                "a small part of the launch",
                &[9.0, 1.0],
                &[9.0, 0.05],
                0.01,
            ),
            ("longer than the launch", &[1.0, 5.0], &[1.0, 0.5], 0.01),
            ("a new step of compiling", &[1.1, 1.0], &[6.0, 0.05], 0.01),
            ("noisy launches", &[1.6, 1.0], &[1.6, 0.5], 0.3),
            (
                "moved into another row",
                &[1.6, 1.0, 0.5],
                &[1.6, 0.5, 1.0],
                0.01,
            ),
        ] {
            assert!(!fires(a, b, scatter_s), "{why}");
        }
    }
}
