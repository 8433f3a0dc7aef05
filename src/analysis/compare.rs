//! One candidate against A: the figures, the verdict, and what else the launches show.

use super::pairing::Pairing;
use super::{hardware, trust};
use crate::model::{
    Comparison, Completion, Conclusion, Ending, Finding, Interval, Launch, OddLaunch, Remedy,
    Schedule, SideId, Summary, Verdict,
};
use crate::readers;
use crate::stats::{self, Confidence, Estimate, MIN_ROUNDS};

/// Drift below this is in every run, and not worth a line.
const NOTABLE_DRIFT_PCT: f64 = 1.0;

/// `None` if no launch of the candidate has one of A before it.
pub fn compare(pairing: &Pairing) -> Option<Comparison> {
    let mut comparison = by_the_figures(pairing)?;
    let unsettled = trust::unsettled(pairing, &comparison);
    let timer = trust::timer(pairing, &comparison);

    let mut warnings: Vec<Finding> = pairing
        .sides()
        .iter()
        .filter_map(|side| odd_launches(pairing, *side))
        .collect();
    warnings.extend(drift(pairing));
    warnings.extend(never_varies(&comparison));
    warnings.extend(unsettled.warning);
    warnings.extend(within_spread(pairing, &comparison));
    warnings.extend(timer.warning);
    comparison.warnings = warnings;

    comparison
        .notes
        .extend(precision_missed(pairing, comparison.interval));
    comparison.notes.extend(hardware::work_per_joule(pairing));
    comparison.notes.extend(from_the_reader(pairing));
    comparison.notes.extend(timer.notes);

    if let Some(reason) = timer.reason.or(unsettled.reason) {
        comparison.verdict = Verdict::Unreliable;
        comparison.conclusion = reason;
    } else if pairing.measurements.completion == Completion::CutShort {
        // A person chose when to stop, perhaps for what the interval showed.
        comparison.verdict = Verdict::Inconclusive;
        comparison.conclusion = Conclusion::CutShort;
    }
    Some(comparison)
}

/// What the figures say, if they can be trusted.
fn by_the_figures(pairing: &Pairing) -> Option<Comparison> {
    let plan = &pairing.measurements.plan;
    let estimate = pairing.estimate(|sample| Some(sample.value))?;
    let [a, b] = pairing.sides().map(|side| summary(pairing.values(side)));
    let delta_pct = match plan.spec.schedule {
        Schedule::Fixed { .. } => (b.median / a.median - 1.0) * 100.0,
        Schedule::Adaptive { .. } => stats::percent(estimate.log_ratio),
    };
    let interval = Confidence::of(pairing.measurements).interval(&estimate);
    let interval = interval.map(|interval| interval.widened_to(delta_pct));
    let verdict = Verdict::of(interval, pairing.metric().better, plan.margin_pct);
    let conclusion = match (interval, verdict) {
        (None, _) => Conclusion::TooFewLaunches {
            needed: MIN_ROUNDS,
            more_seconds: pairing.round_s
                * MIN_ROUNDS.saturating_sub(estimate.rounds).max(1) as f64,
        },
        (Some(interval), Verdict::Faster | Verdict::Slower) => Conclusion::Differs(interval),
        (Some(interval), Verdict::Same) => Conclusion::WithinMargin(interval),
        (Some(_), _) => Conclusion::CannotTell(remedy(pairing, &estimate, delta_pct)),
    };
    Some(Comparison {
        a,
        b,
        delta_pct,
        interval,
        verdict,
        conclusion,
        notes: Vec::new(),
        warnings: Vec::new(),
    })
}

fn summary(values: Vec<f64>) -> Summary {
    Summary {
        spread_pct: stats::spread_pct(&values),
        launches: values.len(),
        median: stats::median(values),
    }
}

fn remedy(pairing: &Pairing, estimate: &Estimate, delta_pct: f64) -> Remedy {
    // Narrow enough to exclude 0 or to fit the margin, whichever comes first, with room for the
    // estimate to move.
    let wanted_pct = 0.8
        * delta_pct
            .abs()
            .max(pairing.measurements.plan.margin_pct - delta_pct.abs());
    let Some(rounds) = Confidence::of(pairing.measurements).rounds_for(estimate, wanted_pct) else {
        return Remedy::MoreDigits;
    };
    let per_side = rounds.saturating_sub(estimate.rounds).max(2);
    Remedy::MoreLaunches {
        per_side,
        seconds: pairing.round_s * per_side as f64,
    }
}

fn precision_missed(pairing: &Pairing, interval: Option<Interval>) -> Option<Finding> {
    let reached_pct = interval?.precision_pct();
    let wanted_pct = pairing.measurements.plan.precision_pct;
    if reached_pct <= wanted_pct {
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
        Ending::NotReached | Ending::Unfinished | Ending::Done => None,
    }
}

fn from_the_reader(pairing: &Pairing) -> impl Iterator<Item = Finding> {
    let kind = readers::kind_named(pairing.measurements.plan.subject.reader.as_deref());
    let launches: Vec<&Launch> = pairing.samples.iter().map(|placed| placed.launch).collect();
    kind.notes(&launches, pairing.metric)
        .into_iter()
        .map(Finding::FromReader)
}

fn odd_launches(pairing: &Pairing, side: SideId) -> Option<Finding> {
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

fn never_varies(comparison: &Comparison) -> Option<Finding> {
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
