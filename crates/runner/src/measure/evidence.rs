//! Decides when the adaptive schedule has measured a cell for long enough: when the intervals are
//! narrow enough, or the gate has its answer. It also forecasts the remaining time for the progress
//! display. Estimates are updated incrementally, so the cost per launch hardly grows with the run.

use bench_core::model::{
    Ending, Gate, Measurements, MetricId, ROUNDS_BEFORE_A_PASS, SideId, Standing,
};
use bench_core::stats::{
    self, Confidence, Estimate, Goal, HiddenWork, Pairs, Point, ROUNDS_BEFORE_TYPICAL, Stopping,
};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Once a cell has been measured for this long, a gate may pass with fewer rounds than it otherwise
/// needs.
const TIME_BEFORE_A_PASS: Duration = Duration::from_secs(180);
/// Fewer rounds than this say too little about the noise to forecast when the run will end.
const ROUNDS_BEFORE_A_FORECAST: usize = 4;
/// An interval's width fluctuates, and a run ends the first time it dips below the target.
/// Forecasts allow for that by widening the target by this factor.
const FIRST_DIP: f64 = 1.06;

/// In a suite, one row in this many may still lack the target precision when the run stops.
const ROWS_PER_STRAGGLER: usize = 5;

/// Whether a cell needs more rounds and, if not, why it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    KeepMeasuring,
    Stop(Ending),
}

/// How many rounds and how much time a cell has used so far, and how much time it has left.
#[derive(Debug, Clone, Copy)]
pub struct Headway {
    pub rounds: usize,
    pub round_time: Duration,
    pub spent: Duration,
    pub time_left: Duration,
}

