//! The stopping rule for one step of a search, which is a bisection or a history. Such a step
//! follows a single metric and asks a narrower question than an ordinary comparison, so it can
//! often stop sooner.

use super::precision::{PrecisionRule, is_beyond_margin};
use super::{
    CellProgress, MetricsNeedingMoreLaunches, StopDecision, StoppingRule, is_a_checkpoint,
};
use bench_core::model::{
    Measurements, MetricId, ProvisionalResult, SearchQuestion, SearchStepGoal, SideId, SideOrder,
};
use bench_core::stats::{
    self, IntervalMethod, Observation, RatioEstimate, RatioEstimator, search_stopping,
};
use std::collections::BTreeSet;

/// Stops one step of a bisection or a history once the step's question is answered.
pub struct SearchStepStoppingRule {
    goal: SearchStepGoal,
    /// The rule that applies while the search has yet to choose among several metrics.
    fallback: PrecisionRule,
}

impl SearchStepStoppingRule {
    pub fn new(goal: SearchStepGoal) -> SearchStepStoppingRule {
        SearchStepStoppingRule {
            goal,
            fallback: PrecisionRule::default(),
        }
    }

    /// Whether the row that has changed most between a bisection's ends is known well enough to be
    /// followed. The other rows then need not get any more precise.
    fn do_ends_clearly_differ(&self, progress: &CellProgress) -> bool {
        let measurements = progress.measurements;
        let largest = self.fallback.largest_change(SideId::B, measurements);
        measurements.plan.sides.len() == 2
            && largest.is_some_and(|row| {
                is_beyond_margin(measurements, &row.estimate)
                    && is_answered(self.goal.question, row.metric, progress)
            })
    }
}

impl StoppingRule for SearchStepStoppingRule {
    fn add_launch(&mut self, measurements: &Measurements, position: usize) {
        self.fallback.add_launch(measurements, position);
    }

    fn decide(&self, progress: &CellProgress) -> StopDecision {
        match self.goal.find_metric(&progress.measurements.metrics) {
            Some(metric) => {
                StopDecision::done_if(is_answered(self.goal.question, metric, progress))
            }
            None if self.do_ends_clearly_differ(progress) => StopDecision::done_if(true),
            None => self.fallback.decide(progress),
        }
    }

    /// A half is mostly chosen in a round or two.
    fn last_round_to_stage(&self, round: usize) -> usize {
        match self.goal.question {
            SearchQuestion::WhichHalf { .. } => 2 * round,
            SearchQuestion::ConsecutiveChanges => self.max_rounds(),
        }
    }

    /// A commit is finished once its changes against both of its neighbours have the full precision.
    /// Looser ones would hide a small step beside a large one.
    fn finished_sides(&self, progress: &CellProgress) -> Option<BTreeSet<SideId>> {
        let measurements = progress.measurements;
        let is_a_survey = self.goal.question == SearchQuestion::ConsecutiveChanges;
        // Alternating rounds compare a launch with those around it, so none may be left out.
        if !is_a_survey || measurements.plan.order() != SideOrder::Shuffled {
            return None;
        }
        let changes = changes_to_review(self.goal.find_metric(&measurements.metrics)?, progress)?;
        let open = changes.iter().filter(|(_, it)| {
            !search_stopping::has_full_precision(&measurements.plan, &it.estimate)
        });
        let open = BTreeSet::from_iter(open.map(|(side, _)| *side));
        let is_needed = |side: &SideId| open.contains(side) || open.contains(&SideId(side.0 + 1));
        let sides = measurements.plan.sides.keys();
        (!open.is_empty()).then(|| sides.filter(|it| !is_needed(it)).collect())
    }

    fn needed_metrics(&self, progress: &CellProgress) -> MetricsNeedingMoreLaunches {
        match self.goal.find_metric(&progress.measurements.metrics) {
            Some(metric) => MetricsNeedingMoreLaunches::TrackedBySearch(metric),
            None => self.fallback.needed_metrics(progress),
        }
    }

