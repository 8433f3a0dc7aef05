//! The one sentence that says what to conclude.

use super::Case;
use crate::record::{Comparison, Ending, letter};
use crate::stats::{Estimate, MIN_ROUNDS, Verdict};
use crate::text;

pub(super) fn sentence(case: &Case, result: &Comparison, estimate: &Estimate) -> String {
    let candidate = letter(case.side);
    let margin = case.record.settings.margin_pct;
    let Some(interval) = result.interval else {
        let more = text::seconds(case.round_s * MIN_ROUNDS.saturating_sub(estimate.rounds).max(1) as f64);
        return format!(
            "Too few launches to tell a difference from noise; {MIN_ROUNDS} a side would take about {more} more."
        );
    };
    match result.verdict {
        Verdict::Faster | Verdict::Slower => {
            let [least, most] = if interval.low_pct > 0.0 {
                [interval.low_pct, interval.high_pct]
            } else {
                [-interval.high_pct, -interval.low_pct]
            };
            let decimals = result.decimals;
            let direction = if interval.low_pct > 0.0 { "higher" } else { "lower" };
            let (verdict, name) = (result.verdict.word(), &case.metric().name);
            format!(
                "{candidate} is {verdict} than A: its {name} is {least:.decimals$}% to {most:.decimals$}% {direction}."
            )
        }
        Verdict::Same => {
            let (reach, name, decimals) =
                (interval.high_pct.max(-interval.low_pct), &case.metric().name, result.decimals);
            format!(
                "{candidate} is as fast as A: its {name} differs by {reach:.decimals$}% at most, inside the margin of ±{margin}%."
            )
        }
        _ => {
            // Narrow enough to exclude 0 or to fit the margin, whichever comes first, with room for the estimate to move.
            let wanted = 0.8 * result.delta_pct.abs().max(margin - result.delta_pct.abs());
            let advice = match case.record.confidence().rounds_for(estimate, wanted) {
                None => "more launches will not help unless the program prints more digits".to_owned(),
                Some(rounds) => {
                    let more = rounds.saturating_sub(estimate.rounds).max(2);
                    let time = Some(case.round_s * more as f64).filter(|seconds| *seconds > 0.0);
                    let time = time.map(|seconds| format!(" ({} longer)", text::seconds(seconds))).unwrap_or_default();
                    format!("about {more} more launches a side{time} should settle it")
                }
            };
            format!("These launches cannot tell {candidate} from A; {advice}.")
        }
    }
}

pub(super) fn precision_reached(case: &Case, result: &Comparison) -> Option<String> {
    let cause = match case.record.cells[case.cell].ending {
        Ending::OutOfTime => "time ran out (--max-time)",
        Ending::OutOfDigits => "the program prints too few digits for more",
        _ => return None,
    };
    let (reached, wanted) = (result.interval?.precision_pct(), case.record.settings.precision_pct);
    (reached > wanted).then(|| format!("reached ±{reached:.2}%, not the precision of ±{wanted}%: {cause}"))
}
