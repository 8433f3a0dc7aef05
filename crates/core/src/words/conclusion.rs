//! Words the conclusion of a comparison and the outcome of the gate. The sentences also say what
//! the measurements could not rule out, so that a reader does not take a verdict for more than it
//! is.

use super::finding::unsettled;
use super::percent::FormattedChange;
use crate::analysis::gate;
use crate::model::{
    Comparison, Conclusion, Gate, GateOutcome, InconclusiveRemedy, MIN_ROUNDS_TO_PASS,
    Measurements, Record, Row, SideId, VerdictCoverage,
};
use crate::text;

/// The changes, in percent, that code layout alone might cause. It usually changes a speed by 20% at
/// most, but has made a tight loop 2.4 times as fast.
const LAYOUT_EFFECT_RANGE_PCT: std::ops::Range<f64> = -75.0..300.0;

/// Returns the sentences that explain a comparison's verdict.
pub fn conclusion(measurements: &Measurements, row: &Row, comparison: &Comparison) -> String {
    let plan = &measurements.plan;
    let candidate = row.side;
    let metric = &measurements.metrics[row.metric].name;
    let change = FormattedChange::of(comparison, plan.spec.schedule);
    let decimals = change.shown_decimals();
    let best_cells = &measurements.cells[row.cell].best_cells;
    let is_identical = plan.identical_to_baseline.contains(&candidate)
        && best_cells.first() == best_cells.get(candidate);
    let [a, b] = [SideId::A, candidate].map(|side| &plan.sides[side]);
    let is_one_build = (&a.variant, &a.label) != (&b.variant, &b.label)
        && (&a.commit, &a.build) == (&b.commit, &b.build);
    let identical_note = if is_identical {
        " Their built trees and their commands are the same."
    } else {
        ""
    };
    match &comparison.conclusion {
        Conclusion::Differs { interval, coverage } => {
            let (least, most, direction) = if interval.low_pct > 0.0 {
                (interval.low_pct, interval.high_pct, "higher")
            } else {
                (-interval.high_pct, -interval.low_pct, "lower")
            };
            let margin_clause = if most <= plan.margin_pct {
                format!(", which is inside the margin of ±{}%", plan.margin_pct)
            } else {
                String::new()
            };
            let cause = match measurements.layout_test_flag() {
                _ if is_identical => " Their built trees and their commands are the same, so \
                                      the code is not the cause."
                    .into(),
                Some(flag)
                    if !is_one_build && LAYOUT_EFFECT_RANGE_PCT.contains(&comparison.delta_pct) =>
                {
                    format!(
                        " Code layout alone can move a CPU result; to test for it, build with \
                         {flag}."
                    )
                }
                _ => String::new(),
            };
            let amount = match change.has_ratio_bounds() {
                true => format!("{} A's", change.interval()),
                false => format!("{least:.decimals$}% to {most:.decimals$}% {direction}"),
            };
            format!(
                "{candidate} is {} than A{}: its {metric} is {amount}{margin_clause}.{}{cause}",
                comparison.verdict,
                typical_launch_clause(coverage),
                coverage_sentence(coverage)
            )
        }
        Conclusion::WithinMargin { interval, coverage } => format!(
            "{candidate} is as fast as A{}: its {metric} differs by {:.decimals$}% at most, \
             inside the margin of ±{}%.{} This cannot exclude {}.{identical_note}",
            typical_launch_clause(coverage),
            interval.high_pct.max(-interval.low_pct),
            plan.margin_pct,
            coverage_sentence(coverage),
            if coverage.excludes_outliers {
                "that one side has more odd launches".to_owned()
            } else {
                undetected_slow_launches(comparison.b.launches)
            }
        ),
        Conclusion::CannotTell(remedy) => {
            format!(
                "These launches cannot tell {candidate} from A; {}.{identical_note}",
                advice(*remedy)
            )
        }
        Conclusion::TooFewLaunches {
            needed,
            more_seconds,
        } => format!(
            "Too few launches to tell a difference from noise; {needed} a side would take about \
             {} more.",
            text::seconds(*more_seconds)
        ),
        Conclusion::CutShort => "The run was cut short, so these figures are provisional.".into(),
        Conclusion::Unsettled { side, trend } => {
            format!(
                "{}; use a longer --warmup, or a longer run of the program.",
                unsettled(*side, *trend)
            )
        }
        Conclusion::ClockDisagrees {
            clock_pct,
            is_timer_changed,
        } => {
            let caveat = if *is_timer_changed {
                ""
            } else {
                ", unless the change alters the work in a round"
            };
            format!(
                "The program's counter says {:+.1}% and our own clock says {clock_pct:+.1}%: \
                 believe our clock{caveat}.",
                comparison.delta_pct
            )
        }
        Conclusion::TimerUnconfirmed => format!(
            "A and {candidate} time themselves differently, and no clock of ours confirms their \
             figures."
        ),
        Conclusion::HiddenStalls { delta_pct } => format!(
            "The figures say {:+.1}%, but they hide stalls: by the readings' mean over time it is \
             {delta_pct:+.1}%. To count stalls, use a counter, wall time or reduce = \"mean\".",
            comparison.delta_pct
        ),
        Conclusion::Doubted { checks } => format!(
            "A and {candidate} may not have done the same work, so these figures are no change of \
             speed; see the {} {} below.",
            if checks.len() == 1 { "check" } else { "checks" },
            Vec::from_iter(checks.iter().map(|check| format!("`{check}`"))).join(" and ")
        ),
        Conclusion::DependsOnTuning => format!(
            "The difference between A and {candidate} comes and goes with the picks that each side \
             keeps from tuning; to settle it, fix those picks in the code."
        ),
        Conclusion::FromResultLine => {
            "Read from the result line alone, without its launches.".into()
        }
        Conclusion::Sentence(sentence) => sentence.clone(),
    }
}

