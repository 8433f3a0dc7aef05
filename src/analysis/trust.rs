//! Reasons not to believe the figures.

use super::pairing::Pairing;
use crate::model::{Clock, Comparison, Conclusion, Finding, Interval, SideId, Verdict};
use crate::stats::{self, Confidence, Estimate, HiddenWork, Pairs, Stopping};

/// An honest counter and our clock were seen to differ by up to 0.53% in a launch.
const CLOCK_TOLERANCE_PCT: f64 = 1.0;
const UNSETTLED: f64 = 0.05;

#[derive(Default)]
pub struct Doubt {
    /// Makes the verdict `unreliable`.
    pub reason: Option<Conclusion>,
    pub warning: Option<Finding>,
    pub notes: Vec<Finding>,
    /// What the interval must cover too.
    pub also_possible: Option<Interval>,
}

/// The change by our own clock, beside the one that the program reports.
struct CrossCheck {
    delta_pct: f64,
    interval: Option<Interval>,
    disagrees: bool,
}

pub fn timer(pairing: &Pairing, comparison: &Comparison) -> Doubt {
    let mut doubt = Doubt::default();
    if pairing.metric().clock == Clock::Ours {
        return doubt;
    }
    let plan = &pairing.measurements.plan;
    let files = &plan.sides[pairing.candidate].changed_timers;
    let advice = plan.subject.timer_advice.clone();
    let is_timer_changed = !files.is_empty();
    match cross_check(pairing, comparison.verdict, is_timer_changed) {
        Some(CrossCheck {
            delta_pct,
            interval,
            disagrees,
        }) => {
            doubt.notes.push(Finding::ByOurClock {
                delta_pct,
                interval,
            });
            if disagrees {
                doubt.reason = Some(Conclusion::ClockDisagrees {
                    clock_pct: delta_pct,
                    is_timer_changed,
                });
            }
        }
        None if is_timer_changed => doubt.reason = Some(Conclusion::TimerUnconfirmed),
        None => {}
    }
    if is_timer_changed {
        doubt.warning = Some(Finding::TimerDiffers {
            side: pairing.candidate,
            files: files.clone(),
            is_confirmed: doubt.reason.is_none(),
            advice,
        });
    } else if doubt.reason.is_some() {
        doubt
            .notes
            .extend(advice.map(|advice| Finding::TimerAdvice { advice }));
    }
    doubt
}

fn cross_check(pairing: &Pairing, verdict: Verdict, is_timer_changed: bool) -> Option<CrossCheck> {
    let by_clock = pairing.estimate(|sample| sample.by_our_clock)?;
    let gap = pairing.estimate(|sample| Some(sample.value / sample.by_our_clock?))?;
    let alarm = Confidence {
        order: pairing.measurements.plan.order(),
        stopping: Stopping::OnWidth,
        comparisons: 1,
        rows: 1.0,
    };
    let is_significant = alarm
        .interval(&gap)
        .is_some_and(|interval| !interval.contains(0.0));
    let is_large = stats::percent(gap.log_ratio).abs() > CLOCK_TOLERANCE_PCT;
    let interval = pairing.confidence.interval(&by_clock);
    let clock_verdict = Verdict::of(
        interval,
        pairing.metric().better,
        pairing.measurements.plan.margin_pct,
    );
    // A changed timer must be confirmed; an unchanged one must be caught out.
    let disagrees = if is_timer_changed {
        is_large || (is_significant && verdict.is_a_change() && clock_verdict != verdict)
    } else {
        is_large && is_significant
    };
    Some(CrossCheck {
        delta_pct: stats::percent(by_clock.log_ratio),
        interval,
        disagrees,
    })
}

/// Holds the medians of the readings, which gave `estimate` and `verdict`, to their mean over time.
pub fn stalls(pairing: &Pairing, estimate: &Estimate, verdict: Verdict) -> Option<Doubt> {
    let plan = &pairing.measurements.plan;
    pairing
        .samples
        .iter()
        .find(|placed| placed.sample.hidden != 0.0)?;
    let ratios = pairing.points(|sample| Some(1.0 + sample.hidden));
    let hidden = Pairs::estimate_of(plan, ratios.map(|point| point.holding(point.log_value)))?;
    let over_time = pairing.estimate(|sample| Some(sample.value * (1.0 + sample.hidden)))?;
    let delta_pct = stats::percent(over_time.log_ratio);
    let interval = pairing.confidence.interval(&over_time);
    let mut doubt = Doubt {
        warning: Some(Finding::OverTime { delta_pct }),
        ..Doubt::default()
    };
    let is_confirmed = verdict.is_a_change()
        && Verdict::of(interval, pairing.metric().better, plan.margin_pct) == verdict;
    match HiddenWork::judge(&hidden, estimate, plan) {
        HiddenWork::Negligible => return None,
        HiddenWork::Suspected => {
            doubt.also_possible = Some(Interval {
                low_pct: delta_pct,
                high_pct: delta_pct,
            })
        }
        HiddenWork::Shown if is_confirmed => doubt.also_possible = interval,
        HiddenWork::Shown => {
            doubt.warning = None;
            doubt.reason = Some(Conclusion::HiddenWork { delta_pct });
        }
    }
    Some(doubt)
}

pub fn unsettled(pairing: &Pairing, comparison: &Comparison) -> Doubt {
    let [a, b] = pairing.sides().map(|side| usual_trend(pairing, side));
    let (side, trend) = if a.abs() >= b.abs() {
        (SideId::A, a)
    } else {
        (pairing.candidate, b)
    };
    let mut doubt = Doubt::default();
    if trend.abs() < UNSETTLED {
        return doubt;
    }
    // What both sides share, or what is small beside the difference, cannot turn the result over.
    let difference = (comparison.b.median / comparison.a.median).ln().abs();
    if (a - b).abs() > UNSETTLED.max(difference / 2.0) {
        doubt.reason = Some(Conclusion::Unsettled { side, trend });
    } else {
        doubt.warning = Some(Finding::Unsettled { side, trend });
    }
    doubt
}

/// 0 unless three launches in four move the same way.
fn usual_trend(pairing: &Pairing, side: SideId) -> f64 {
    let trends: Vec<f64> = pairing
        .of_side(side)
        .map(|placed| placed.sample.trend)
        .collect();
    let usual = stats::median(trends.iter().copied());
    let like_it = trends.iter().filter(|trend| *trend * usual > 0.0).count();
    if like_it * 4 >= trends.len() * 3 {
        usual
    } else {
        0.0
    }
}
