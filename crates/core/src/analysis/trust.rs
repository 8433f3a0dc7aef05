//! Checks whether a comparison's values can be trusted. A program's timer may be wrong, its medians
//! may hide stalls, or its speed may not have settled. An interval shows none of these, so each
//! check can add a warning or make the verdict `unreliable`.

use super::pairing::Pairing;
use crate::model::{Clock, Comparison, Conclusion, Finding, Interval, SideId, Verdict};
use crate::stats::{self, Confidence, Estimate, HiddenWork, Pairs, Stopping};

/// The largest disagreement allowed between a program's timer and bench's clock. A correct timer
/// was seen to differ by up to 0.53% in a launch.
const CLOCK_TOLERANCE_PCT: f64 = 1.0;
/// A side has not settled if its readings change by at least this fraction within a launch.
const UNSETTLED: f64 = 0.05;

/// The problems that one reliability check found in a comparison. The default value means that it
/// found none.
#[derive(Default)]
pub struct Doubt {
    /// If set, the verdict becomes `unreliable`, with this explanation.
    pub reason: Option<Conclusion>,
    pub warning: Option<Finding>,
    pub notes: Vec<Finding>,
    /// A further range of changes that the comparison's interval must be widened to cover.
    pub also_possible: Option<Interval>,
}

/// The change as measured by bench's clock, and whether it contradicts the change that the program
/// reports.
struct CrossCheck {
    delta_pct: f64,
    interval: Option<Interval>,
    disagrees: bool,
}

/// Checks the program's timer: whether its code differs between the sides, and whether bench's
/// clock agrees with it.
pub fn timer(row: &Pairing, comparison: &Comparison) -> Doubt {
    let mut issues = Doubt::default();
    if row.metric().clock == Clock::Ours {
        return issues;
    }
    let plan = &row.measurements.plan;
    let files = &plan.sides[row.candidate].changed_timers;
    let advice = plan.subject.timer_advice.clone();
    let is_timer_changed = !files.is_empty();
    match cross_check(row, comparison.verdict, is_timer_changed) {
        Some(CrossCheck {
            delta_pct,
            interval,
            disagrees,
        }) => {
            issues.notes.push(Finding::ByOurClock {
                delta_pct,
                interval,
            });
            if disagrees {
                issues.reason = Some(Conclusion::ClockDisagrees {
                    clock_pct: delta_pct,
                    is_timer_changed,
                });
            }
        }
        None if is_timer_changed => issues.reason = Some(Conclusion::TimerUnconfirmed),
        None => {}
    }
    if is_timer_changed {
        issues.warning = Some(Finding::TimerDiffers {
            side: row.candidate,
            files: files.clone(),
            is_confirmed: issues.reason.is_none(),
            advice,
        });
    } else if issues.reason.is_some() {
        issues
            .notes
            .extend(advice.map(|advice| Finding::TimerAdvice { advice }));
    }
    issues
}

fn cross_check(row: &Pairing, verdict: Verdict, is_timer_changed: bool) -> Option<CrossCheck> {
    let by_clock = row.estimate(|sample| sample.by_our_clock)?;
    let gap = row.estimate(|sample| Some(sample.value / sample.by_our_clock?))?;
    let gap_test = Confidence {
        order: row.measurements.plan.order(),
        stopping: Stopping::OnWidth,
        comparisons: 1,
        rows: 1.0,
    };
    let is_significant = gap_test
        .interval(&gap)
        .is_some_and(|interval| !interval.contains(0.0));
    let is_large = stats::percent(gap.log_ratio).abs() > CLOCK_TOLERANCE_PCT;
    let interval = row.confidence.interval(&by_clock);
    let clock_verdict = Verdict::of(
        interval,
        row.metric().better,
        row.measurements.plan.margin_pct,
    );
    // A changed timer is distrusted unless bench's clock confirms it. An unchanged timer is trusted
    // unless the clock clearly contradicts it.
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

/// Checks for stalls, by comparing the readings' medians with their time-weighted means. `estimate`
/// and `verdict` are those from the medians. Returns `None` if stalls are negligible.
pub fn stalls(row: &Pairing, estimate: &Estimate, verdict: Verdict) -> Option<Doubt> {
    let plan = &row.measurements.plan;
    row.samples.iter().find(|it| it.sample.hidden != 0.0)?;
    let ratios = row.points(|sample| Some(1.0 + sample.hidden));
    let hidden = Pairs::estimate_of(plan, ratios.map(|point| point.holding(point.log_value)))?;
    let over_time = row.estimate(|sample| Some(sample.value * (1.0 + sample.hidden)))?;
    let delta_pct = stats::percent(over_time.log_ratio);
    let interval = row.confidence.interval(&over_time);
    let mut issues = Doubt {
        warning: Some(Finding::OverTime { delta_pct }),
        ..Doubt::default()
    };
    let is_confirmed = verdict.is_a_change()
        && Verdict::of(interval, row.metric().better, plan.margin_pct) == verdict;
    match HiddenWork::judge(&hidden, estimate, plan) {
        HiddenWork::Negligible => return None,
        HiddenWork::Suspected => {
            issues.also_possible = Some(Interval {
                low_pct: delta_pct,
                high_pct: delta_pct,
            })
        }
        HiddenWork::Shown if is_confirmed => issues.also_possible = interval,
        HiddenWork::Shown => {
            issues.warning = None;
            issues.reason = Some(Conclusion::HiddenWork { delta_pct });
        }
    }
    Some(issues)
}

/// Checks whether either side's speed was still changing within its launches.
pub fn unsettled(row: &Pairing, comparison: &Comparison) -> Doubt {
    let [a, b] = row.sides().map(|side| usual_trend(row, side));
    let (side, trend) = if a.abs() >= b.abs() {
        (SideId::A, a)
    } else {
        (row.candidate, b)
    };
    let mut issues = Doubt::default();
    if trend.abs() < UNSETTLED {
        return issues;
    }
    // A trend that both sides share, or that is small beside their difference, cannot reverse the
    // result.
    let difference = (comparison.b.median / comparison.a.median).ln().abs();
    if (a - b).abs() > UNSETTLED.max(difference / 2.0) {
        issues.reason = Some(Conclusion::Unsettled { side, trend });
    } else {
        issues.warning = Some(Finding::Unsettled { side, trend });
    }
    issues
}

/// Returns the median trend within a side's launches, or 0 unless at least three in four move in
/// that direction.
fn usual_trend(row: &Pairing, side: SideId) -> f64 {
    let trends: Vec<f64> = row.of_side(side).map(|it| it.sample.trend).collect();
    let median_trend = stats::median(trends.iter().copied());
    let agreeing = trends
        .iter()
        .filter(|trend| *trend * median_trend > 0.0)
        .count();
    if agreeing * 4 >= trends.len() * 3 {
        median_trend
    } else {
        0.0
    }
}
