//! Compares one candidate with the baseline on one metric. It computes the change, its interval and
//! the verdict. It then applies the reliability checks, which can add warnings or overrule the
//! verdict.

use super::matches;
use super::row_samples::RowSamples;
use super::{hardware, reliability, usage};
use crate::model::{
    BetterDirection, CellEnding, Comparison, Conclusion, Finding, InconclusiveRemedy, Interval,
    Launch, OutlierLaunch, RunCompletion, Sample, Schedule, SideId, SideSummary, Verdict,
    VerdictCoverage,
};
use crate::stats::{self, IntervalMethod, PrecisionGoal, RatioEstimate};

/// Every run has some drift, so less than this is not reported.
const NOTABLE_DRIFT_PCT: f64 = 1.0;

/// Compares the candidate with the baseline. Returns `None` if the two have no round in common.
pub fn compare(row: &RowSamples) -> Option<Comparison> {
    let full_estimate = row.main_estimate()?;
    if full_estimate.is_on_linear_scale {
        let mut comparison = compare_values(row, &full_estimate, None, false);
        let has_risen = comparison.a.median == 0.0 && comparison.b.median > 0.0;
        comparison
            .notes
            .extend(has_risen.then_some(Finding::ZeroBaseline));
        return Some(overruled(row, comparison, None));
    }
    let without_outliers = outlier_free_estimate(row, &full_estimate);
    let estimate = without_outliers.unwrap_or(full_estimate);
    let judge =
        |range_to_cover| compare_values(row, &estimate, range_to_cover, without_outliers.is_some());
    let mut comparison = judge(None);
    let stalls = reliability::check_stalls(row, &estimate, comparison.verdict).unwrap_or_default();
    let over_tunings = reliability::range_over_tunings(row);
    let ranges = stalls.range_to_cover.into_iter().chain(over_tunings);
    if let Some(range) = ranges.reduce(Interval::covering) {
        comparison = judge(Some(range));
    }
    if over_tunings.is_some() && comparison.verdict == Verdict::Inconclusive {
        comparison.conclusion = Conclusion::DependsOnTuning;
    }
    if without_outliers.is_some() {
        let with_outliers = compare_values(row, &full_estimate, comparison.interval, false);
        comparison.gate_interval = with_outliers.gate_interval.or(with_outliers.interval);
    }
    let unsettled = reliability::check_settling(row, &comparison);
    let timer = reliability::check_timer(row, &comparison);

    let mut warnings: Vec<Finding> = row
        .sides()
        .iter()
        .filter_map(|side| outlier_launches(row, *side, without_outliers.is_none()))
        .collect();
    warnings.extend(drift(row));
    warnings.extend(estimate.carry_over.map(|carry_over| Finding::CarryOver {
        side: row.candidate,
        pct: stats::log_ratio_to_pct(carry_over),
    }));
    warnings.extend(stalls.warning);
    warnings.extend(never_varies(row, &comparison));
    warnings.extend(unsettled.warning);
    warnings.extend(within_spread(row, &comparison));
    warnings.extend(timer.warning);
    comparison.warnings = warnings;

    comparison
        .notes
        .extend(precision_missed(row, &estimate, comparison.interval));
    comparison.notes.extend(hardware::work_per_joule(row));
    comparison.notes.extend(usage::changes(row));
    comparison.notes.extend(match_notes(row));
    comparison.notes.extend(timer.notes);

    let reason = timer
        .unreliable_because
        .or(unsettled.unreliable_because)
        .or(stalls.unreliable_because);
    Some(overruled(row, comparison, reason))
}

/// Makes the verdict unreliable if a check has doubts or there is another `reason`. Otherwise it
/// becomes inconclusive if the run was interrupted: the user may have stopped it because of what
/// the interval showed, which would bias the result.
fn overruled(
    row: &RowSamples,
    mut comparison: Comparison,
    reason: Option<Conclusion>,
) -> Comparison {
    if let Some(reason) = reliability::check_doubts(row).or(reason) {
        comparison.verdict = Verdict::Unreliable;
        comparison.conclusion = reason;
    } else if row.measurements.completion == RunCompletion::CutShort {
        comparison.verdict = Verdict::Inconclusive;
        comparison.conclusion = Conclusion::CutShort;
    }
    comparison
}

