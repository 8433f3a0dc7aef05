//! Decides when the adaptive schedule has measured a cell for long enough: when the intervals are
//! narrow enough, or the gate has its answer. It also forecasts the remaining time for the progress
//! display. Estimates are updated incrementally, so the cost per launch hardly grows with the run.

use bench_core::model::{
    CellEnding, GateOutcome, MIN_ROUNDS_TO_PASS, Measurements, MetricId, RoundProgress, SideId,
};
use bench_core::stats::{
    self, IntervalMethod, MIN_ROUNDS_TO_REMOVE_OUTLIERS, Observation, PrecisionGoal, RatioEstimate,
    RatioEstimator, StallEvidence, StoppingRule,
};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Once a cell has been measured for this long, a gate may pass with fewer rounds than it otherwise
/// needs.
const GATE_PASS_TIME: Duration = Duration::from_secs(180);
/// Fewer rounds than this say too little about the noise to forecast when the run will end.
const MIN_ROUNDS_FOR_FORECAST: usize = 4;
/// An interval's width fluctuates, and a run ends the first time it dips below the target.
/// Forecasts allow for that by widening the target by this factor.
const FORECAST_WIDTH_FACTOR: f64 = 1.06;

/// In a suite, one row in this many may still lack the target precision when the run stops.
const ROWS_PER_STRAGGLER: usize = 5;

/// Whether a cell needs more rounds and, if not, why it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopDecision {
    KeepMeasuring,
    Stop(CellEnding),
}

/// How many rounds and how much time a cell has used so far, and how much time it has left.
#[derive(Debug, Clone, Copy)]
pub struct CellProgress {
    pub rounds: usize,
    pub round_time: Duration,
    pub spent: Duration,
    pub time_left: Duration,
}

impl CellProgress {
    /// Returns the total number of rounds after which a gate may pass.
    fn min_rounds_to_pass_gate(&self) -> usize {
        let wait = GATE_PASS_TIME.saturating_sub(self.spent);
        let by_time = wait.div_duration_f64(self.round_time).ceil() as usize;
        self.rounds.saturating_add(by_time).min(MIN_ROUNDS_TO_PASS)
    }
}

/// Returns whether to do expensive checks after this many rounds. Their cost grows with the rounds,
/// so they are done after every round at first, and then more and more rarely.
pub fn is_a_checkpoint(rounds: usize) -> bool {
    rounds.is_multiple_of((rounds / 32).next_power_of_two())
}

/// Keeps running estimates of each candidate's change in one cell, and decides from them when the
/// adaptive schedule can stop.
#[derive(Default)]
pub struct AdaptiveStopDecider {
    /// The indices of the cell's measured launches among all the run's launches.
    launch_indices: Vec<usize>,
    /// The running estimates for each candidate, and each metric that can keep the run going.
    rows: BTreeMap<(SideId, MetricId), RowAccumulator>,
}

/// The running estimates for one candidate on one metric, against the baseline.
struct RowAccumulator {
    /// Estimates the ratio of the launches' values.
    values: RatioEstimator,
    /// Estimates how the sides differ in stalls, which a launch's median reading hides.
    hidden: RatioEstimator,
}

/// The result so far for one candidate on one metric, while the run is still going.
struct InterimRow {
    side: SideId,
    metric: MetricId,
    estimate: RatioEstimate,
    hidden_work: StallEvidence,
    gate: Option<GateOutcome>,
}

impl AdaptiveStopDecider {
    /// Adds the launch at index `position` of the run's launches to the estimates.
    pub fn push(&mut self, measurements: &Measurements, position: usize) {
        self.launch_indices.push(position);
        let (plan, launch) = (&measurements.plan, &measurements.launches[position]);
        let is_gated = plan.spec.fail_if_slower_pct.is_some();
        for sample in &launch.samples {
            if !is_gated && !measurements.metrics[sample.metric].primary {
                continue;
            }
            let point = Observation::new(&measurements.launches, position, sample);
            for side in plan
                .candidates()
                .filter(|side| [SideId::A, *side].contains(&launch.side))
            {
                let row =
                    self.rows
                        .entry((side, sample.metric))
                        .or_insert_with(|| RowAccumulator {
                            values: RatioEstimator::new(plan),
                            hidden: RatioEstimator::new(plan),
                        });
                row.values.push(point);
                row.hidden
                    .push(point.with_exact_value(sample.hidden.ln_1p()));
            }
        }
    }

