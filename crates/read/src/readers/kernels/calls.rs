//! Accumulates the durations of one GPU kernel's calls. A program can make millions of calls a
//! second, so they are summed into buckets and memory does not grow with their number.

use crate::readers::series::TimeSeries;
use bench_core::model::{KernelTime, TimelineShare};
use std::collections::BTreeMap;
use std::time::Duration;

/// How many low bits of a duration's `f64` representation are dropped to get its histogram bucket.
/// The remaining bits distinguish durations that are about 1% apart.
const BUCKET_SHIFT: u32 = 46;
/// When the timeline reaches this many points, neighbouring points are merged in pairs.
const MAX_TIMELINE_POINTS: usize = 512;
const MAX_START_UP_CALLS: f64 = 4.0;
const MIN_CALLS_OF_A_LOOP: f64 = 10.0;
const MIN_CALLS_OF_A_TRIAL: f64 = 5.0;

/// The durations of all calls of one GPU kernel in a launch, summarised in bounded memory.
#[derive(Default)]
pub struct KernelCallTimes {
    /// A histogram by call duration. Each bucket holds its number of calls and total nanoseconds.
    by_duration: BTreeMap<u64, (f64, f64)>,
    /// A timeline. Each point holds an end time, a number of calls, and their total nanoseconds.
    by_end_time: Vec<(Duration, f64, f64)>,
    pub timeline: Option<TimelineShare>,
    pub is_start_up: bool,
}

impl KernelCallTimes {
    /// Adds `count` calls of similar duration that ended by `at` and took `nanoseconds` in total.
    pub fn add(&mut self, at: Duration, count: u64, nanoseconds: u64) {
        // The total can be 0 when a kernel is shorter than a clock tick, so it is raised to 1.
        let (count, nanoseconds) = (count as f64, nanoseconds.max(1) as f64);
        let sums = self
            .by_duration
            .entry((nanoseconds / count).to_bits() >> BUCKET_SHIFT)
            .or_default();
        *sums = (sums.0 + count, sums.1 + nanoseconds);
        match self.by_end_time.last_mut() {
            Some(last) if last.0 >= at => *last = (last.0, last.1 + count, last.2 + nanoseconds),
            _ => self.by_end_time.push((at, count, nanoseconds)),
        }
        if self.by_end_time.len() == MAX_TIMELINE_POINTS {
            let joined = |pair: &[(Duration, f64, f64)]| {
                (pair[1].0, pair[0].1 + pair[1].1, pair[0].2 + pair[1].2)
            };
            self.by_end_time = self.by_end_time.chunks_exact(2).map(joined).collect();
        }
    }

    pub fn last_end_time(&self) -> Option<Duration> {
        Some(self.by_end_time.last()?.0)
    }

    fn first_end_time(&self) -> Option<Duration> {
        Some(self.by_end_time.first()?.0)
    }

    fn count_until(&self, end: Option<Duration>) -> f64 {
        let points = self.by_end_time.iter().filter(|it| Some(it.0) <= end);
        points.map(|(_, count, _)| count).sum()
    }

    fn count(&self) -> f64 {
        self.by_duration.values().map(|(count, _)| count).sum()
    }

    /// Returns when half of the calls had ended.
    fn middle_end_time(&self) -> Option<Duration> {
        let mut left = self.count() / 2.0;
        let middle = self.by_end_time.iter().find(|(_, count, _)| {
            left -= count;
            left <= 0.0
        });
        Some(middle?.0)
    }

    pub fn total_s(&self) -> f64 {
        self.by_duration
            .values()
            .map(|(_, nanoseconds)| nanoseconds)
            .sum::<f64>()
            / 1e9
    }

    /// Returns the mean duration of a call, in seconds, at each point of the timeline.
    pub fn time_series(&self) -> TimeSeries {
        self.by_end_time
            .iter()
            .map(|(at, count, nanoseconds)| (*at, nanoseconds / count / 1e9))
            .collect()
    }

