//! Decides when to stop measuring in one step of a search, which is a bisection or a history. Such
//! a step follows a single metric and asks a narrower question than an ordinary comparison, so it
//! has its own stopping rules.

use super::evidence::is_a_checkpoint;
use bench_core::model::{Measurements, MetricId, Question, SideId};
use bench_core::stats::{self, Estimate, Pairs, Point, links};

/// Returns the metric that the search follows. It is `None` in an ordinary comparison, and while a
/// search has yet to choose among several metrics.
pub fn metric(measurements: &Measurements) -> Option<MetricId> {
    let goal = measurements.plan.spec.aim.as_ref()?;
    goal.metric_among(&measurements.metrics)
}

/// Returns whether this step of a search should be abandoned, because a commit failed or does not
/// report the searched metric. The search then continues with other commits.
pub fn is_in_vain(measurements: &Measurements, rounds: usize) -> bool {
    let Some(goal) = &measurements.plan.spec.aim else {
        return false;
    };
    let lacks_the_metric = || match metric(measurements) {
        Some(metric) => measurements
            .measured()
            .any(|it| it.sample(metric).is_none()),
        None => goal.metric.is_some(),
    };
    !measurements.failures.is_empty() || (rounds == 1 && lacks_the_metric())
}

/// Returns whether this step of a search has answered its question, or `None` if the default
/// stopping rule applies.
pub fn is_reached(measurements: &Measurements, rounds: usize) -> Option<bool> {
    let (plan, metric) = (&measurements.plan, metric(measurements)?);
    if rounds == 0 || !is_a_checkpoint(rounds) {
        return Some(false);
    }
    let change_at = |side| Link::before(side, measurements, metric);
    Some(match plan.spec.aim.as_ref()?.question {
        Question::Half { change, variance } => change_at(SideId::B).is_some_and(|it| {
            let typical = stats::typical(plan, &it.points, &it.estimate);
            links::is_a_half_chosen(&it.estimate, change, variance)
                || typical.is_some_and(|it| links::is_a_half_chosen(&it, change, 0.0))
        }),
        Question::Links if rounds < stats::min_rounds(plan.order()) => false,
        Question::Links => {
            let all = Vec::from_iter(plan.candidates().filter_map(change_at));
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

/// The estimated change in one metric between a side and the side just before it, with the
/// observations behind it. In a search, the sides are commits in order.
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
