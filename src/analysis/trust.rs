//! Reasons not to believe the numbers. A function that returns one makes the verdict `unreliable`.

use super::Case;
use crate::record::{Comparison, letter};
use crate::stats::{self, Confidence, Stopping, Verdict};

/// An honest counter and our clock were seen to differ by up to 0.53% in a launch.
const CLOCK_TOLERANCE_PCT: f64 = 1.0;
const UNSETTLED: f64 = 0.05;
const FEW_MATCHES: u64 = 1000;

pub(super) fn timer(case: &Case, result: &mut Comparison) -> Option<String> {
    if case.metric().our_clock {
        return None;
    }
    let changed = case.record.sides[case.side].changed_timers.join(", ");
    let candidate = letter(case.side);
    let advice = case.record.subject.timer_advice.as_deref();
    let reason = match cross_check(case, result, !changed.is_empty()) {
        Some(Err(clock_pct)) => {
            let caveat = if changed.is_empty() { ", unless the change alters the work in a round" } else { "" };
            if changed.is_empty() {
                result.notes.extend(advice.map(|advice| format!("to settle it, use {advice}")));
            }
            Some(format!(
                "The program's counter says {:+.1}% and our own clock says {clock_pct:+.1}%: believe our clock{caveat}.",
                result.delta_pct
            ))
        }
        Some(Ok(())) => None,
        None if changed.is_empty() => None,
        None => {
            Some(format!("A and {candidate} time themselves differently, and no clock of ours confirms their figures."))
        }
    };
    if !changed.is_empty() {
        let consequence = match reason {
            None => "but our own clock confirms the result",
            Some(_) => "so their own figures may not be comparable",
        };
        let advice = advice.unwrap_or("a metric of kind \"wall\" or \"counter\"");
        result.warnings.push(format!(
            "{changed} differs between A and {candidate}, {consequence}; to do without it use {advice}, or a baseline with the same timer"
        ));
    }
    reason
}

/// Whether our clock bears the counter out; if not, the change by our clock.
fn cross_check(case: &Case, result: &mut Comparison, timer_changed: bool) -> Option<Result<(), f64>> {
    let by_clock = case.estimate(|sample| sample.by_our_clock)?;
    let gap = case.estimate(|sample| Some(sample.value / sample.by_our_clock?))?;
    let alarm = Confidence { stopping: Stopping::OnWidth, comparisons: 1 };
    let significant = alarm.interval(&gap).is_some_and(|interval| !interval.contains(0.0));
    let large = stats::percent(gap.log_ratio).abs() > CLOCK_TOLERANCE_PCT;
    let interval = case.record.confidence().interval(&by_clock);
    let clock_verdict = Verdict::of(interval, case.metric().better, case.record.settings.margin_pct);
    let claims_a_change = matches!(result.verdict, Verdict::Faster | Verdict::Slower);
    // A changed timer must be confirmed; an unchanged one must be caught out.
    let disagrees = match timer_changed {
        true => large || (significant && claims_a_change && clock_verdict != result.verdict),
        false => large && significant,
    };
    let clock_pct = stats::percent(by_clock.log_ratio);
    let bounds = interval.map(|it| format!(" ({:+.1}% to {:+.1}%)", it.low_pct, it.high_pct)).unwrap_or_default();
    result.notes.push(format!("by our own clock: {clock_pct:+.1}%{bounds}"));
    Some(if disagrees { Err(clock_pct) } else { Ok(()) })
}

pub(super) fn unsettled(case: &Case, result: &mut Comparison) -> Option<String> {
    let [a, b] = [0, case.side].map(|side| {
        let trends: Vec<f64> = case.of_side(side).map(|(_, _, sample)| sample.trend).collect();
        let usual = stats::median(trends.iter().copied());
        let like_it = trends.iter().filter(|trend| *trend * usual > 0.0).count();
        if like_it * 4 >= trends.len() * 3 { usual } else { 0.0 }
    });
    let (side, trend) = if a.abs() >= b.abs() { (0, a) } else { (case.side, b) };
    if trend.abs() < UNSETTLED {
        return None;
    }
    let moved =
        format!("{}'s speed had not settled: it moved by {:+.0}% inside its launches", letter(side), trend * 100.0);
    // What both sides share, or what is small beside the difference, cannot turn the result over.
    if (a - b).abs() > UNSETTLED.max((result.b.median / result.a.median).ln().abs() / 2.0) {
        return Some(format!("{moved}; use a longer --warmup, or a longer run of the program."));
    }
    result.warnings.push(moved);
    None
}

pub(super) fn match_checks(case: &Case) -> Vec<String> {
    let matches = || case.samples.iter().filter_map(|(_, launch, _)| launch.matches);
    let printed: u64 = matches().map(|matches| matches.printed).sum();
    let overflow: u64 = matches().map(|matches| matches.overflow).sum();
    let derived: u64 = matches().map(|matches| matches.derived).sum();
    let mut notes = Vec::new();
    if printed > 0 {
        let share = 100.0 * overflow as f64 / (printed + overflow) as f64;
        notes.push(format!(
            "matches: {printed} printed, checked for mask and duplicates; {derived} checked against the key; \
             {overflow} more ({share:.0}% of all) only counted"
        ));
    }
    let events = case.of_side(0).map(|(_, _, sample)| sample.events).sum::<Option<u64>>();
    if let Some(events) = events.filter(|events| *events < FEW_MATCHES) {
        notes.push(format!(
            "A's figure rests on only {events} matches; each digit less in --mask gives 16 times as many"
        ));
    }
    notes
}
