//! Compares any two sides of a run, neither of which has to be the baseline. A search measures
//! several commits in one run, and needs the change from each to the next.

use super::compare::compare;
use super::row_samples::RowSamples;
use crate::model::{
    CellId, CommitDelta, Conclusion, Finding, Measurements, MetricId, SideId, UndecidedReason,
};
use crate::stats::IntervalMethod;

/// Returns the change in `metric` from side `from` to side `to`, or `None` if they have no round in
/// common. `changed_timers` lists the timer files that differ between the two.
pub fn commit_delta(
    measurements: &Measurements,
    [from, to]: [SideId; 2],
    metric: MetricId,
    changed_timers: Vec<String>,
) -> Option<CommitDelta> {
    let mut relabelled = measurements.clone();
    relabelled.plan.sides[to]
        .changed_timers
        .clone_from(&changed_timers);
    for launch in &mut relabelled.launches {
        launch.side = launch.side.with_baseline(from);
        launch.samples.retain(|sample| sample.metric == metric);
    }
    relabelled.findings.retain_mut(|finding| {
        let sides = match finding {
            Finding::Doubt(it) => &mut it.sides,
            Finding::Retuned(it) => &mut it.sides,
            _ => return false,
        };
        std::mem::replace(sides, [SideId::A, to]) == [from, to]
    });
    let by_cell = relabelled.by_cell();
    let row_samples = RowSamples {
        interval_method: IntervalMethod::for_commit_deltas(&relabelled.plan),
        ..RowSamples::of_each_metric(&relabelled, CellId::FIRST, &by_cell[CellId::FIRST], to)
            .next()?
    };
    let comparison = compare(&row_samples)?;
    Some(CommitDelta {
        values: [comparison.a.median, comparison.b.median],
        delta_pct: comparison.delta_pct,
        interval: comparison.interval,
        variance: row_samples.main_estimate()?.round_variance(),
        undecided_reason: match comparison.conclusion {
            Conclusion::TimerUnconfirmed => Some(UndecidedReason::TimerChanged(changed_timers)),
            Conclusion::ClockDisagrees { clock_pct, .. } => {
                Some(UndecidedReason::ClockDisagrees(clock_pct))
            }
            Conclusion::Doubted { .. } => measurements
                .doubts(CellId::FIRST, [from, to])
                .find(|doubt| !doubt.is_accepted)
                .map(|doubt| UndecidedReason::Doubted(doubt.evidence.clone().into())),
            Conclusion::Unsettled { .. } => Some(UndecidedReason::Unsettled),
            Conclusion::HiddenStalls { delta_pct } => {
                Some(UndecidedReason::HiddenStalls(delta_pct))
            }
            _ => None,
        },
    })
}