    fn interim_rows(
        &self,
        measurements: &Measurements,
        side: SideId,
        progress: CellProgress,
    ) -> Vec<InterimRow> {
        let plan = &measurements.plan;
        let confidence = IntervalMethod::of(measurements);
        let of_this_side = self
            .rows
            .range((side, MetricId::FIRST)..(SideId(side.0 + 1), MetricId::FIRST));
        let to_interim = |(&(_, metric), row): (&(SideId, MetricId), &RowAccumulator)| {
            let estimate = row.values.estimate()?;
            let better = measurements.metrics[metric].better;
            let gate = |threshold_pct| {
                GateOutcome::of(
                    confidence.gate_interval(&estimate, better),
                    better,
                    threshold_pct,
                )
            };
            Some(InterimRow {
                side,
                metric,
                estimate,
                hidden_work: StallEvidence::judge(&row.hidden.estimate()?, &estimate, plan),
                gate: plan.spec.fail_if_slower_pct.map(gate),
            })
        };
        // A row that the program has stopped printing would never be decided, so it is ignored. A
        // row that is skipped because it is already decided still counts.
        let is_current = |row: &InterimRow| {
            2 * row.estimate.rounds >= progress.rounds
                || is_row_decided(measurements, row, progress)
        };
        of_this_side
            .filter_map(to_interim)
            .filter(is_current)
            .collect()
    }

    /// Returns the metrics that still need more launches for at least one of `candidates`.
    pub fn undecided_metrics(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        progress: CellProgress,
    ) -> BTreeSet<MetricId> {
        let rows = candidates
            .iter()
            .flat_map(|side| self.interim_rows(measurements, *side, progress));
        rows.filter(|row| !is_row_decided(measurements, row, progress))
            .map(|row| row.metric)
            .collect()
    }

    pub fn decide(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        progress: CellProgress,
    ) -> StopDecision {
        let mut ending = CellEnding::Done;
        for &side in candidates {
            match self.decide_for(measurements, side, progress) {
                StopDecision::KeepMeasuring => return StopDecision::KeepMeasuring,
                StopDecision::Stop(CellEnding::Done) => {}
                StopDecision::Stop(other) => ending = other,
            }
        }
        StopDecision::Stop(ending)
    }

    fn decide_for(
        &self,
        measurements: &Measurements,
        side: SideId,
        progress: CellProgress,
    ) -> StopDecision {
        let confidence = IntervalMethod::of(measurements).without_suite_correction();
        let rows = self.interim_rows(measurements, side, progress);
        let mut stragglers = allowed_stragglers(measurements, &rows);
        let has_lost = any_gate_failed(&rows);
        let mut ending = CellEnding::Done;
        for row in &rows {
            let passes_too_soon = row.gate == Some(GateOutcome::Passed)
                && progress.rounds < progress.min_rounds_to_pass_gate();
            let may_hide_work = row.hidden_work == StallEvidence::Suspected;
            if row.estimate.rounds < stats::min_rounds(measurements.plan.order())
                || (!has_lost && (passes_too_soon || may_hide_work))
            {
                return StopDecision::KeepMeasuring;
            }
            let is_undecided = row.gate == Some(GateOutcome::Undecided) && !has_lost;
            if is_undecided || self.lacks_precision(measurements, row, progress.rounds) {
                if confidence.is_limited_by_digits(&row.estimate) {
                    ending = CellEnding::OutOfDigits;
                } else if is_undecided || stragglers == 0 {
                    return StopDecision::KeepMeasuring;
                } else {
                    stragglers -= 1;
                }
            }
        }
        StopDecision::Stop(ending)
    }

    /// Returns whether a row still needs a narrower interval. At checkpoints in a long run, an
    /// interval that leaves out the outlying launches is accepted too.
    fn lacks_precision(
        &self,
        measurements: &Measurements,
        row: &InterimRow,
        rounds: usize,
    ) -> bool {
        let plan = &measurements.plan;
        let is_met = |estimate: &RatioEstimate| {
            PrecisionGoal::of(plan).is_met(
                estimate,
                IntervalMethod::of(measurements)
                    .without_suite_correction()
                    .interval(estimate),
            )
        };
        if !aims_at_precision(measurements, row) || is_met(&row.estimate) {
            return false;
        }
        if rounds < MIN_ROUNDS_TO_REMOVE_OUTLIERS || !is_a_checkpoint(rounds) {
            return true;
        }
        let launches = &measurements.launches;
        let of_the_two = self
            .launch_indices
            .iter()
            .filter(|at| [SideId::A, row.side].contains(&launches[**at].side));
        let points: Vec<Observation> = of_the_two
            .filter_map(|at| {
                Some(Observation::new(
                    launches,
                    *at,
                    launches[*at].sample(row.metric)?,
                ))
            })
            .collect();
        !stats::estimate_without_outliers(plan, &points, &row.estimate)
            .is_some_and(|typical| is_met(&typical))
    }

