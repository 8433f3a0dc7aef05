//! Checks whether a comparison's values can be trusted. A program's timer may be wrong, its medians
//! may hide stalls, or its speed may not have settled. An interval shows none of these, so each
//! check can add a warning or make the verdict `unreliable`.

use super::row_samples::RowSamples;
use crate::model::{Comparison, Conclusion, Finding, Interval, SideId, TimerSource, Verdict};
use crate::stats::{
    self, IntervalMethod, RatioEstimate, RatioEstimator, StoppingCorrection, UnevenStallEvidence,
};
use std::collections::BTreeSet;

/// The largest disagreement allowed between a program's timer and bench's clock. A correct timer
/// was seen to differ by up to 0.53% in a launch.
const CLOCK_TOLERANCE_PCT: f64 = 1.0;
/// A side has not settled if its readings change by at least this fraction within a launch.
const UNSETTLED_TREND: f64 = 0.05;

/// The problems that one reliability check found in a comparison. The default value means that it
/// found none.
#[derive(Default)]
pub struct ReliabilityCheckOutcome {
    /// If set, the verdict becomes `unreliable`, with this explanation.
    pub unreliable_because: Option<Conclusion>,
    pub warning: Option<Finding>,
    pub notes: Vec<Finding>,
    /// A further range of changes that the comparison's interval must be widened to cover.
    pub range_to_cover: Option<Interval>,
}

/// The change as measured by bench's clock, and whether it contradicts the change that the program
/// reports.
struct BenchClockCrossCheck {
    delta_pct: f64,
    interval: Option<Interval>,
    contradicts_program_timer: bool,
}

/// Returns the conclusion that the sides may not have done the same work, if a check has found that
/// and the user has not accepted it.
pub fn check_doubts(row: &RowSamples) -> Option<Conclusion> {
    let doubts = row.measurements.doubts(row.cell, row.sides());
    let checks = BTreeSet::from_iter(doubts.filter(|it| !it.is_accepted).map(|it| it.check));
    (!checks.is_empty()).then(|| Conclusion::Doubted {
        checks: checks.into_iter().collect(),
    })
}

/// Returns the range of the row's change over freshly made caches, if it depended on them.
pub fn range_over_tunings(row: &RowSamples) -> Option<Interval> {
    row.measurements.findings.iter().find_map(|it| match it {
        Finding::Retuned(it) if (it.cell, it.sides) == (row.cell, row.sides()) => Some(
            it.ranges
                .iter()
                .find(|it| it.metric == row.metric)?
                .interval,
        ),
        _ => None,
    })
}

/// Checks the program's timer: whether its code differs between the sides, and whether bench's
/// clock agrees with it.
pub fn check_timer(row: &RowSamples, comparison: &Comparison) -> ReliabilityCheckOutcome {
    let mut issues = ReliabilityCheckOutcome::default();
    if row.metric().timer_source == TimerSource::Bench {
        return issues;
    }
    let plan = &row.measurements.plan;
    let files = &plan.sides[row.candidate].changed_timers;
    let advice = plan.program.timer_advice.clone();
    let is_timer_changed = !files.is_empty();
    match cross_check(row, comparison.verdict, is_timer_changed) {
        Some(BenchClockCrossCheck {
            delta_pct,
            interval,
            contradicts_program_timer,
        }) => {
            issues.notes.push(Finding::ByBenchClock {
                delta_pct,
                interval,
            });
            if contradicts_program_timer {
                issues.unreliable_because = Some(Conclusion::ClockDisagrees {
                    clock_pct: delta_pct,
                    is_timer_changed,
                });
            }
        }
        None if is_timer_changed => issues.unreliable_because = Some(Conclusion::TimerUnconfirmed),
        None => {}
    }
    if is_timer_changed {
        issues.warning = Some(Finding::TimerDiffers {
            side: row.candidate,
            files: files.clone(),
            is_confirmed: issues.unreliable_because.is_none(),
            advice,
        });
    } else if issues.unreliable_because.is_some() {
        issues
            .notes
            .extend(advice.map(|advice| Finding::TimerAdvice { advice }));
    }
    issues
}