    /// Summarises the calls, taking the mean of the middle half (the interquartile mean) as the
    /// time of one call. Like a median, that ignores slow first calls and interruptions. Unlike a
    /// median, it neither jumps between two levels nor sticks to multiples of the clock's tick.
    pub fn summary(&self) -> KernelTime {
        let calls = self.count();
        let (mut shorter_calls, mut middle_nanoseconds) = (0.0, 0.0);
        for (count, nanoseconds) in self.by_duration.values() {
            let calls_in_middle =
                (shorter_calls + count).min(0.75 * calls) - f64::max(shorter_calls, 0.25 * calls);
            middle_nanoseconds += calls_in_middle.max(0.0) * nanoseconds / count;
            shorter_calls += count;
        }
        KernelTime {
            calls: calls as u64,
            seconds: (middle_nanoseconds / (0.5 * calls) * 10.0).round().max(1.0) / 1e10,
            total_s: self.total_s(),
            is_start_up: self.is_start_up,
            timeline: self.timeline,
            ..KernelTime::default()
        }
    }
}

/// Marks the kernels of a launch that set it up, or that a compiler has tried out. They ran a few times,
/// and had ended before the heaviest of the often called kernels was half way through its calls.
pub fn mark_start_up(mut all: Vec<&mut KernelCallTimes>) {
    let often_called = all.iter().filter(|it| it.count() >= MIN_CALLS_OF_A_LOOP);
    let heaviest = often_called.max_by(|one, other| one.total_s().total_cmp(&other.total_s()));
    let middle = heaviest.and_then(|it| it.middle_end_time());
    for calls in &mut all {
        calls.is_start_up = calls.count() <= MAX_START_UP_CALLS && calls.last_end_time() < middle;
    }
}

/// Marks the versions of one kernel that an autotuner has tried and rejected. They ran one after another,
/// and then the program went back to one that it had already timed. A sweep over sizes does not go back.
pub fn mark_trials(mut versions: Vec<&mut KernelCallTimes>) {
    versions.sort_by_key(|it| it.last_end_time());
    let Some((pick, others @ [.., last])) = versions.split_last() else {
        return;
    };
    let ran_in_turn = (others.windows(2)).all(|it| it[0].last_end_time() <= it[1].first_end_time());
    let before_last = pick.count_until(last.first_end_time());
    let until_its_end = pick.count_until(last.last_end_time());
    let went_back = before_last >= MIN_CALLS_OF_A_TRIAL
        && until_its_end < before_last + MIN_CALLS_OF_A_TRIAL
        && until_its_end < pick.count();
    if ran_in_turn && went_back && last.count() >= MIN_CALLS_OF_A_TRIAL {
        versions.pop();
        versions.iter_mut().for_each(|it| it.is_start_up = true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the versions that count as trials. Each digit is ten calls of that version.
    fn trials(order: &str) -> String {
        let mut versions: BTreeMap<char, KernelCallTimes> = BTreeMap::new();
        for (turn, version) in order.chars().enumerate() {
            let at = Duration::from_millis(10 * turn as u64);
            versions.entry(version).or_default().add(at, 10, 1000);
        }
        mark_trials(versions.values_mut().collect());
        versions.retain(|_, it| it.is_start_up);
        versions.into_keys().collect()
    }

    #[test]
    fn an_autotuners_trials_are_start_up_but_a_sweep_and_a_loop_are_not() {
        assert_eq!(trials("11223344222"), "134");
        assert_eq!(trials("1122111"), "2");
        for order in ["1", "11223344", "123123123", "12121", "12311223344"] {
            assert_eq!(trials(order), "", "{order}");
        }
    }

    #[test]
    fn a_calls_time_is_that_of_the_middle_half_in_bounded_memory() {
        let mut calls = KernelCallTimes::default();
        for millisecond in 0..100_000 {
            for (count, nanoseconds_each) in [(1, 5), (4, 1000), (4, 2000), (1, 900_000)] {
                calls.add(
                    Duration::from_millis(millisecond),
                    count,
                    count * nanoseconds_each,
                );
            }
        }
        assert_eq!(
            (calls.summary().calls, calls.summary().seconds),
            (1_000_000, 1.5e-6)
        );
        assert!(calls.by_duration.len() == 4 && calls.by_end_time.len() < MAX_TIMELINE_POINTS);
    }
}