/// Returns the estimate without outlier launches, but only if the full estimate misses the
/// precision goal and leaving them out narrows the interval.
fn outlier_free_estimate(row: &RowSamples, full_estimate: &RatioEstimate) -> Option<RatioEstimate> {
    let plan = &row.measurements.plan;
    let interval = |estimate: &RatioEstimate| {
        row.interval_method
            .without_suite_correction()
            .interval(estimate)
    };
    let full_interval = interval(full_estimate)?;
    if full_estimate.rounds < stats::MIN_ROUNDS_TO_REMOVE_OUTLIERS
        || PrecisionGoal::of(plan).is_met(full_estimate, Some(full_interval))
    {
        return None;
    }
    let observations: Vec<_> = row.observations(|sample| Some(sample.value)).collect();
    let without_outliers = stats::estimate_without_outliers(plan, &observations, full_estimate)?;
    let is_narrower = interval(&without_outliers)?.precision_pct() < full_interval.precision_pct();
    is_narrower.then_some(without_outliers)
}

fn coverage(row: &RowSamples, excludes_outliers: bool) -> VerdictCoverage {
    let state = &row.measurements.cells[row.cell];
    let warmup_and_window = state.warmup_s.zip(state.window_s);
    let median_launch_s = || stats::median(row.of_side(row.candidate).map(|it| it.launch.seconds));
    VerdictCoverage {
        seconds: match warmup_and_window {
            Some((warmup, window)) => warmup + window,
            // An imported log does not say whether the program ended by itself.
            None if row.measurements.plan.ordering.is_none() => 0.0,
            None => median_launch_s(),
        },
        were_stopped: warmup_and_window.is_some(),
        excludes_outliers,
    }
}

/// Builds the comparison from the estimate alone, before any reliability check. The interval is
/// widened to cover `range_to_cover`.
fn compare_values(
    row: &RowSamples,
    estimate: &RatioEstimate,
    range_to_cover: Option<Interval>,
    excludes_outliers: bool,
) -> Comparison {
    let plan = &row.measurements.plan;
    let [a, b] = row.sides().map(|side| summary(row.values(side)));
    let delta_pct = match plan.spec.schedule {
        Schedule::Fixed { .. } if estimate.is_on_linear_scale => {
            (b.median - a.median) / row.denominator() * 100.0
        }
        Schedule::Fixed { .. } => (b.median / a.median - 1.0) * 100.0,
        Schedule::Adaptive { .. } => estimate.difference_pct(estimate.log_ratio),
    };
    let widened = |it: Interval| {
        it.widened_to(delta_pct)
            .covering(range_to_cover.unwrap_or(it))
    };
    let interval = row.interval_method.interval(estimate).map(widened);
    let coverage = coverage(row, excludes_outliers);
    let needed = stats::min_rounds(plan.order()).max(estimate.rounds + 1);
    let verdict = Verdict::of(interval, row.metric().better, plan.margin_pct);
    let conclusion = match (interval, verdict) {
        (None, _) => Conclusion::TooFewLaunches {
            needed,
            more_seconds: row.round_s * (needed - estimate.rounds) as f64,
        },
        (Some(interval), Verdict::Faster | Verdict::Slower) => {
            Conclusion::Differs { interval, coverage }
        }
        (Some(interval), Verdict::Same) => Conclusion::WithinMargin { interval, coverage },
        (Some(_), _) => Conclusion::CannotTell(remedy(row, estimate, delta_pct)),
    };
    // Only a suite's slower rows need a separate interval for the gate. For the others, the
    // reported interval decides it.
    let is_slower_in_suite = verdict == Verdict::Slower && row.measurements.is_a_suite();
    let gate_interval =
        IntervalMethod::of(row.measurements).gate_interval(estimate, row.metric().better);
    Comparison {
        gate_interval: gate_interval.filter(|_| is_slower_in_suite).map(widened),
        a,
        b,
        delta_pct,
        interval,
        stored_decimals: None,
        verdict,
        conclusion,
        notes: Vec::new(),
        warnings: Vec::new(),
    }
}

fn summary(values: Vec<f64>) -> SideSummary {
    SideSummary {
        spread_pct: stats::spread_pct(&values),
        launches: values.len(),
        median: stats::median(values),
    }
}