impl Headway {
    /// Returns the total number of rounds after which a gate may pass.
    fn rounds_before_a_pass(&self) -> usize {
        let wait = TIME_BEFORE_A_PASS.saturating_sub(self.spent);
        let by_time = wait.div_duration_f64(self.round_time).ceil() as usize;
        self.rounds
            .saturating_add(by_time)
            .min(ROUNDS_BEFORE_A_PASS)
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
pub struct Evidence {
    /// The indices of the cell's measured launches among all the run's launches.
    positions: Vec<usize>,
    /// The running estimates for each candidate, and each metric that can keep the run going.
    rows: BTreeMap<(SideId, MetricId), Accumulated>,
}

/// The running estimates for one candidate on one metric, against the baseline.
struct Accumulated {
    /// Estimates the ratio of the launches' values.
    figures: Pairs,
    /// Estimates how the sides differ in stalls, which a launch's median reading hides.
    hidden: Pairs,
}

/// The result so far for one candidate on one metric, while the run is still going.
struct Look {
    side: SideId,
    metric: MetricId,
    estimate: Estimate,
    hidden_work: HiddenWork,
    gate: Option<Gate>,
}

impl Evidence {
    /// Adds the launch at index `position` of the run's launches to the estimates.
    pub fn push(&mut self, measurements: &Measurements, position: usize) {
        self.positions.push(position);
        let (plan, launch) = (&measurements.plan, &measurements.launches[position]);
        let is_gated = plan.spec.fail_if_slower_pct.is_some();
        for sample in &launch.samples {
            if !is_gated && !measurements.metrics[sample.metric].primary {
                continue;
            }
            let point = Point::new(&measurements.launches, position, sample);
            for side in plan
                .candidates()
                .filter(|side| [SideId::A, *side].contains(&launch.side))
            {
                let row = self
                    .rows
                    .entry((side, sample.metric))
                    .or_insert_with(|| Accumulated {
                        figures: Pairs::new(plan),
                        hidden: Pairs::new(plan),
                    });
                row.figures.push(point);
                row.hidden.push(point.holding(sample.hidden.ln_1p()));
            }
        }
    }

    fn looks(&self, measurements: &Measurements, side: SideId, progress: Headway) -> Vec<Look> {
        let plan = &measurements.plan;
        let confidence = Confidence::of(measurements);
        let of_this_side = self
            .rows
            .range((side, MetricId::FIRST)..(SideId(side.0 + 1), MetricId::FIRST));
        let to_interim = |(&(_, metric), row): (&(SideId, MetricId), &Accumulated)| {
            let estimate = row.figures.estimate()?;
            let better = measurements.metrics[metric].better;
            let gate = |threshold_pct| {
                Gate::of(
                    confidence.for_a_gate(&estimate, better),
                    better,
                    threshold_pct,
                )
            };
            Some(Look {
                side,
                metric,
                estimate,
                hidden_work: HiddenWork::judge(&row.hidden.estimate()?, &estimate, plan),
                gate: plan.spec.fail_if_slower_pct.map(gate),
            })
        };
        // A row that the program has stopped printing would never be decided, so it is ignored. A
        // row that is skipped because it is already decided still counts.
        let is_current = |row: &Look| {
            2 * row.estimate.rounds >= progress.rounds || may_rest(measurements, row, progress)
        };
        of_this_side
            .filter_map(to_interim)
            .filter(is_current)
            .collect()
    }

    /// Returns the metrics that still need more launches for at least one of `candidates`.
    pub fn undecided(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        progress: Headway,
    ) -> BTreeSet<MetricId> {
        let rows = candidates
            .iter()
            .flat_map(|side| self.looks(measurements, *side, progress));
        rows.filter(|row| !may_rest(measurements, row, progress))
            .map(|row| row.metric)
            .collect()
    }

    pub fn decide(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        progress: Headway,
    ) -> Decision {
        let mut ending = Ending::Done;
        for &side in candidates {
            match self.decide_for(measurements, side, progress) {
                Decision::KeepMeasuring => return Decision::KeepMeasuring,
                Decision::Stop(Ending::Done) => {}
                Decision::Stop(other) => ending = other,
            }
        }
        Decision::Stop(ending)
    }

    fn decide_for(&self, measurements: &Measurements, side: SideId, progress: Headway) -> Decision {
        let confidence = Confidence::of(measurements).of_one_row();
        let rows = self.looks(measurements, side, progress);
        let mut stragglers = stragglers(measurements, &rows);
        let has_lost = has_lost(&rows);
        let mut ending = Ending::Done;
        for row in &rows {
            let passes_too_soon =
                row.gate == Some(Gate::Passed) && progress.rounds < progress.rounds_before_a_pass();
            let may_hide_work = row.hidden_work == HiddenWork::Suspected;
            if row.estimate.rounds < stats::min_rounds(measurements.plan.order())
                || (!has_lost && (passes_too_soon || may_hide_work))
            {
                return Decision::KeepMeasuring;
            }
            let is_undecided = row.gate == Some(Gate::Undecided) && !has_lost;
            if is_undecided || self.lacks_precision(measurements, row, progress.rounds) {
                if confidence.is_limited_by_digits(&row.estimate) {
                    ending = Ending::OutOfDigits;
                } else if is_undecided || stragglers == 0 {
                    return Decision::KeepMeasuring;
                } else {
                    stragglers -= 1;
                }
            }
        }
        Decision::Stop(ending)
    }

    /// Returns whether a row still needs a narrower interval. At checkpoints in a long run, an
    /// interval that leaves out the outlying launches is accepted too.
    fn lacks_precision(&self, measurements: &Measurements, row: &Look, rounds: usize) -> bool {
        let plan = &measurements.plan;
        let is_met = |estimate: &Estimate| {
            Goal::of(plan).is_met(
                estimate,
                Confidence::of(measurements).of_one_row().interval(estimate),
            )
        };
        if !aims_at_precision(measurements, row) || is_met(&row.estimate) {
            return false;
        }
        if rounds < ROUNDS_BEFORE_TYPICAL || !is_a_checkpoint(rounds) {
            return true;
        }
        let launches = &measurements.launches;
        let of_the_two = self
            .positions
            .iter()
            .filter(|at| [SideId::A, row.side].contains(&launches[**at].side));
        let points: Vec<Point> = of_the_two
            .filter_map(|at| Some(Point::new(launches, *at, launches[*at].sample(row.metric)?)))
            .collect();
        !stats::typical(plan, &points, &row.estimate).is_some_and(|typical| is_met(&typical))
    }

    /// Returns the interim result and the forecast time left, for the candidate that needs the most
    /// rounds.
    pub fn standing(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        progress: Headway,
    ) -> Option<Standing> {
        let of_side = |side: &SideId| {
            let rows = self.looks(measurements, *side, progress);
            let has_lost = has_lost(&rows);
            let for_the_gate = rows
                .iter()
                .map(|row| rounds_for_the_gate(measurements, row, has_lost, progress));
            let mut for_precision: Vec<usize> = rows
                .iter()
                .map(|row| rounds_for_precision(measurements, row))
                .collect();
            for_precision.sort_unstable();
            for_precision.truncate(rows.len() - stragglers(measurements, &rows));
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
        Some(Standing {
            side: first.side,
            delta_pct: stats::percent(first.estimate.log_ratio),
            interval: Confidence::of(measurements)
                .of_one_row()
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
fn may_rest(measurements: &Measurements, row: &Look, progress: Headway) -> bool {
    let (plan, confidence) = (&measurements.plan, Confidence::of(measurements));
    let single_row_interval = confidence.of_one_row().interval(&row.estimate);
    let at_any_look = Confidence {
        stopping: Stopping::OnDecision,
        ..confidence
    };
    let [seems_changed, is_changed] = [single_row_interval, at_any_look.interval(&row.estimate)]
        .map(|it| it.is_some_and(|it| !it.contains(0.0)));
    let has_passed =
        |gate| gate == Gate::Passed && progress.rounds >= progress.rounds_before_a_pass();
    row.estimate.rounds >= stats::min_rounds(plan.order())
        && seems_changed == is_changed
        && row.gate.is_none_or(has_passed)
        && (!aims_at_precision(measurements, row)
            || Goal::of(plan).is_met(&row.estimate, single_row_interval))
}

fn has_lost(rows: &[Look]) -> bool {
    rows.iter().any(|row| row.gate == Some(Gate::Failed))
}

fn aims_at_precision(measurements: &Measurements, row: &Look) -> bool {
    let was_asked = measurements.plan.spec.schedule.precision_pct().is_some();
    measurements.metrics[row.metric].primary && (row.gate.is_none() || was_asked)
}

/// Returns how many of the noisiest rows may still lack the target precision when the run stops.
fn stragglers(measurements: &Measurements, rows: &[Look]) -> usize {
    rows.iter()
        .filter(|row| aims_at_precision(measurements, row))
        .count()
        / ROWS_PER_STRAGGLER
}

/// Forecasts the total rounds needed for the interval to shrink to `half_width`, if the estimate
/// and the noise stay as they are. Returns 0 if it is too early to tell.
fn rounds_for(measurements: &Measurements, estimate: &Estimate, half_width: f64) -> usize {
    let rounds = Confidence::of(measurements)
        .of_one_row()
        .rounds_for(estimate, FIRST_DIP * half_width);
    rounds
        .filter(|_| estimate.rounds >= ROUNDS_BEFORE_A_FORECAST)
        .unwrap_or(0)
}

fn rounds_for_precision(measurements: &Measurements, row: &Look) -> usize {
    if !aims_at_precision(measurements, row) {
        return 0;
    }
    rounds_for(
        measurements,
        &row.estimate,
        Goal::of(&measurements.plan).half_width(&row.estimate),
    )
}

/// Forecasts the total rounds needed for the gate to decide on this row, or 0 if the gate does not
/// wait for it.
fn rounds_for_the_gate(
    measurements: &Measurements,
    row: &Look,
    has_lost: bool,
    progress: Headway,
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
        progress.rounds_before_a_pass()
    } else {
        0
    };
    rounds_for(measurements, &row.estimate, distance_to_threshold.abs()).max(before_a_pass)
}
