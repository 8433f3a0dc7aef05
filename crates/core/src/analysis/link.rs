//! Compares any two sides of a run, neither of which has to be the baseline. A search measures
//! several commits in one run, and needs the change from each to the next.

use super::compare::compare;
use super::pairing::Pairing;
use crate::model::{CellId, Conclusion, Doubt, Link, Measurements, MetricId, SideId};
use crate::stats::Confidence;

/// Returns the change in `metric` from side `from` to side `to`, or `None` if they have no round in
/// common. `changed_timers` lists the timer files that differ between the two.
pub fn link(
    measurements: &Measurements,
    [from, to]: [SideId; 2],
    metric: MetricId,
    changed_timers: Vec<String>,
) -> Option<Link> {
    let mut relabelled = measurements.clone();
    relabelled.plan.sides[to]
        .changed_timers
        .clone_from(&changed_timers);
    for launch in &mut relabelled.launches {
        launch.side = launch.side.against(from);
        launch.samples.retain(|sample| sample.metric == metric);
    }
    let by_cell = relabelled.by_cell();
    let row_samples = Pairing {
        confidence: Confidence::of_links(&relabelled.plan),
        ..Pairing::of_each_metric(&relabelled, CellId::FIRST, &by_cell[CellId::FIRST], to).next()?
    };
    let comparison = compare(&row_samples)?;
    Some(Link {
        values: [comparison.a.median, comparison.b.median],
        delta_pct: comparison.delta_pct,
        interval: comparison.interval,
        variance: row_samples.of_the_figures()?.round_variance(),
        doubt: match comparison.conclusion {
            Conclusion::TimerUnconfirmed => Some(Doubt::Timer(changed_timers)),
            Conclusion::ClockDisagrees { clock_pct, .. } => Some(Doubt::Clock(clock_pct)),
            Conclusion::Unsettled { .. } => Some(Doubt::Unsettled),
            Conclusion::HiddenWork { delta_pct } => Some(Doubt::Stalls(delta_pct)),
            _ => None,
        },
    })
}