fn cross_check(
    row: &RowSamples,
    verdict: Verdict,
    is_timer_changed: bool,
) -> Option<BenchClockCrossCheck> {
    let by_clock = row.estimate(|sample| sample.by_our_clock)?;
    let gap = row.estimate(|sample| Some(sample.value / sample.by_our_clock?))?;
    let gap_test = IntervalMethod {
        is_stopping_early: false,
        order: row.measurements.plan.order(),
        stopping: StoppingCorrection::OnIntervalWidth,
        comparison_count: 1,
        suite_significance_divisor: 1.0,
    };
    let is_significant = gap_test
        .interval(&gap)
        .is_some_and(|interval| !interval.contains(0.0));
    let is_large = stats::log_ratio_to_pct(gap.log_ratio).abs() > CLOCK_TOLERANCE_PCT;
    let interval = row.interval_method.interval(&by_clock);
    let clock_verdict = Verdict::of(
        interval,
        row.metric().better,
        row.measurements.plan.margin_pct,
    );
    // A changed timer is distrusted unless bench's clock confirms it. An unchanged timer is trusted
    // unless the clock clearly contradicts it.
    let contradicts_program_timer = if is_timer_changed {
        is_large || (is_significant && verdict.is_a_change() && clock_verdict != verdict)
    } else {
        is_large && is_significant
    };
    Some(BenchClockCrossCheck {
        delta_pct: stats::log_ratio_to_pct(by_clock.log_ratio),
        interval,
        contradicts_program_timer,
    })
}

/// Checks for stalls, by comparing the readings' medians with their time-weighted means. `estimate`
/// and `verdict` are those from the medians. Returns `None` if stalls are negligible.
pub fn check_stalls(
    row: &RowSamples,
    estimate: &RatioEstimate,
    verdict: Verdict,
) -> Option<ReliabilityCheckOutcome> {
    let plan = &row.measurements.plan;
    if row.samples.iter().all(|it| it.sample.hidden == 0.0) {
        return None;
    }
    let ratios = row.observations(|sample| Some(1.0 + sample.hidden));
    let mean_to_median = RatioEstimator::estimate_of(
        plan,
        ratios.map(|observation| observation.with_exact_value(observation.log_value)),
    )?;
    let time_weighted = row.estimate(|sample| Some(sample.value * (1.0 + sample.hidden)))?;
    let delta_pct = stats::log_ratio_to_pct(time_weighted.log_ratio);
    let interval = row.interval_method.interval(&time_weighted);
    let mut issues = ReliabilityCheckOutcome {
        warning: Some(Finding::UnevenStalls { delta_pct }),
        ..ReliabilityCheckOutcome::default()
    };
    let is_confirmed = verdict.is_a_change()
        && Verdict::of(interval, row.metric().better, plan.margin_pct) == verdict;
    match UnevenStallEvidence::judge(&mean_to_median, estimate, plan) {
        UnevenStallEvidence::Negligible => return None,
        UnevenStallEvidence::Suspected => {
            issues.range_to_cover = Some(Interval {
                low_pct: delta_pct,
                high_pct: delta_pct,
            })
        }
        UnevenStallEvidence::Significant if is_confirmed => issues.range_to_cover = interval,
        UnevenStallEvidence::Significant => {
            issues.warning = None;
            issues.unreliable_because = Some(Conclusion::HiddenStalls { delta_pct });
        }
    }
    Some(issues)
}

/// Checks whether either side's speed was still changing within its launches.
pub fn check_settling(row: &RowSamples, comparison: &Comparison) -> ReliabilityCheckOutcome {
    let [a, b] = row.sides().map(|side| consistent_trend(row, side));
    let (side, trend) = if a.abs() >= b.abs() {
        (SideId::A, a)
    } else {
        (row.candidate, b)
    };
    let mut issues = ReliabilityCheckOutcome::default();
    if trend.abs() < UNSETTLED_TREND {
        return issues;
    }
    // A trend that both sides share, or that is small beside their difference, cannot reverse the
    // result.
    let difference = (comparison.b.median / comparison.a.median).ln().abs();
    if (a - b).abs() > UNSETTLED_TREND.max(difference / 2.0) {
        issues.unreliable_because = Some(Conclusion::Unsettled { side, trend });
    } else {
        issues.warning = Some(Finding::Unsettled { side, trend });
    }
    issues
}