    /// Returns the interim result of the pair of commits for which a survey waits longest.
    fn interim_result(&self, progress: &CellProgress) -> Option<ProvisionalResult> {
        let plan = &progress.measurements.plan;
        let Some(metric) = self.goal.find_metric(&progress.measurements.metrics) else {
            return self.fallback.interim_result(progress);
        };
        if self.goal.question != SearchQuestion::ConsecutiveChanges {
            return None;
        }
        let changes = changes_to_review(metric, progress)?;
        let largest = largest_change(&changes);
        let forecasts = changes.iter().filter_map(|(side, it)| {
            let needed = search_stopping::rounds_needed(plan, &it.estimate, largest)?;
            Some((needed, *side, it.estimate))
        });
        let (needed, side, estimate) = forecasts.max_by_key(|it| it.0)?;
        Some(ProvisionalResult {
            side_needing_most_rounds: side,
            baseline: SideId(side.0 - 1),
            metric,
            delta_pct: estimate.difference_pct(estimate.log_ratio),
            interval: IntervalMethod::for_commit_deltas(plan).interval(&estimate)?,
            time_left: progress.time_until_round(needed),
        })
    }
}

/// Returns whether this step of a search should be abandoned, because a commit failed or does not
/// report the searched metric. The search then continues with other commits.
pub fn should_abandon(measurements: &Measurements, rounds: usize) -> bool {
    let Some(goal) = &measurements.plan.spec.search_goal else {
        return false;
    };
    let lacks_the_metric = || match goal.find_metric(&measurements.metrics) {
        Some(metric) => measurements
            .measured()
            .any(|it| it.sample(metric).is_none()),
        None => goal.metric.is_some(),
    };
    !measurements.failures.is_empty() || (rounds == 1 && lacks_the_metric())
}

fn is_answered(question: SearchQuestion, metric: MetricId, progress: &CellProgress) -> bool {
    let (measurements, rounds) = (progress.measurements, progress.rounds);
    if rounds == 0 || !is_a_checkpoint(rounds) {
        return false;
    }
    let plan = &measurements.plan;
    let change_at = |side| AdjacentSidesEstimate::against_previous(side, measurements, metric);
    match question {
        SearchQuestion::WhichHalf { change, variance } => change_at(SideId::B).is_some_and(|it| {
            let trimmed = stats::estimate_without_outliers(plan, &it.observations, &it.estimate);
            search_stopping::can_choose_half(&it.estimate, change, variance)
                || trimmed.is_some_and(|it| search_stopping::can_choose_half(&it, change, 0.0))
        }),
        SearchQuestion::ConsecutiveChanges => {
            let Some(changes) = changes_to_review(metric, progress) else {
                return false;
            };
            let largest = largest_change(&changes);
            let is_precise = |estimate: RatioEstimate| {
                search_stopping::is_precise_enough(plan, &estimate, largest)
            };
            changes.iter().all(|(_, it)| {
                is_precise(it.estimate)
                    || stats::estimate_without_outliers(plan, &it.observations, &it.estimate)
                        .is_some_and(is_precise)
            })
        }
    }
}

fn largest_change(changes: &[(SideId, AdjacentSidesEstimate)]) -> f64 {
    let sizes = changes.iter().map(|(_, it)| it.estimate.log_ratio.abs());
    sizes.fold(0.0, f64::max)
}

/// Returns each side's change against the side before, or `None` if this is no round after which to look.
fn changes_to_review(
    metric: MetricId,
    progress: &CellProgress,
) -> Option<Vec<(SideId, AdjacentSidesEstimate)>> {
    let (measurements, rounds) = (progress.measurements, progress.rounds);
    if rounds == 0 || !is_a_checkpoint(rounds) {
        return None;
    }
    let plan = &measurements.plan;
    let changes = Vec::from_iter(plan.candidates().filter_map(|side| {
        let change = AdjacentSidesEstimate::against_previous(side, measurements, metric)?;
        Some((side, change))
    }));
    let has_a_change = || {
        changes
            .iter()
            .any(|(_, it)| is_beyond_margin(measurements, &it.estimate))
    };
    let are_enough =
        rounds >= stats::min_rounds(plan.order()) || (progress.may_stop_early && has_a_change());
    are_enough.then_some(changes)
}

/// The estimated change in one metric between a side and the side just before it, with the
/// observations behind it. In a search, the sides are commits in order.
struct AdjacentSidesEstimate {
    observations: Vec<Observation>,
    estimate: RatioEstimate,
}

