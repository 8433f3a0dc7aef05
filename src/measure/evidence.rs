//! When the adaptive schedule has seen enough. Its cost per launch hardly grows with the run.

use crate::model::{Ending, Gate, Measurements, MetricId, ROUNDS_BEFORE_A_PASS, SideId, Standing};
use crate::stats::{
    self, Confidence, Estimate, Goal, HiddenWork, Pairs, Point, ROUNDS_BEFORE_TYPICAL, Stopping,
};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// A gate may pass on fewer rounds than it should once it has measured this long.
const TIME_BEFORE_A_PASS: Duration = Duration::from_secs(180);
/// Fewer rounds say too little of the scatter to foresee the end.
const ROUNDS_BEFORE_A_FORECAST: usize = 4;
/// The width wavers and a run ends at its first dip, which is as if its aim were so much wider.
const FIRST_DIP: f64 = 1.06;

/// A suite's noisiest rows, one in so many, are not waited for.
const ROWS_PER_STRAGGLER: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    KeepMeasuring,
    Stop(Ending),
}

/// How far a cell has come.
#[derive(Debug, Clone, Copy)]
pub struct Headway {
    pub rounds: usize,
    pub round_time: Duration,
    pub spent: Duration,
    pub time_left: Duration,
}

impl Headway {
    /// In all.
    fn rounds_before_a_pass(&self) -> usize {
        let wait = TIME_BEFORE_A_PASS.saturating_sub(self.spent);
        let by_time = wait.div_duration_f64(self.round_time).ceil() as usize;
        self.rounds
            .saturating_add(by_time)
            .min(ROUNDS_BEFORE_A_PASS)
    }
}

/// Work that grows with the rounds is done after each at first, and then ever more rarely.
pub fn is_a_checkpoint(rounds: usize) -> bool {
    rounds.is_multiple_of((rounds / 32).next_power_of_two())
}

#[derive(Default)]
pub struct Evidence {
    /// Of the cell's measured launches.
    positions: Vec<usize>,
    /// For each candidate, and each metric that the schedule waits for.
    rows: BTreeMap<(SideId, MetricId), Accumulated>,
}

struct Accumulated {
    figures: Pairs,
    hidden: Pairs,
}

/// One candidate on one metric, as it stands.
struct Look {
    side: SideId,
    metric: MetricId,
    estimate: Estimate,
    hidden_work: HiddenWork,
    gate: Option<Gate>,
}

impl Evidence {
    /// Takes in the launch at `position`.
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

