//! One candidate against A: the figures, the verdict, and what else the launches show.

use super::pairing::Pairing;
use super::{hardware, trust, usage};
use crate::model::{
    Better, Comparison, Completion, Conclusion, Ending, Finding, Interval, Launch, OddLaunch,
    Remedy, Sample, Schedule, SideId, Sight, Summary, Verdict,
};
use crate::readers;
use crate::stats::{self, Confidence, Estimate, Goal};

/// Drift below this is in every run, and not worth a line.
const NOTABLE_DRIFT_PCT: f64 = 1.0;

/// `None` if the two have no round in common.
pub fn compare(pairing: &Pairing) -> Option<Comparison> {
    let of_all = pairing.of_the_figures()?;
    if of_all.is_linear {
        let mut comparison = by_the_figures(pairing, &of_all, None, false);
        let has_risen = comparison.a.median == 0.0 && comparison.b.median > 0.0;
        comparison
            .notes
            .extend(has_risen.then_some(Finding::FromZero));
        return Some(unless_cut_short(pairing, comparison));
    }
    let typical = typical(pairing, &of_all);
    let estimate = typical.unwrap_or(of_all);
    let judge =
        |also_possible| by_the_figures(pairing, &estimate, also_possible, typical.is_some());
    let mut comparison = judge(None);
    let stalls = trust::stalls(pairing, &estimate, comparison.verdict).unwrap_or_default();
    if stalls.also_possible.is_some() {
        comparison = judge(stalls.also_possible);
    }
    if typical.is_some() {
        let with_all = by_the_figures(pairing, &of_all, comparison.interval, false);
        comparison.gate_interval = with_all.gate_interval.or(with_all.interval);
    }
    let unsettled = trust::unsettled(pairing, &comparison);
    let timer = trust::timer(pairing, &comparison);

    let mut warnings: Vec<Finding> = pairing
        .sides()
        .iter()
        .filter_map(|side| odd_launches(pairing, *side, typical.is_none()))
        .collect();
    warnings.extend(drift(pairing));
    warnings.extend(estimate.carry_over.map(|carry_over| Finding::CarryOver {
        side: pairing.candidate,
        pct: stats::percent(carry_over),
    }));
    warnings.extend(stalls.warning);
    warnings.extend(never_varies(pairing, &comparison));
    warnings.extend(unsettled.warning);
    warnings.extend(within_spread(pairing, &comparison));
    warnings.extend(timer.warning);
    comparison.warnings = warnings;

    comparison
        .notes
        .extend(precision_missed(pairing, &estimate, comparison.interval));
    comparison.notes.extend(hardware::work_per_joule(pairing));
    comparison.notes.extend(usage::changes(pairing));
    comparison.notes.extend(from_the_reader(pairing));
    comparison.notes.extend(timer.notes);

    if let Some(reason) = timer.reason.or(unsettled.reason).or(stalls.reason) {
        comparison.verdict = Verdict::Unreliable;
        comparison.conclusion = reason;
        return Some(comparison);
    }
    Some(unless_cut_short(pairing, comparison))
}

/// A person chose when to stop, perhaps for what the interval showed.
fn unless_cut_short(pairing: &Pairing, mut comparison: Comparison) -> Comparison {
    if pairing.measurements.completion == Completion::CutShort {
        comparison.verdict = Verdict::Inconclusive;
        comparison.conclusion = Conclusion::CutShort;
    }
    comparison
}

/// Only where odd launches keep the comparison from its goal.
fn typical(pairing: &Pairing, of_all: &Estimate) -> Option<Estimate> {
    let plan = &pairing.measurements.plan;
    let interval = |estimate: &Estimate| pairing.confidence.of_one_row().interval(estimate);
    let with_all = interval(of_all)?;
    if of_all.rounds < stats::ROUNDS_BEFORE_TYPICAL || Goal::of(plan).is_met(of_all, Some(with_all))
    {
        return None;
    }
    let points: Vec<_> = pairing.points(|sample| Some(sample.value)).collect();
    let typical = stats::typical(plan, &points, of_all)?;
    let is_narrower = interval(&typical)?.precision_pct() < with_all.precision_pct();
    is_narrower.then_some(typical)
}

