//! The stopping rule of an ordinary comparison on the adaptive schedule. It stops when the
//! intervals are narrow enough or, under a gate, when that has its answer.

use super::estimates::{InterimRow, RunningEstimates};
use super::{
    CellProgress, MetricsNeedingMoreLaunches, StopDecision, StoppingRule, forecast, is_a_checkpoint,
};
use bench_core::model::{
    CellEnding, GateOutcome, MIN_ROUNDS_TO_PASS, Measurements, ProvisionalResult, SideId,
};
use bench_core::stats::{
    self, IntervalMethod, MIN_ROUNDS_TO_REMOVE_OUTLIERS, PrecisionGoal, RatioEstimate,
    StoppingCorrection, UnevenStallEvidence,
};
use std::time::Duration;

/// Once a cell has been measured for this long, a gate may pass with fewer rounds than it otherwise
/// needs.
const GATE_PASS_TIME: Duration = Duration::from_secs(180);
/// In a suite, one row in this many may still lack the target precision when the run stops.
const ROWS_PER_IMPRECISE_ROW: usize = 5;

/// Stops a cell once every candidate's intervals are narrow enough: for the target precision, or to
/// pass or fail the gate if the run has one.
#[derive(Default)]
pub struct PrecisionRule {
    estimates: RunningEstimates,
}

impl StoppingRule for PrecisionRule {
    fn add_launch(&mut self, measurements: &Measurements, position: usize) {
        self.estimates.push(measurements, position);
    }

    fn decide(&self, progress: &CellProgress) -> StopDecision {
        if progress.rounds < min_rounds(progress) {
            let is_plain = |side: &SideId| {
                self.has_plainly_changed(*side, progress) || self.is_gain_plain(*side, progress)
            };
            return StopDecision::done_if(
                progress.may_stop_early && progress.candidates.iter().all(is_plain),
            );
        }
        let mut ending = CellEnding::Done;
        for &side in &progress.candidates {
            match self.decide_for(side, progress) {
                StopDecision::KeepMeasuring => return StopDecision::KeepMeasuring,
                StopDecision::Stop(CellEnding::Done) => {}
                StopDecision::Stop(other) => ending = other,
            }
        }
        StopDecision::Stop(ending)
    }

    fn needed_metrics(&self, progress: &CellProgress) -> MetricsNeedingMoreLaunches {
        if progress.rounds < min_rounds(progress) {
            return MetricsNeedingMoreLaunches::All;
        }
        let undecided = progress
            .candidates
            .iter()
            .flat_map(|side| self.current_rows(*side, progress))
            .filter(|row| !is_row_decided(row, progress));
        MetricsNeedingMoreLaunches::Undecided(undecided.map(|row| row.metric).collect())
    }

    /// Returns the interim result of the candidate that needs the most rounds.
    fn interim_result(&self, progress: &CellProgress) -> Option<ProvisionalResult> {
        let forecast_for = |side: &SideId| {
            let rows = self.current_rows(*side, progress);
            let needed = forecast::rounds_needed(&rows, progress)?;
            let alone =
                |row: &InterimRow| forecast::rounds_needed(std::slice::from_ref(row), progress);
            Some((
                needed.max(min_rounds(progress)),
                rows.into_iter().rev().max_by_key(alone)?,
            ))
        };
        let (needed, slowest_row) = progress
            .candidates
            .iter()
            .rev()
            .filter_map(forecast_for)
            .max_by_key(|(needed, _)| *needed)?;
        Some(ProvisionalResult {
            side_needing_most_rounds: slowest_row.side,
            baseline: SideId::A,
            metric: slowest_row.metric,
            delta_pct: stats::log_ratio_to_pct(slowest_row.estimate.log_ratio),
            interval: IntervalMethod::of(progress.measurements)
                .without_suite_correction()
                .interval(&slowest_row.estimate)?,
            time_left: progress.time_until_round(needed),
        })
    }
}

impl PrecisionRule {
    /// Returns the rows of `side` that count. A row that the program has stopped printing would
    /// never be decided, so it is ignored. A row that is skipped because it is already decided
    /// still counts.
    fn current_rows(&self, side: SideId, progress: &CellProgress) -> Vec<InterimRow> {
        let mut rows = self.estimates.interim_rows(progress.measurements, side);
        rows.retain(|row| {
            2 * row.estimate.rounds >= progress.rounds || is_row_decided(row, progress)
        });
        rows
    }