impl AdjacentSidesEstimate {
    fn against_previous(
        side: SideId,
        measurements: &Measurements,
        metric: MetricId,
    ) -> Option<AdjacentSidesEstimate> {
        let (launches, baseline) = (&measurements.launches, SideId(side.0 - 1));
        let launches_of_pair = launches
            .iter()
            .enumerate()
            .filter(|(_, launch)| [baseline, side].contains(&launch.side));
        let observations = Vec::from_iter(launches_of_pair.filter_map(|(position, launch)| {
            Some(
                Observation::new(launches, position, launch.sample(metric)?)
                    .with_baseline(baseline),
            )
        }));
        let estimate =
            RatioEstimator::estimate_of(&measurements.plan, observations.iter().copied())?;
        Some(AdjacentSidesEstimate {
            observations,
            estimate,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_cell::*;
    use super::*;
    use bench_core::model::RunSpec;

    fn step(
        metric: Option<&str>,
        question: SearchQuestion,
        candidates: &[&[LevelAndNoise]],
    ) -> TestCell {
        let goal = SearchStepGoal {
            metric: metric.map(String::from),
            question,
        };
        TestCell::new(
            RunSpec {
                search_goal: Some(goal),
                ..RunSpec::default()
            },
            candidates,
        )
    }

    #[test]
    fn a_half_is_chosen_as_soon_as_the_known_noise_allows() {
        let change = 0.1_f64;
        for level in [100.0, 100.0 * change.exp()] {
            let rounds = |variance| {
                let question = SearchQuestion::WhichHalf { change, variance };
                step(None, question, &[&[(level, 0.0)]]).rounds_until_done()
            };
            // Each round adds change² / 2 / variance to the log odds, which must reach 5.3.
            assert_eq!([1e-6, 0.01].map(rounds), [1, 11]);
        }
    }

    #[test]
    fn each_commit_is_compared_with_the_one_before_it() {
        let rounds = |middle| {
            let candidates: [&[_]; 2] = [&[(middle, 0.0)], &[(120.0, 2.0)]];
            step(None, SearchQuestion::ConsecutiveChanges, &candidates).rounds_until_done()
        };
        // Noise that is small beside a change of 20% takes longer to tell from no change.
        assert_eq!(rounds(100.0), 6);
        assert!(rounds(120.0) > 8);
    }

    #[test]
    fn the_progress_of_a_survey_names_the_pair_that_it_waits_for() {
        let candidates: [&[_]; 2] = [&[(120.0, 0.0)], &[(120.0, 4.0)]];
        let mut cell = step(None, SearchQuestion::ConsecutiveChanges, &candidates);
        cell.run_rounds(8);
        let interim = cell.rule.interim_result(&cell.progress()).unwrap();
        let pair = [interim.baseline, interim.side_needing_most_rounds];
        assert_eq!(pair, [SideId(1), SideId(2)]);
        assert!(interim.delta_pct.abs() < 2.0, "{interim:?}");
    }

    #[test]
    fn only_the_searched_metric_counts_once_it_is_known() {
        let [mut named, mut unnamed] = [Some("b"), None]
            .map(|it| step(it, SearchQuestion::ConsecutiveChanges, &[&[NOISY, STEADY]]));
        assert_eq!(
            named.rule.needed_metrics(&named.progress()),
            MetricsNeedingMoreLaunches::TrackedBySearch(MetricId(1))
        );
        assert_eq!(named.rounds_until_done(), 6);
        assert!(unnamed.rounds_until_done() > 65);
        let changed: [&[_]; 1] = [&[NOISY, (300.0, 2.0)]];
        let mut ends = step(None, SearchQuestion::ConsecutiveChanges, &changed);
        assert_eq!(ends.rounds_until_done(), 6);
    }

    #[test]
    fn a_step_is_abandoned_if_a_commit_lacks_the_searched_metric() {
        let is_abandoned = |metric| {
            let mut cell = step(
                metric,
                SearchQuestion::ConsecutiveChanges,
                &[&[STEADY, STEADY], &[STEADY]],
            );
            cell.run_rounds(1);
            should_abandon(&cell.measurements, 1)
        };
        assert_eq!(
            [Some("a"), Some("b"), Some("z"), None].map(is_abandoned),
            [false, true, true, false]
        );
    }
}