fn sight(pairing: &Pairing, is_of_typical_launches: bool) -> Sight {
    let state = &pairing.measurements.cells[pairing.cell];
    let watched = state.warmup_s.zip(state.window_s);
    let whole = || {
        stats::median(
            pairing
                .of_side(pairing.candidate)
                .map(|it| it.launch.seconds),
        )
    };
    Sight {
        seconds: match watched {
            Some((warmup, window)) => warmup + window,
            // An imported log does not say whether the program ended by itself.
            None if pairing.measurements.plan.turns.is_none() => 0.0,
            None => whole(),
        },
        were_stopped: watched.is_some(),
        is_of_typical_launches,
    }
}

/// What the figures say, if they can be trusted.
fn by_the_figures(
    pairing: &Pairing,
    estimate: &Estimate,
    also_possible: Option<Interval>,
    is_of_typical_launches: bool,
) -> Comparison {
    let plan = &pairing.measurements.plan;
    let [a, b] = pairing.sides().map(|side| summary(pairing.values(side)));
    let delta_pct = match plan.spec.schedule {
        Schedule::Fixed { .. } if estimate.is_linear => {
            (b.median - a.median) / pairing.base() * 100.0
        }
        Schedule::Fixed { .. } => (b.median / a.median - 1.0) * 100.0,
        Schedule::Adaptive { .. } => estimate.percent(estimate.log_ratio),
    };
    let widened = |it: Interval| {
        it.widened_to(delta_pct)
            .covering(also_possible.unwrap_or(it))
    };
    let interval = pairing.confidence.interval(estimate).map(widened);
    let sight = sight(pairing, is_of_typical_launches);
    let needed = stats::min_rounds(plan.order()).max(estimate.rounds + 1);
    let verdict = Verdict::of(interval, pairing.metric().better, plan.margin_pct);
    let conclusion = match (interval, verdict) {
        (None, _) => Conclusion::TooFewLaunches {
            needed,
            more_seconds: pairing.round_s * (needed - estimate.rounds) as f64,
        },
        (Some(interval), Verdict::Faster | Verdict::Slower) => Conclusion::Differs(interval, sight),
        (Some(interval), Verdict::Same) => Conclusion::WithinMargin(interval, sight),
        (Some(_), _) => Conclusion::CannotTell(remedy(pairing, estimate, delta_pct)),
    };
    // A suite's other rows already have the interval that decides a gate.
    let is_a_suites_loss = verdict == Verdict::Slower && pairing.measurements.is_a_suite();
    let for_a_gate =
        Confidence::of(pairing.measurements).for_a_gate(estimate, pairing.metric().better);
    Comparison {
        gate_interval: for_a_gate.filter(|_| is_a_suites_loss).map(widened),
        a,
        b,
        delta_pct,
        interval,
        verdict,
        conclusion,
        notes: Vec::new(),
        warnings: Vec::new(),
    }
}

fn summary(values: Vec<f64>) -> Summary {
    Summary {
        spread_pct: stats::spread_pct(&values),
        launches: values.len(),
        median: stats::median(values),
    }
}

fn remedy(pairing: &Pairing, estimate: &Estimate, delta_pct: f64) -> Remedy {
    // Narrow enough to exclude 0 or to fit the margin, whichever comes first.
    let wanted_pct = delta_pct
        .abs()
        .max(pairing.measurements.plan.margin_pct - delta_pct.abs());
    let wanted = wanted_pct / 100.0 / estimate.log_ratio.exp().min(2.0);
    // A suite's row that seems to have changed must show it with the error rate shared.
    let own = pairing.confidence.of_one_row();
    let seems_changed = own.interval(estimate).is_some_and(|it| !it.contains(0.0));
    let confidence = if seems_changed {
        pairing.confidence
    } else {
        own
    };
    let Some(rounds) = confidence.rounds_for(estimate, wanted) else {
        return Remedy::MoreDigits;
    };
    // A result that is nearly there is often so by luck, which a launch or two more will not repeat.
    let per_side = rounds
        .saturating_sub(estimate.rounds)
        .max(estimate.rounds / 3)
        .max(2);
    Remedy::MoreLaunches {
        per_side,
        seconds: pairing.round_s * per_side as f64,
    }
}