    /// Returns the interim result and the forecast time left, for the candidate that needs the most
    /// rounds.
    pub fn standing(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        progress: CellProgress,
    ) -> Option<RoundProgress> {
        let of_side = |side: &SideId| {
            let rows = self.interim_rows(measurements, *side, progress);
            let has_lost = any_gate_failed(&rows);
            let for_the_gate = rows
                .iter()
                .map(|row| rounds_for_the_gate(measurements, row, has_lost, progress));
            let mut for_precision: Vec<usize> = rows
                .iter()
                .map(|row| rounds_for_precision(measurements, row))
                .collect();
            for_precision.sort_unstable();
            for_precision.truncate(rows.len() - allowed_stragglers(measurements, &rows));
            let needed = for_the_gate.chain(for_precision).max()?;
            Some((
                needed.max(stats::min_rounds(measurements.plan.order())),
                rows.into_iter().next()?,
            ))
        };
        let (needed, first) = candidates
            .iter()
            .rev()
            .filter_map(of_side)
            .max_by_key(|(needed, _)| *needed)?;
        let rounds_left = needed.saturating_sub(progress.rounds).max(1);
        Some(RoundProgress {
            side: first.side,
            delta_pct: stats::log_ratio_to_pct(first.estimate.log_ratio),
            interval: IntervalMethod::of(measurements)
                .without_suite_correction()
                .interval(&first.estimate)?,
            time_left: progress
                .round_time
                .saturating_mul(rounds_left as u32)
                .min(progress.time_left),
        })
    }
}

/// Returns whether a row needs no more launches. A row that seems to have changed must also show
/// that on a stricter interval, which shares the error rate among all rows and stays valid however
/// often it is checked. That is needed because skipping the row amounts to stopping on its answer.
fn is_row_decided(measurements: &Measurements, row: &InterimRow, progress: CellProgress) -> bool {
    let (plan, confidence) = (&measurements.plan, IntervalMethod::of(measurements));
    let single_row_interval = confidence
        .without_suite_correction()
        .interval(&row.estimate);
    let at_any_look = IntervalMethod {
        stopping: StoppingRule::OnDecision,
        ..confidence
    };
    let [seems_changed, is_changed] = [single_row_interval, at_any_look.interval(&row.estimate)]
        .map(|it| it.is_some_and(|it| !it.contains(0.0)));
    let has_passed =
        |gate| gate == GateOutcome::Passed && progress.rounds >= progress.min_rounds_to_pass_gate();
    row.estimate.rounds >= stats::min_rounds(plan.order())
        && seems_changed == is_changed
        && row.gate.is_none_or(has_passed)
        && (!aims_at_precision(measurements, row)
            || PrecisionGoal::of(plan).is_met(&row.estimate, single_row_interval))
}

fn any_gate_failed(rows: &[InterimRow]) -> bool {
    rows.iter().any(|row| row.gate == Some(GateOutcome::Failed))
}

fn aims_at_precision(measurements: &Measurements, row: &InterimRow) -> bool {
    let was_asked = measurements.plan.spec.schedule.precision_pct().is_some();
    measurements.metrics[row.metric].primary && (row.gate.is_none() || was_asked)
}

/// Returns how many of the noisiest rows may still lack the target precision when the run stops.
fn allowed_stragglers(measurements: &Measurements, rows: &[InterimRow]) -> usize {
    rows.iter()
        .filter(|row| aims_at_precision(measurements, row))
        .count()
        / ROWS_PER_STRAGGLER
}

/// Forecasts the total rounds needed for the interval to shrink to `half_width`, if the estimate
/// and the noise stay as they are. Returns 0 if it is too early to tell.
fn rounds_for_half_width(
    measurements: &Measurements,
    estimate: &RatioEstimate,
    half_width: f64,
) -> usize {
    let rounds = IntervalMethod::of(measurements)
        .without_suite_correction()
        .rounds_for(estimate, FORECAST_WIDTH_FACTOR * half_width);
    rounds
        .filter(|_| estimate.rounds >= MIN_ROUNDS_FOR_FORECAST)
        .unwrap_or(0)
}

fn rounds_for_precision(measurements: &Measurements, row: &InterimRow) -> usize {
    if !aims_at_precision(measurements, row) {
        return 0;
    }
    rounds_for_half_width(
        measurements,
        &row.estimate,
        PrecisionGoal::of(&measurements.plan).half_width(&row.estimate),
    )
}

/// Forecasts the total rounds needed for the gate to decide on this row, or 0 if the gate does not
/// wait for it.
fn rounds_for_the_gate(
    measurements: &Measurements,
    row: &InterimRow,
    has_lost: bool,
    progress: CellProgress,
) -> usize {
    let Some(threshold_pct) = measurements
        .plan
        .spec
        .fail_if_slower_pct
        .filter(|_| !has_lost)
    else {
        return 0;
    };
    let sign = measurements.metrics[row.metric].better.sign();
    let distance_to_threshold =
        sign * (row.estimate.log_ratio - (-sign * threshold_pct / 100.0).ln_1p());
    let before_a_pass = if distance_to_threshold > 0.0 {
        progress.min_rounds_to_pass_gate()
    } else {
        0
    };
    rounds_for_half_width(measurements, &row.estimate, distance_to_threshold.abs())
        .max(before_a_pass)
}
