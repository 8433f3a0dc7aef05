//! Any side of a comparison against an earlier one.

use super::compare::compare;
use super::pairing::Pairing;
use crate::model::{CellId, Conclusion, Doubt, Link, Measurements, MetricId, SideId};
use crate::stats::Confidence;

/// `None` if the two have no round in common. `changed_timers` are those between them.
pub fn link(
    measurements: &Measurements,
    [from, to]: [SideId; 2],
    metric: MetricId,
    changed_timers: Vec<String>,
) -> Option<Link> {
    let mut seen_from = measurements.clone();
    seen_from.plan.sides[to]
        .changed_timers
        .clone_from(&changed_timers);
    for launch in &mut seen_from.launches {
        launch.side = launch.side.against(from);
        launch.samples.retain(|sample| sample.metric == metric);
    }
    let by_cell = seen_from.by_cell();
    let pairing = Pairing {
        confidence: Confidence::of_links(&seen_from.plan),
        ..Pairing::of_each_metric(&seen_from, CellId::FIRST, &by_cell[CellId::FIRST], to).next()?
    };
    let comparison = compare(&pairing)?;
    Some(Link {
        values: [comparison.a.median, comparison.b.median],
        delta_pct: comparison.delta_pct,
        interval: comparison.interval,
        variance: pairing.of_the_figures()?.round_variance(),
        doubt: match comparison.conclusion {
            Conclusion::TimerUnconfirmed => Some(Doubt::Timer(changed_timers)),
            Conclusion::ClockDisagrees { clock_pct, .. } => Some(Doubt::Clock(clock_pct)),
            Conclusion::Unsettled { .. } => Some(Doubt::Unsettled),
            Conclusion::HiddenWork { delta_pct } => Some(Doubt::Stalls(delta_pct)),
            _ => None,
        },
    })
}