/// Works out what would settle an inconclusive comparison: more launches, or more printed digits.
fn remedy(row: &RowSamples, estimate: &RatioEstimate, delta_pct: f64) -> InconclusiveRemedy {
    // The interval must become narrow enough to exclude 0 or to fit within the margin, whichever
    // comes first.
    let wanted_pct = delta_pct
        .abs()
        .max(row.measurements.plan.margin_pct - delta_pct.abs());
    let wanted = wanted_pct / 100.0 / estimate.log_ratio.exp().min(2.0);
    // A suite's row that seems to have changed must be significant after the suite's correction.
    let single_row = row.interval_method.without_suite_correction();
    let seems_changed = single_row
        .interval(estimate)
        .is_some_and(|it| !it.contains(0.0));
    let method = if seems_changed {
        row.interval_method
    } else {
        single_row
    };
    let Some(rounds) = method.rounds_for(estimate, wanted) else {
        return InconclusiveRemedy::MoreDigits;
    };
    // A result that is nearly conclusive is often so by chance, so one or two more launches would
    // not settle it.
    let per_side = rounds
        .saturating_sub(estimate.rounds)
        .max(estimate.rounds / 3)
        .max(2);
    InconclusiveRemedy::MoreLaunches {
        per_side,
        seconds: row.round_s * per_side as f64,
    }
}

fn precision_missed(
    row: &RowSamples,
    estimate: &RatioEstimate,
    interval: Option<Interval>,
) -> Option<Finding> {
    let reached_pct = interval?.precision_pct();
    let goal = PrecisionGoal::of(&row.measurements.plan);
    if goal.is_met(estimate, interval) {
        return None;
    }
    let wanted_pct = goal.in_percent(estimate);
    match row.measurements.cells[row.cell].ending {
        CellEnding::OutOfTime => Some(Finding::OutOfTime {
            reached_pct,
            wanted_pct,
        }),
        CellEnding::OutOfDigits => Some(Finding::OutOfDigits {
            reached_pct,
            wanted_pct,
        }),
        CellEnding::NotReached
        | CellEnding::Unfinished
        | CellEnding::Done
        | CellEnding::Dropped => None,
    }
}

fn match_notes(row: &RowSamples) -> Vec<Finding> {
    let launches: Vec<&Launch> = row.samples.iter().map(|it| it.launch).collect();
    matches::notes(&launches, row.metric)
}

fn outlier_launches(row: &RowSamples, side: SideId, are_kept: bool) -> Option<Finding> {
    let values = row.values(side);
    let outliers = stats::outliers(&values);
    if outliers.is_empty() {
        return None;
    }
    let median = stats::median(values.iter().copied());
    let launches = outliers.into_iter().map(|index| OutlierLaunch {
        number: index + 1,
        from_median_pct: (values[index] / median - 1.0) * 100.0,
    });
    Some(Finding::outlier_launches(
        side,
        launches.collect(),
        are_kept,
    ))
}

fn drift(row: &RowSamples) -> Option<Finding> {
    let points = row.sides().map(|side| {
        let side_samples = row.of_side(side);
        side_samples
            .map(|it| (it.position as f64, it.sample.value.ln()))
            .collect()
    });
    let pct = stats::log_ratio_to_pct(stats::drift(&points)?);
    (pct.abs() >= NOTABLE_DRIFT_PCT).then_some(Finding::Drift { pct })
}

/// Warns if every launch gave the same value, which suggests that it is not a measurement. Exact
/// counts, such as of allocations, are exempt.
fn never_varies(row: &RowSamples, comparison: &Comparison) -> Option<Finding> {
    let is_a_count = |sample: &Sample| sample.step == 0.0 && sample.value.fract() == 0.0;
    if row.metric().better == BetterDirection::Lower && is_a_count(row.samples[0].sample) {
        return None;
    }
    let Comparison { a, b, .. } = comparison;
    let is_constant = a.median == b.median && a.spread_pct.max(b.spread_pct) == 0.0;
    (a.launches > 2 && is_constant).then_some(Finding::NeverVaries)
}