    fn looks(&self, measurements: &Measurements, side: SideId, headway: Headway) -> Vec<Look> {
        let plan = &measurements.plan;
        let confidence = Confidence::of(measurements);
        let own = self
            .rows
            .range((side, MetricId::FIRST)..(SideId(side.0 + 1), MetricId::FIRST));
        let look = |(&(_, metric), row): (&(SideId, MetricId), &Accumulated)| {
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
        // A row that is no longer printed would be waited for in vain, unless it only rests.
        let is_current = |look: &Look| {
            2 * look.estimate.rounds >= headway.rounds || may_rest(measurements, look, headway)
        };
        own.filter_map(look).filter(is_current).collect()
    }

    /// The rows that more launches could tell more about, for any candidate.
    pub fn undecided(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        headway: Headway,
    ) -> BTreeSet<MetricId> {
        let looks = candidates
            .iter()
            .flat_map(|side| self.looks(measurements, *side, headway));
        looks
            .filter(|look| !may_rest(measurements, look, headway))
            .map(|look| look.metric)
            .collect()
    }

    pub fn decide(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        headway: Headway,
    ) -> Decision {
        let mut ending = Ending::Done;
        for &side in candidates {
            match self.decide_for(measurements, side, headway) {
                Decision::KeepMeasuring => return Decision::KeepMeasuring,
                Decision::Stop(Ending::Done) => {}
                Decision::Stop(other) => ending = other,
            }
        }
        Decision::Stop(ending)
    }

    fn decide_for(&self, measurements: &Measurements, side: SideId, headway: Headway) -> Decision {
        let confidence = Confidence::of(measurements).of_one_row();
        let looks = self.looks(measurements, side, headway);
        let mut stragglers = stragglers(measurements, &looks);
        let has_lost = has_lost(&looks);
        let mut ending = Ending::Done;
        for look in &looks {
            let passes_too_soon =
                look.gate == Some(Gate::Passed) && headway.rounds < headway.rounds_before_a_pass();
            let may_hide_work = look.hidden_work == HiddenWork::Suspected;
            if look.estimate.rounds < stats::min_rounds(measurements.plan.order())
                || (!has_lost && (passes_too_soon || may_hide_work))
            {
                return Decision::KeepMeasuring;
            }
            let is_undecided = look.gate == Some(Gate::Undecided) && !has_lost;
            if is_undecided || self.lacks_precision(measurements, look, headway.rounds) {
                if confidence.is_limited_by_digits(&look.estimate) {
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

    fn lacks_precision(&self, measurements: &Measurements, look: &Look, rounds: usize) -> bool {
        let plan = &measurements.plan;
        let is_met = |estimate: &Estimate| {
            Goal::of(plan).is_met(
                estimate,
                Confidence::of(measurements).of_one_row().interval(estimate),
            )
        };
        if !aims_at_precision(measurements, look) || is_met(&look.estimate) {
            return false;
        }
        if rounds < ROUNDS_BEFORE_TYPICAL || !is_a_checkpoint(rounds) {
            return true;
        }
        let launches = &measurements.launches;
        let of_the_two = self
            .positions
            .iter()
            .filter(|at| [SideId::A, look.side].contains(&launches[**at].side));
        let points: Vec<Point> = of_the_two
            .filter_map(|at| {
                Some(Point::new(
                    launches,
                    *at,
                    launches[*at].sample(look.metric)?,
                ))
            })
            .collect();
        !stats::typical(plan, &points, &look.estimate).is_some_and(|typical| is_met(&typical))
    }

    pub fn standing(
        &self,
        measurements: &Measurements,
        candidates: &[SideId],
        headway: Headway,
    ) -> Option<Standing> {
        let of_side = |side: &SideId| {
            let looks = self.looks(measurements, *side, headway);
            let has_lost = has_lost(&looks);
            let for_the_gate = looks
                .iter()
                .map(|look| rounds_for_the_gate(measurements, look, has_lost, headway));
            let mut for_precision: Vec<usize> = looks
                .iter()
                .map(|look| rounds_for_precision(measurements, look))
                .collect();
            for_precision.sort_unstable();
            for_precision.truncate(looks.len() - stragglers(measurements, &looks));
            let needed = for_the_gate.chain(for_precision).max()?;
            Some((
                needed.max(stats::min_rounds(measurements.plan.order())),
                looks.into_iter().next()?,
            ))
        };
        let (needed, first) = candidates
            .iter()
            .rev()
            .filter_map(of_side)
            .max_by_key(|(needed, _)| *needed)?;
        let rounds_left = needed.saturating_sub(headway.rounds).max(1);
        Some(Standing {
            side: first.side,
            delta_pct: stats::percent(first.estimate.log_ratio),
            interval: Confidence::of(measurements)
                .of_one_row()
                .interval(&first.estimate)?,
            time_left: headway
                .round_time
                .saturating_mul(rounds_left as u32)
                .min(headway.time_left),
        })
    }
}

/// A row that seems to have changed goes on until that holds with the error rate shared among all,
/// and at every look at once, since to rest on that answer is to stop on it.
fn may_rest(measurements: &Measurements, look: &Look, headway: Headway) -> bool {
    let (plan, confidence) = (&measurements.plan, Confidence::of(measurements));
    let own = confidence.of_one_row().interval(&look.estimate);
    let at_any_look = Confidence {
        stopping: Stopping::OnDecision,
        ..confidence
    };
    let [seems_changed, is_changed] = [own, at_any_look.interval(&look.estimate)]
        .map(|it| it.is_some_and(|it| !it.contains(0.0)));
    let has_passed =
        |gate| gate == Gate::Passed && headway.rounds >= headway.rounds_before_a_pass();
    look.estimate.rounds >= stats::min_rounds(plan.order())
        && seems_changed == is_changed
        && look.gate.is_none_or(has_passed)
        && (!aims_at_precision(measurements, look) || Goal::of(plan).is_met(&look.estimate, own))
}

fn has_lost(looks: &[Look]) -> bool {
    looks.iter().any(|look| look.gate == Some(Gate::Failed))
}

fn aims_at_precision(measurements: &Measurements, look: &Look) -> bool {
    let was_asked = measurements.plan.spec.schedule.precision_pct().is_some();
    measurements.metrics[look.metric].primary && (look.gate.is_none() || was_asked)
}

fn stragglers(measurements: &Measurements, looks: &[Look]) -> usize {
    looks
        .iter()
        .filter(|look| aims_at_precision(measurements, look))
        .count()
        / ROWS_PER_STRAGGLER
}

/// In all, if the estimate and the scatter stay as they are.
fn rounds_for(measurements: &Measurements, estimate: &Estimate, half_width: f64) -> usize {
    let rounds = Confidence::of(measurements)
        .of_one_row()
        .rounds_for(estimate, FIRST_DIP * half_width);
    rounds
        .filter(|_| estimate.rounds >= ROUNDS_BEFORE_A_FORECAST)
        .unwrap_or(0)
}

fn rounds_for_precision(measurements: &Measurements, look: &Look) -> usize {
    if !aims_at_precision(measurements, look) {
        return 0;
    }
    rounds_for(
        measurements,
        &look.estimate,
        Goal::of(&measurements.plan).half_width(&look.estimate),
    )
}

fn rounds_for_the_gate(
    measurements: &Measurements,
    look: &Look,
    has_lost: bool,
    headway: Headway,
) -> usize {
    let Some(threshold_pct) = measurements
        .plan
        .spec
        .fail_if_slower_pct
        .filter(|_| !has_lost)
    else {
        return 0;
    };
    let sign = measurements.metrics[look.metric].better.sign();
    let leeway = sign * (look.estimate.log_ratio - (-sign * threshold_pct / 100.0).ln_1p());
    let before_a_pass = if leeway > 0.0 {
        headway.rounds_before_a_pass()
    } else {
        0
    };
    rounds_for(measurements, &look.estimate, leeway.abs()).max(before_a_pass)
}
