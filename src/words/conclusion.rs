//! The one sentence that says what to conclude.

use super::finding::unsettled;
use super::percent::Percents;
use crate::model::{Comparison, Conclusion, Gate, Measurements, Remedy, Row};
use crate::text;

pub fn conclusion(measurements: &Measurements, row: &Row, comparison: &Comparison) -> String {
    let plan = &measurements.plan;
    let candidate = row.side;
    let metric = &measurements.metrics[row.metric].name;
    let decimals = Percents::of(comparison, plan.spec.schedule).decimals;
    match &comparison.conclusion {
        Conclusion::Differs(interval) => {
            let (least, most, direction) = if interval.low_pct > 0.0 {
                (interval.low_pct, interval.high_pct, "higher")
            } else {
                (-interval.high_pct, -interval.low_pct, "lower")
            };
            format!(
                "{candidate} is {} than A: its {metric} is {least:.decimals$}% to {most:.decimals$}% {direction}.",
                comparison.verdict
            )
        }
        Conclusion::WithinMargin(interval) => format!(
            "{candidate} is as fast as A: its {metric} differs by {:.decimals$}% at most, \
             inside the margin of ±{}%.",
            interval.high_pct.max(-interval.low_pct),
            plan.margin_pct
        ),
        Conclusion::CannotTell(remedy) => {
            format!(
                "These launches cannot tell {candidate} from A; {}.",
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
        Conclusion::FromResultLine { .. } => {
            "Read from the result line alone, without its launches.".into()
        }
        Conclusion::Stored { sentence, .. } => sentence.clone(),
    }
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
