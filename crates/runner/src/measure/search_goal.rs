//! Decides when to stop measuring in one step of a search, which is a bisection or a history. Such
//! a step follows a single metric and asks a narrower question than an ordinary comparison, so it
//! has its own stopping rules.

use super::stopping::is_a_checkpoint;
use bench_core::model::{Measurements, MetricId, SearchQuestion, SideId};
use bench_core::stats::{self, Observation, RatioEstimate, RatioEstimator, search_stopping};

/// Returns the metric that the search follows. It is `None` in an ordinary comparison, and while a
/// search has yet to choose among several metrics.
pub fn searched_metric(measurements: &Measurements) -> Option<MetricId> {
    let goal = measurements.plan.spec.aim.as_ref()?;
    goal.find_metric(&measurements.metrics)
}

/// Returns whether this step of a search should be abandoned, because a commit failed or does not
/// report the searched metric. The search then continues with other commits.
pub fn should_abandon(measurements: &Measurements, rounds: usize) -> bool {
    let Some(goal) = &measurements.plan.spec.aim else {
        return false;
    };
    let lacks_the_metric = || match searched_metric(measurements) {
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
    let (plan, metric) = (&measurements.plan, searched_metric(measurements)?);
    if rounds == 0 || !is_a_checkpoint(rounds) {
        return Some(false);
    }
    let change_at = |side| AdjacentSidesEstimate::against_previous(side, measurements, metric);
    Some(match plan.spec.aim.as_ref()?.question {
        SearchQuestion::Half { change, variance } => change_at(SideId::B).is_some_and(|it| {
            let typical = stats::estimate_without_outliers(plan, &it.points, &it.estimate);
            search_stopping::can_choose_half(&it.estimate, change, variance)
                || typical.is_some_and(|it| search_stopping::can_choose_half(&it, change, 0.0))
        }),
        SearchQuestion::Links if rounds < stats::min_rounds(plan.order()) => false,
        SearchQuestion::Links => {
            let all = Vec::from_iter(plan.candidates().filter_map(change_at));
            let sizes = all.iter().map(|it| it.estimate.log_ratio.abs());
            let largest = sizes.fold(0.0, f64::max);
            let is_settled = |estimate: RatioEstimate| {
                search_stopping::is_precise_enough(plan, &estimate, largest)
            };
            all.iter().all(|it| {
                is_settled(it.estimate)
                    || stats::estimate_without_outliers(plan, &it.points, &it.estimate)
                        .is_some_and(is_settled)
            })
        }
    })
}

/// The estimated change in one metric between a side and the side just before it, with the
/// observations behind it. In a search, the sides are commits in order.
struct AdjacentSidesEstimate {
    points: Vec<Observation>,
    estimate: RatioEstimate,
}

impl AdjacentSidesEstimate {
    fn against_previous(
        side: SideId,
        measurements: &Measurements,
        metric: MetricId,
    ) -> Option<AdjacentSidesEstimate> {
        let (launches, baseline) = (&measurements.launches, SideId(side.0 - 1));
        let of_the_two = launches
            .iter()
            .enumerate()
            .filter(|(_, launch)| [baseline, side].contains(&launch.side));
        let points = Vec::from_iter(of_the_two.filter_map(|(position, launch)| {
            Some(
                Observation::new(launches, position, launch.sample(metric)?)
                    .with_baseline(baseline),
            )
        }));
        let estimate = RatioEstimator::estimate_of(&measurements.plan, points.iter().copied())?;
        Some(AdjacentSidesEstimate { points, estimate })
    }
}