/// Returns the median trend within a side's launches, or 0 unless at least three in four move in
/// that direction.
fn consistent_trend(row: &RowSamples, side: SideId) -> f64 {
    let trends: Vec<f64> = row.of_side(side).map(|it| it.sample.trend).collect();
    let median_trend = stats::median(trends.iter().copied());
    let agreeing = trends
        .iter()
        .filter(|trend| *trend * median_trend > 0.0)
        .count();
    if agreeing * 4 >= trends.len() * 3 {
        median_trend
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::test_runs::*;
    use crate::model::MetricId;

    /// Returns the comparison of a candidate that claims +10%, and gives `by_clock` on bench's
    /// clock.
    fn timed(by_clock: Vec<f64>, is_timer_changed: bool) -> Comparison {
        let mut run = run_of(FIXED, &[around(110.0, 0.0)]);
        samples_of(&mut run, SideId::A).for_each(|sample| sample.by_our_clock = Some(100.0));
        for (sample, value) in samples_of(&mut run, SideId::B).zip(by_clock) {
            sample.by_our_clock = Some(value);
        }
        run.plan.sides[SideId::B]
            .changed_timers
            .extend(is_timer_changed.then(|| "timer.c".into()));
        first_comparison(run)
    }

    #[test]
    fn an_unchanged_timer_needs_a_clear_contradiction_and_a_changed_one_a_confirmation() {
        use Verdict::{Faster, Unreliable};
        for (level, noise_pct, expected) in [
            (110.0, 0.1, [Faster, Faster]),
            // The gap is certain, but within the tolerance.
            (109.5, 0.1, [Faster, Faster]),
            // The gap is large, but may be noise.
            (107.0, 8.0, [Faster, Unreliable]),
            (107.0, 0.1, [Unreliable, Unreliable]),
        ] {
            let verdicts = [false, true].map(|it| timed(around(level, noise_pct), it).verdict);
            assert_eq!(verdicts, expected, "{level} ± {noise_pct}%");
        }
    }

    #[test]
    fn a_changed_timer_does_not_affect_a_metric_that_bench_times() {
        let mut run = run_of(FIXED, &[around(110.0, 0.1)]);
        run.plan.sides[SideId::B].changed_timers = vec!["timer.c".into()];
        assert_eq!(
            first_comparison(run.clone()).conclusion,
            Conclusion::TimerUnconfirmed
        );
        run.metrics[MetricId::FIRST].timer_source = TimerSource::Bench;
        assert_eq!(first_comparison(run).verdict, Verdict::Faster);
    }

    #[test]
    fn a_trend_overrules_the_verdict_only_if_it_could_reverse_it() {
        use Verdict::{Faster, Unreliable};
        // Each case gives the baseline's trend, the candidate's trend, the number of the
        // candidate's launches that show it, and the candidate's value.
        for (a, b, launches, level, expected) in [
            (0.0, 0.04, 8, 103.0, (Faster, false)),
            (0.0, 0.2, 8, 103.0, (Unreliable, false)),
            (0.0, 0.2, 6, 103.0, (Unreliable, false)),
            (0.0, 0.2, 5, 103.0, (Faster, false)),
            (0.2, 0.2, 8, 103.0, (Faster, true)),
            (0.0, 0.2, 8, 200.0, (Faster, true)),
        ] {
            let mut run = run_of(FIXED, &[around(level, 0.1)]);
            samples_of(&mut run, SideId::A).for_each(|sample| sample.trend = a);
            samples_of(&mut run, SideId::B)
                .take(launches)
                .for_each(|sample| sample.trend = b);
            let result = first_comparison(run);
            let is_warned = result
                .warnings
                .iter()
                .any(|it| matches!(it, Finding::Unsettled { .. }));
            assert_eq!(
                (result.verdict, is_warned),
                expected,
                "{a} {b} {launches} {level}"
            );
        }
    }

    /// Returns the comparison of a candidate at `level`, where the baseline loses the fraction `a`
    /// of its work to stalls and the candidate loses `b` in its first `launches`.
    fn stalling(level: f64, [a, b]: [f64; 2], launches: usize) -> Comparison {
        let mut run = run_of(FIXED, &[around(level, 0.1)]);
        samples_of(&mut run, SideId::A).for_each(|sample| sample.hidden = -a);
        samples_of(&mut run, SideId::B)
            .take(launches)
            .for_each(|sample| sample.hidden = -b);
        first_comparison(run)
    }

    #[test]
    fn stalls_overrule_a_gain_only_if_they_are_uneven_and_undo_it() {
        assert_eq!(stalling(105.0, [0.2, 0.2], ROUNDS).verdict, Verdict::Faster);
        assert_eq!(
            stalling(105.0, [0.0, 0.2], ROUNDS).verdict,
            Verdict::Unreliable
        );
        let still_faster = stalling(150.0, [0.0, 0.2], ROUNDS);
        assert_eq!(still_faster.verdict, Verdict::Faster);
        assert!(still_faster.interval.unwrap().contains(20.0));
    }

    #[test]
    fn a_stall_in_one_launch_keeps_the_sides_from_being_the_same() {
        let verdict = |launches| stalling(100.0, [0.0, 0.3], launches).verdict;
        assert_eq!([0, 1].map(verdict), [Verdict::Same, Verdict::Inconclusive]);
    }
}
