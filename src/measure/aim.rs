//! When a step of a bisection or a history has seen enough.

use super::evidence::is_a_checkpoint;
use crate::model::{Measurements, MetricId, Question, SideId};
use crate::stats::{self, Estimate, Pairs, Point, links};

/// `None` in an ordinary comparison, and while a search has yet to choose among several rows.
pub fn metric(measurements: &Measurements) -> Option<MetricId> {
    let aim = measurements.plan.spec.aim.as_ref()?;
    aim.metric_among(&measurements.metrics)
}

/// A search goes on without a commit that fails or lacks its row, and then needs other sides.
pub fn is_in_vain(measurements: &Measurements, rounds: usize) -> bool {
    let Some(aim) = &measurements.plan.spec.aim else {
        return false;
    };
    let lacks_the_row = || match metric(measurements) {
        Some(metric) => measurements
            .measured()
            .any(|it| it.sample(metric).is_none()),
        None => aim.metric.is_some(),
    };
    !measurements.failures.is_empty() || (rounds == 1 && lacks_the_row())
}

/// `None` where the usual rule applies.
pub fn is_reached(measurements: &Measurements, rounds: usize) -> Option<bool> {
    let (plan, metric) = (&measurements.plan, metric(measurements)?);
    if rounds == 0 || !is_a_checkpoint(rounds) {
        return Some(false);
    }
    let link = |side| Link::before(side, measurements, metric);
    Some(match plan.spec.aim.as_ref()?.question {
        Question::Half { change, variance } => link(SideId::B).is_some_and(|it| {
            let typical = stats::typical(plan, &it.points, &it.estimate);
            links::is_a_half_chosen(&it.estimate, change, variance)
                || typical.is_some_and(|it| links::is_a_half_chosen(&it, change, 0.0))
        }),
        Question::Links if rounds < stats::min_rounds(plan.order()) => false,
        Question::Links => {
            let all = Vec::from_iter(plan.candidates().filter_map(link));
            let sizes = all.iter().map(|it| it.estimate.log_ratio.abs());
            let largest = sizes.fold(0.0, f64::max);
            let is_settled = |estimate: Estimate| links::is_settled(plan, &estimate, largest);
            all.iter().all(|it| {
                is_settled(it.estimate)
                    || stats::typical(plan, &it.points, &it.estimate).is_some_and(is_settled)
            })
        }
    })
}

/// A side against the one before it.
struct Link {
    points: Vec<Point>,
    estimate: Estimate,
}

impl Link {
    fn before(side: SideId, measurements: &Measurements, metric: MetricId) -> Option<Link> {
        let (launches, baseline) = (&measurements.launches, SideId(side.0 - 1));
        let of_the_two = launches
            .iter()
            .enumerate()
            .filter(|(_, launch)| [baseline, side].contains(&launch.side));
        let points = Vec::from_iter(of_the_two.filter_map(|(position, launch)| {
            Some(Point::new(launches, position, launch.sample(metric)?).against(baseline))
        }));
        let estimate = Pairs::estimate_of(&measurements.plan, points.iter().copied())?;
        Some(Link { points, estimate })
    }
}