fn typical_launch_clause(coverage: &VerdictCoverage) -> &'static str {
    if coverage.excludes_outliers {
        " in a typical launch"
    } else {
        ""
    }
}

/// Returns a sentence on how much of each launch was observed, if bench stopped the launches.
fn coverage_sentence(coverage: &VerdictCoverage) -> String {
    match coverage.were_stopped && coverage.seconds > 0.0 {
        true => format!(
            " Only the first {} of each launch's readings were seen.",
            text::seconds(coverage.seconds)
        ),
        false => String::new(),
    }
}

/// Describes the slow launches that a run of this many launches could have missed. By the rule of
/// three, n launches miss an event of probability 3/n one time in twenty. `launches` is 0 for a
/// comparison read from a result line, which does not give the number.
fn undetected_slow_launches(launches: usize) -> String {
    match launches {
        0..=3 => "that some launches are slow".to_owned(),
        _ => format!("that up to 3 in {launches} launches are slow"),
    }
}

/// Returns a caveat for a gate that passed after only a few `launches` of the candidate, or `None`
/// if there were enough.
pub fn early_pass_caveat(launches: usize) -> Option<String> {
    (launches < MIN_ROUNDS_TO_PASS).then(|| {
        format!(
            "on so few rounds, the gate cannot exclude {}",
            undetected_slow_launches(launches)
        )
    })
}

pub fn gate(gate: GateOutcome, threshold_pct: f64) -> String {
    match gate {
        GateOutcome::Passed => format!("passed: not slower by more than {threshold_pct}%"),
        GateOutcome::Failed => format!("FAILED: slower by more than {threshold_pct}%"),
        GateOutcome::Undecided => {
            format!("undecided: it may or may not be slower by more than {threshold_pct}%")
        }
    }
}

/// Words the outcome of a gate that requires a gain of `min_gain_pct`.
pub fn gate_with_gain(record: &Record, gate: Gate, min_gain_pct: f64) -> String {
    let (rows, metrics) = (&record.assessment.rows, &record.measurements.metrics);
    let gain = format!("faster by more than {min_gain_pct}%");
    let loss = format!("slower by more than {}%", gate.max_loss_pct);
    match (
        gate::on_gains(record, min_gain_pct),
        gate::of_record(record, gate),
    ) {
        (_, GateOutcome::Passed) if rows.len() == 1 => format!("passed: {gain}"),
        (_, GateOutcome::Passed) => format!("passed: {gain} in a row, and {loss} in none"),
        (GateOutcome::Failed, _) => {
            let gains = rows
                .iter()
                .filter(|it| metrics[it.metric].primary)
                .flat_map(|row| {
                    let bounds =
                        gate::gain_interval(record, row).map(|it| [it.low_pct, it.high_pct]);
                    bounds
                        .into_iter()
                        .flatten()
                        .map(|it| it * metrics[row.metric].better.sign())
                });
            match gains.fold(0.0, f64::max) {
                most if most > 0.0 && most <= min_gain_pct => {
                    format!("FAILED: not {gain}, though a gain of up to {most:.2}% is not excluded")
                }
                _ => format!("FAILED: not {gain}"),
            }
        }
        (_, GateOutcome::Failed) => format!("FAILED as a whole, since a row is {loss}"),
        (GateOutcome::Passed, _) => {
            format!("undecided: {gain} in a row, but another may be {loss}")
        }
        (GateOutcome::Undecided, _) => format!("undecided: it may or may not be {gain}"),
    }
}

fn advice(remedy: InconclusiveRemedy) -> String {
    match remedy {
        InconclusiveRemedy::MoreDigits => {
            "more launches will not help unless the program prints more digits".into()
        }
        InconclusiveRemedy::MoreLaunches { per_side, seconds } if seconds > 0.0 => format!(
            "about {per_side} more launches a side ({} longer) should settle it",
            text::seconds(seconds)
        ),
        InconclusiveRemedy::MoreLaunches { per_side, .. } => {
            format!("about {per_side} more launches a side should settle it")
        }
    }
}