fn precision_missed(
    pairing: &Pairing,
    estimate: &Estimate,
    interval: Option<Interval>,
) -> Option<Finding> {
    let reached_pct = interval?.precision_pct();
    let wanted_pct = pairing.measurements.plan.precision_pct;
    if Goal::of(&pairing.measurements.plan).is_met(estimate, interval) {
        return None;
    }
    match pairing.measurements.cells[pairing.cell].ending {
        Ending::OutOfTime => Some(Finding::OutOfTime {
            reached_pct,
            wanted_pct,
        }),
        Ending::OutOfDigits => Some(Finding::OutOfDigits {
            reached_pct,
            wanted_pct,
        }),
        Ending::NotReached | Ending::Unfinished | Ending::Done | Ending::Dropped => None,
    }
}

fn from_the_reader(pairing: &Pairing) -> impl Iterator<Item = Finding> {
    let kind = readers::kind_named(pairing.measurements.plan.subject.reader.as_deref());
    let launches: Vec<&Launch> = pairing.samples.iter().map(|placed| placed.launch).collect();
    kind.notes(&launches, pairing.metric)
        .into_iter()
        .map(Finding::FromReader)
}

fn odd_launches(pairing: &Pairing, side: SideId, are_kept: bool) -> Option<Finding> {
    let values = pairing.values(side);
    let odd = stats::odd_ones(&values);
    if odd.is_empty() {
        return None;
    }
    let median = stats::median(values.iter().copied());
    let launches = odd.into_iter().map(|index| OddLaunch {
        number: index + 1,
        from_median_pct: (values[index] / median - 1.0) * 100.0,
    });
    Some(Finding::OddLaunches {
        side,
        launches: launches.collect(),
        are_kept,
    })
}

fn drift(pairing: &Pairing) -> Option<Finding> {
    let points = pairing.sides().map(|side| {
        let own = pairing.of_side(side);
        own.map(|placed| (placed.position as f64, placed.sample.value.ln()))
            .collect()
    });
    let pct = stats::percent(stats::drift(&points)?);
    (pct.abs() >= NOTABLE_DRIFT_PCT).then_some(Finding::Drift { pct })
}

/// An exact count need not.
fn never_varies(pairing: &Pairing, comparison: &Comparison) -> Option<Finding> {
    let is_a_count = |sample: &Sample| sample.step == 0.0 && sample.value.fract() == 0.0;
    if pairing.metric().better == Better::Lower && is_a_count(pairing.samples[0].sample) {
        return None;
    }
    let Comparison { a, b, .. } = comparison;
    let is_constant = a.median == b.median && a.spread_pct.max(b.spread_pct) == 0.0;
    (a.launches > 2 && is_constant).then_some(Finding::NeverVaries)
}

/// The spread grows with the number of launches, so on the adaptive schedule it only explains a
/// lack of verdict.
fn within_spread(pairing: &Pairing, comparison: &Comparison) -> Option<Finding> {
    let may_be_noise = comparison.verdict == Verdict::Inconclusive;
    if !may_be_noise && !pairing.measurements.plan.spec.schedule.is_fixed() {
        return None;
    }
    let spread_pct = comparison.a.spread_pct.max(comparison.b.spread_pct);
    let is_within = comparison.a.launches > 1 && comparison.delta_pct.abs() <= spread_pct;
    is_within.then_some(Finding::WithinSpread {
        spread_pct,
        may_be_noise,
    })
}