/// Warns if the change is no larger than the spread of one side's launches. The spread grows with
/// the number of launches, so on the adaptive schedule the warning is given only for an
/// inconclusive verdict.
fn within_spread(row: &RowSamples, comparison: &Comparison) -> Option<Finding> {
    let may_be_noise = comparison.verdict == Verdict::Inconclusive;
    if !may_be_noise && !row.measurements.plan.spec.schedule.is_fixed() {
        return None;
    }
    let spread_pct = comparison.a.spread_pct.max(comparison.b.spread_pct);
    // The change is taken against the smaller side, so that it is the same whichever side is A.
    let size_pct = crate::stats::log_ratio_to_pct(comparison.abs_log_ratio());
    let is_within = comparison.a.launches > 1 && size_pct <= spread_pct;
    is_within.then_some(Finding::WithinSpread {
        spread_pct,
        may_be_noise,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::test_runs::*;
    use crate::model::{CellId, MetricId};

    #[test]
    fn the_verdict_follows_the_whole_interval_and_the_metrics_direction() {
        use {BetterDirection::*, Verdict::*};
        for (level, noise_pct, better, expected) in [
            (103.0, 1.0, Higher, Faster),
            (103.0, 1.0, Lower, Slower),
            (97.0, 1.0, Higher, Slower),
            (103.0, 5.0, Higher, Inconclusive),
            (100.0, 0.5, Higher, Same),
            (100.0, 2.0, Higher, Inconclusive),
        ] {
            let mut run = run_of(FIXED, &[around(level, noise_pct)]);
            run.metrics[MetricId::FIRST].better = better;
            let verdict = first_comparison(run).verdict;
            assert_eq!(verdict, expected, "{level} ± {noise_pct}%");
        }
    }

    #[test]
    fn the_fixed_schedule_compares_medians_and_the_adaptive_one_every_launch() {
        let values = [vec![110.0, 110.0, 110.0, 220.0, 110.0, 110.0, 110.0, 110.0]];
        let delta_pct = |schedule| first_comparison(run_of(schedule, &values)).delta_pct;
        assert_near(delta_pct(FIXED), 10.0);
        // One launch in eight is doubled, which adds about 9% to the geometric mean.
        assert!((19.0..22.0).contains(&delta_pct(Schedule::default())));
    }

    #[test]
    fn one_round_or_an_interrupted_run_gives_no_verdict() {
        let single = first_comparison(run_of(FIXED, &[vec![200.0]]));
        let too_few = Conclusion::TooFewLaunches {
            needed: 6,
            more_seconds: 10.0,
        };
        assert_eq!(
            (single.verdict, single.conclusion),
            (Verdict::Inconclusive, too_few)
        );

        let mut run = run_of(FIXED, &[around(200.0, 0.1)]);
        run.completion = RunCompletion::CutShort;
        let cut = first_comparison(run);
        assert_eq!(
            (cut.verdict, cut.conclusion),
            (Verdict::Inconclusive, Conclusion::CutShort)
        );
    }

    #[test]
    fn a_count_that_rises_from_zero_gains_100_percent_for_each_unit() {
        let mut run = run_of(FIXED, &[around(3.0, 0.0)]);
        run.metrics[MetricId::FIRST].better = BetterDirection::Lower;
        samples_of(&mut run, SideId::A).for_each(|sample| sample.value = 0.0);
        let result = first_comparison(run);
        assert_near(result.delta_pct, 300.0);
        assert_eq!(
            (result.verdict, result.notes),
            (Verdict::Slower, vec![Finding::ZeroBaseline])
        );
    }

    #[test]
    fn noise_calls_for_more_launches_and_rounding_for_more_digits() {
        let noisy = first_comparison(run_of(FIXED, &[around(100.0, 4.0)]));
        let Conclusion::CannotTell(InconclusiveRemedy::MoreLaunches { per_side, seconds }) =
            noisy.conclusion
        else {
            panic!("{:?}", noisy.conclusion);
        };
        // A margin of 1% at 4% noise takes about (2 × 4 / 1)² rounds.
        assert!((55..110).contains(&per_side), "{per_side}");
        assert_near(seconds, 2.0 * per_side as f64);

        let mut coarse = run_of(FIXED, &[around(100.0, 0.0)]);
        samples_of(&mut coarse, SideId::B).for_each(|sample| sample.step = 0.1);
        assert_eq!(
            first_comparison(coarse).conclusion,
            Conclusion::CannotTell(InconclusiveRemedy::MoreDigits)
        );
    }

    #[test]
    fn running_out_of_time_is_noted_only_if_the_precision_was_missed() {
        let is_noted = |noise_pct| {
            let mut run = run_of(Schedule::default(), &[around(100.0, noise_pct)]);
            run.cells[CellId::FIRST].ending = CellEnding::OutOfTime;
            let notes = first_comparison(run).notes;
            notes
                .iter()
                .any(|it| matches!(it, Finding::OutOfTime { .. }))
        };
        assert_eq!([0.1, 2.0].map(is_noted), [false, true]);
    }

    #[test]
    fn a_value_that_never_varies_is_suspect_unless_it_is_a_count() {
        let is_suspect = |better| {
            let mut run = run_of(FIXED, &[around(100.0, 0.0)]);
            run.metrics[MetricId::FIRST].better = better;
            first_comparison(run)
                .warnings
                .contains(&Finding::NeverVaries)
        };
        assert!(is_suspect(BetterDirection::Higher));
        assert!(!is_suspect(BetterDirection::Lower));
    }
}
