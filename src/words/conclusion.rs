//! What to conclude, and what was not shown.

use super::finding::unsettled;
use super::percent::Percents;
use crate::model::{
    Comparison, Conclusion, Gate, Measurements, ROUNDS_BEFORE_A_PASS, Remedy, Row, SideId, Sight,
};
use crate::text;

/// The layout of code was seen to be worth 20%. It does not double or halve a speed.
const LAYOUT_MAY_EXPLAIN: std::ops::Range<f64> = -50.0..100.0;

pub fn conclusion(measurements: &Measurements, row: &Row, comparison: &Comparison) -> String {
    let plan = &measurements.plan;
    let candidate = row.side;
    let metric = &measurements.metrics[row.metric].name;
    let decimals = Percents::of(comparison, plan.spec.schedule).decimals;
    let winners = &measurements.cells[row.cell].winners;
    let is_a_twin = plan.twins.contains(&candidate) && winners.first() == winners.get(candidate);
    let [a, b] = [SideId::A, candidate].map(|side| &plan.sides[side]);
    let is_one_build = a.variant != b.variant && (&a.commit, &a.build) == (&b.commit, &b.build);
    let twins = if is_a_twin {
        " Their built trees and their commands are the same."
    } else {
        ""
    };
    match &comparison.conclusion {
        Conclusion::Differs(interval, sight) => {
            let (least, most, direction) = if interval.low_pct > 0.0 {
                (interval.low_pct, interval.high_pct, "higher")
            } else {
                (-interval.high_pct, -interval.low_pct, "lower")
            };
            let inside = if most <= plan.margin_pct {
                format!(", which is inside the margin of ±{}%", plan.margin_pct)
            } else {
                String::new()
            };
            let cause = match plan.alignment_flag {
                _ if is_a_twin => " Their built trees and their commands are the same, so the code is not the cause.".into(),
                Some(flag) if !is_one_build && LAYOUT_MAY_EXPLAIN.contains(&comparison.delta_pct) => {
                    format!(" Code layout alone can move a CPU result; to test for it, build with {flag}.")
                }
                _ => String::new(),
            };
            format!(
                "{candidate} is {} than A{}: its {metric} is {least:.decimals$}% to {most:.decimals$}% {direction}{inside}.{}{cause}",
                comparison.verdict,
                typically(sight),
                seen(sight)
            )
        }
        Conclusion::WithinMargin(interval, sight) => format!(
            "{candidate} is as fast as A{}: its {metric} differs by {:.decimals$}% at most, \
             inside the margin of ±{}%.{} This cannot exclude {}.{twins}",
            typically(sight),
            interval.high_pct.max(-interval.low_pct),
            plan.margin_pct,
            seen(sight),
            if sight.is_of_typical_launches {
                "that one side has more odd launches".to_owned()
            } else {
                not_excluded(comparison.b.launches)
            }
        ),
        Conclusion::CannotTell(remedy) => {
            format!(
                "These launches cannot tell {candidate} from A; {}.{twins}",
                advice(*remedy)
            )
        }
        Conclusion::TooFewLaunches {
            needed,
            more_seconds,
        } => format!(
            "Too few launches to tell a difference from noise; {needed} a side would take about {} more.",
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
            "A and {candidate} time themselves differently, and no clock of ours confirms their figures."
        ),
        Conclusion::HiddenWork { delta_pct } => format!(
            "The figures say {:+.1}%, but they hide stalls: by the readings' mean over time it is \
             {delta_pct:+.1}%. To count stalls, use a counter, wall time or reduce = \"mean\".",
            comparison.delta_pct
        ),
        Conclusion::FromResultLine { .. } => {
            "Read from the result line alone, without its launches.".into()
        }
        Conclusion::Stored { sentence, .. } => sentence.clone(),
    }
}

fn typically(sight: &Sight) -> &'static str {
    if sight.is_of_typical_launches {
        " in a typical launch"
    } else {
        ""
    }
}

fn seen(sight: &Sight) -> String {
    let seconds = text::seconds(sight.seconds);
    match sight {
        Sight { seconds: 0.0, .. } => String::new(),
        Sight {
            were_stopped: true, ..
        } => format!(" Only the first {seconds} of each launch's readings were seen."),
        Sight { seconds: ..1.0, .. } => " Each launch was seen whole, and took under 1s.".into(),
        _ => format!(" Each launch was seen whole, and took {seconds}."),
    }
}

/// So many launches miss, one time in twenty, what happens in three of them on average. A result
/// line does not tell their number, which is then 0.
fn not_excluded(launches: usize) -> String {
    match launches {
        0..=3 => "that some launches are slow".to_owned(),
        _ => format!("slow launches rarer than 3 in {launches}"),
    }
}

/// For a gate that passed on so many of the candidate's `launches`, if they are few.
pub fn early_pass(launches: usize) -> Option<String> {
    (launches < ROUNDS_BEFORE_A_PASS).then(|| {
        format!(
            "on so few rounds, the gate cannot exclude {}",
            not_excluded(launches)
        )
    })
}

pub fn gate(gate: Gate, threshold_pct: f64) -> String {
    match gate {
        Gate::Passed => format!("passed: not slower by more than {threshold_pct}%"),
        Gate::Failed => format!("FAILED: slower by more than {threshold_pct}%"),
        Gate::Undecided => {
            format!("undecided: it may or may not be slower by more than {threshold_pct}%")
        }
    }
}

fn advice(remedy: Remedy) -> String {
    match remedy {
        Remedy::MoreDigits => {
            "more launches will not help unless the program prints more digits".into()
        }
        Remedy::MoreLaunches { per_side, seconds } if seconds > 0.0 => format!(
            "about {per_side} more launches a side ({} longer) should settle it",
            text::seconds(seconds)
        ),
        Remedy::MoreLaunches { per_side, .. } => {
            format!("about {per_side} more launches a side should settle it")
        }
    }
}