    /// Whether a few rounds are enough for `side`: even on a stricter interval, it has a change of ten
    /// times the half-width, and all its rows have the precision. A gate has other rules.
    fn has_plainly_changed(&self, side: SideId, progress: &CellProgress) -> bool {
        let measurements = progress.measurements;
        let (goal, method) = (
            PrecisionGoal::of(&measurements.plan),
            IntervalMethod::of(measurements),
        );
        let interval = |row: &InterimRow| method.for_an_early_stop().interval(&row.estimate);
        let rows = self.estimates.interim_rows(measurements, side);
        let is_settled = |row: &InterimRow| {
            row.gate.is_none()
                && row.estimate.rounds == progress.rounds
                && row.stall_evidence != UnevenStallEvidence::Suspected
                && goal.is_met(&row.estimate, interval(row))
        };
        let is_plain = |row: &InterimRow| {
            is_beyond_margin(measurements, &row.estimate)
                && PrecisionGoal::is_relatively_precise(&row.estimate, interval(row))
        };
        rows.iter().all(is_settled) && rows.iter().any(is_plain)
    }

    /// Whether a few rounds show, on a stricter interval, that `side` has the required gain or lacks it.
    fn is_gain_plain(&self, side: SideId, progress: &CellProgress) -> bool {
        let measurements = progress.measurements;
        let rows = self.estimates.interim_rows(measurements, side);
        let is_whole = |row: &InterimRow| {
            row.estimate.rounds == progress.rounds
                && row.stall_evidence != UnevenStallEvidence::Suspected
                && !row.estimate.may_be_steady_by_luck()
                && !must_reach_precision(measurements, row)
        };
        let has_passed = best_gain(&rows) == Some(GateOutcome::Passed)
            && rows.iter().all(|row| row.gate == Some(GateOutcome::Passed));
        best_gain(&rows).is_some()
            && rows.iter().all(is_whole)
            && (has_passed || has_gate_failed(&rows, progress))
    }

    /// Returns the metric in which `side` has changed most so far, with that change.
    pub(super) fn largest_change(
        &self,
        side: SideId,
        measurements: &Measurements,
    ) -> Option<InterimRow> {
        let rows = self.estimates.interim_rows(measurements, side).into_iter();
        rows.max_by(|a, b| {
            a.estimate
                .log_ratio
                .abs()
                .total_cmp(&b.estimate.log_ratio.abs())
        })
    }

    fn decide_for(&self, side: SideId, progress: &CellProgress) -> StopDecision {
        let measurements = progress.measurements;
        let method = IntervalMethod::of(measurements).without_suite_correction();
        let rows = self.current_rows(side, progress);
        let mut imprecise_rows_allowed = max_imprecise_rows(measurements, &rows);
        let gate_has_failed = has_gate_failed(&rows, progress);
        let awaits_a_gain = best_gain(&rows) == Some(GateOutcome::Undecided);
        let mut ending = CellEnding::Done;
        for row in &rows {
            let passes_too_soon = row.gate == Some(GateOutcome::Passed)
                && progress.rounds < min_rounds_to_pass_gate(progress);
            let may_hide_stalls = row.stall_evidence == UnevenStallEvidence::Suspected;
            if row.estimate.rounds < min_rounds(progress)
                || (!gate_has_failed && (passes_too_soon || may_hide_stalls))
            {
                return StopDecision::KeepMeasuring;
            }
            let may_have_the_gain = awaits_a_gain && row.gain == Some(GateOutcome::Undecided);
            let is_undecided =
                !gate_has_failed && (row.gate == Some(GateOutcome::Undecided) || may_have_the_gain);
            if is_undecided || self.lacks_precision(row, progress) {
                if method.is_limited_by_digits(&row.estimate) {
                    ending = CellEnding::OutOfDigits;
                } else if is_undecided || imprecise_rows_allowed == 0 {
                    return StopDecision::KeepMeasuring;
                } else {
                    imprecise_rows_allowed -= 1;
                }
            }
        }
        StopDecision::Stop(ending)
    }

    /// Returns whether a row still needs a narrower interval. At checkpoints in a long run, an
    /// interval that leaves out the outlying launches is accepted too.
    fn lacks_precision(&self, row: &InterimRow, progress: &CellProgress) -> bool {
        let measurements = progress.measurements;
        let is_met = |estimate: &RatioEstimate| {
            PrecisionGoal::of(&measurements.plan).is_met(
                estimate,
                IntervalMethod::of(measurements)
                    .without_suite_correction()
                    .interval(estimate),
            )
        };
        if !must_reach_precision(measurements, row) || is_met(&row.estimate) {
            return false;
        }
        if progress.rounds < MIN_ROUNDS_TO_REMOVE_OUTLIERS || !is_a_checkpoint(progress.rounds) {
            return true;
        }
        let trimmed = self.estimates.without_outliers(measurements, row);
        !trimmed.is_some_and(|trimmed| is_met(&trimmed))
    }
}

/// Whether a change is beyond the margin, even on the interval that an early stop goes by.
pub(super) fn is_beyond_margin(measurements: &Measurements, estimate: &RatioEstimate) -> bool {
    let (method, margin) = (
        IntervalMethod::of(measurements),
        measurements.plan.margin_pct,
    );
    let interval = method.for_an_early_stop().interval(estimate);
    !estimate.may_be_steady_by_luck()
        && interval.is_some_and(|it| it.low_pct > margin || it.high_pct < -margin)
}

fn min_rounds(progress: &CellProgress) -> usize {
    stats::min_rounds(progress.measurements.plan.order())
}

/// Returns the total number of rounds after which a gate may pass.
pub(super) fn min_rounds_to_pass_gate(progress: &CellProgress) -> usize {
    if progress.measurements.plan.spec.require_faster_pct.is_some() {
        return 0;
    }
    let wait = GATE_PASS_TIME.saturating_sub(progress.spent);
    let by_time = wait.div_duration_f64(progress.mean_round_time).ceil() as usize;
    (progress.rounds.saturating_add(by_time)).min(MIN_ROUNDS_TO_PASS)
}

/// Returns whether a row needs no more launches. A row that seems to have changed must also show
/// that on a stricter interval, which shares the error rate among all rows and stays valid however
/// often it is checked. That is needed because skipping the row amounts to stopping on its answer.
fn is_row_decided(row: &InterimRow, progress: &CellProgress) -> bool {
    let measurements = progress.measurements;
    let method = IntervalMethod::of(measurements);
    let single_row_interval = method.without_suite_correction().interval(&row.estimate);
    let strict_method = IntervalMethod {
        stopping: StoppingCorrection::OnGateDecision,
        ..method
    };
    let [seems_changed, is_changed] = [single_row_interval, strict_method.interval(&row.estimate)]
        .map(|it| it.is_some_and(|it| !it.contains(0.0)));
    let has_passed =
        |gate| gate == GateOutcome::Passed && progress.rounds >= min_rounds_to_pass_gate(progress);
    row.estimate.rounds >= min_rounds(progress)
        && seems_changed == is_changed
        && row.gate.is_none_or(has_passed)
        && (!must_reach_precision(measurements, row)
            || PrecisionGoal::of(&measurements.plan).is_met(&row.estimate, single_row_interval))
}

fn best_gain(rows: &[InterimRow]) -> Option<GateOutcome> {
    rows.iter().filter_map(|row| row.gain).min()
}

/// In a sweep, a cell without the required gain fails nothing, since another cell may have it.
pub(super) fn has_gate_failed(rows: &[InterimRow], progress: &CellProgress) -> bool {
    rows.iter().any(|row| row.gate == Some(GateOutcome::Failed))
        || (best_gain(rows) == Some(GateOutcome::Failed) && !progress.measurements.plan.is_sweep())
}

/// Returns whether a row must reach the target precision. Under a gate it need not, unless the user
/// gave `--precision` too.
pub(super) fn must_reach_precision(measurements: &Measurements, row: &InterimRow) -> bool {
    let was_asked = measurements.plan.spec.schedule.precision_pct().is_some();
    measurements.metrics[row.metric].primary && (row.gate.is_none() || was_asked)
}

/// Returns how many of the noisiest rows may still lack the target precision when the run stops.
pub(super) fn max_imprecise_rows(measurements: &Measurements, rows: &[InterimRow]) -> usize {
    rows.iter()
        .filter(|row| must_reach_precision(measurements, row))
        .count()
        / ROWS_PER_IMPRECISE_ROW
}

#[cfg(test)]
mod tests {
    use super::super::test_cell::*;
    use super::*;
    use bench_core::model::{MetricId, RunSpec, Schedule};

    /// The fewest rounds of an adaptive run whose sides alternate.
    const MIN: usize = 6;

    fn cell(candidates: &[&[LevelAndNoise]]) -> TestCell {
        TestCell::new(RunSpec::default(), candidates)
    }

    fn gated(rows: &[LevelAndNoise]) -> TestCell {
        TestCell::new(
            RunSpec {
                fail_if_slower_pct: Some(2.0),
                ..RunSpec::default()
            },
            &[rows],
        )
    }

    #[test]
    fn the_rounds_grow_with_the_square_of_the_noise_over_the_precision() {
        let rounds = |values, precision_pct| {
            let schedule = Schedule::Adaptive {
                precision_pct,
                max_time: None,
            };
            TestCell::new(
                RunSpec {
                    schedule,
                    ..RunSpec::default()
                },
                &[&[values]],
            )
            .rounds_until_done()
        };
        assert_eq!(rounds(STEADY, None), MIN);
        assert!(matches!(rounds(NOISY, None), 65..90));
        assert!(matches!(rounds(NOISY, Some(1.0)), 17..28));
    }

    #[test]
    fn a_plain_change_ends_the_cell_early_unless_it_is_gated() {
        let rounds = |mut cell: TestCell| {
            cell.may_stop_early = true;
            cell.rounds_until_done()
        };
        assert_eq!(rounds(cell(&[&[(120.0, 0.005)]])), 2);
        assert_eq!(rounds(cell(&[&[(120.0, 0.0)]])), 4, "a tie may be luck");
        assert_eq!(rounds(cell(&[&[(105.0, 0.002)]])), 4, "so may a small gap");
        assert_eq!(rounds(cell(&[&[(120.0, 0.3)]])), 4);
        assert_eq!(rounds(cell(&[&[(120.0, 1.0)]])), MIN);
        assert_eq!(rounds(cell(&[&[STEADY]])), MIN);
        assert_eq!(rounds(gated(&[(80.0, 0.001)])), MIN);
        assert!(rounds(cell(&[&[(120.0, 0.001), NOISY]])) > MIN);
    }

    #[test]
    fn every_candidate_must_reach_the_precision() {
        assert!(cell(&[&[STEADY], &[NOISY]]).rounds_until_done() > 65);
        assert!(cell(&[&[NOISY], &[STEADY]]).rounds_until_done() > 65);
    }

    #[test]
    fn one_row_in_five_may_stay_imprecise() {
        let rounds = |rows: &[LevelAndNoise]| cell(&[rows]).rounds_until_done();
        assert_eq!(rounds(&[NOISY, STEADY, STEADY, STEADY, STEADY]), MIN);
        assert!(rounds(&[NOISY, STEADY, STEADY, STEADY]) > 65);
        assert!(rounds(&[NOISY, NOISY, STEADY, STEADY, STEADY]) > 65);
    }

    #[test]
    fn a_secondary_metric_holds_up_only_a_gate() {
        let rows = [STEADY, (100.0, 5.0)];
        let [plain, with_gate] = [cell(&[&rows]), gated(&rows)].map(|mut cell| {
            cell.measurements.metrics[MetricId(1)].primary = false;
            cell.rounds_until_done()
        });
        assert_eq!(plain, MIN);
        assert!(with_gate > MIN_ROUNDS_TO_PASS, "{with_gate}");
    }

    #[test]
    fn a_row_that_is_no_longer_printed_counts_until_half_the_rounds_lack_it() {
        let mut cell = cell(&[&[STEADY, NOISY]]);
        cell.run_rounds(10);
        cell.values_by_side[1].pop();
        assert_eq!(cell.rounds_until_done(), 21);
    }

    #[test]
    fn too_few_printed_digits_end_the_cell_once_more_rounds_cannot_help() {
        let mut cell = cell(&[&[STEADY]]);
        cell.template.step = 0.05;
        assert_eq!(cell.run_to_the_end(), (MIN, CellEnding::OutOfDigits));
    }

    #[test]
    fn a_gate_that_one_row_fails_does_not_wait_for_the_others() {
        let undecided = (98.0, 5.0);
        assert_eq!(
            gated(&[undecided, STEADY, (90.0, 0.1)]).rounds_until_done(),
            MIN
        );
    }

    #[test]
    fn a_gate_passes_after_thirty_rounds_or_three_minutes() {
        let rounds = |seconds| {
            let mut cell = gated(&[(110.0, 2.0)]);
            cell.round_time = Duration::from_secs(seconds);
            cell.rounds_until_done()
        };
        assert_eq!([1, 20, 100].map(rounds), [30, 9, MIN]);
    }

    #[test]
    fn only_the_undecided_rows_are_needed_after_the_first_rounds() {
        let mut cell = cell(&[&[STEADY, NOISY, STEADY], &[STEADY, STEADY, NOISY]]);
        cell.run_rounds(MIN - 1);
        assert_eq!(
            cell.rule.needed_metrics(&cell.progress()),
            MetricsNeedingMoreLaunches::All
        );
        cell.run_rounds(1);
        assert_eq!(
            cell.rule.needed_metrics(&cell.progress()),
            MetricsNeedingMoreLaunches::Undecided([MetricId(1), MetricId(2)].into())
        );
    }

    #[test]
    fn the_forecast_follows_the_noisiest_candidate_and_is_about_right() {
        let mut cell = cell(&[&[STEADY], &[NOISY]]);
        cell.run_rounds(20);
        let interim = cell.rule.interim_result(&cell.progress()).unwrap();
        assert_eq!(interim.side_needing_most_rounds, SideId(2));
        let ratio = interim.time_left.as_secs_f64() / (cell.rounds_until_done() - 20) as f64;
        assert!((0.8..1.2).contains(&ratio), "{ratio}");
    }
}
