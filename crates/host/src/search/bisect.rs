//! Runs `bench bisect`, which finds the commits that changed a metric. It repeatedly narrows down
//! the largest unexplained change by halving. It then measures the suspected commits on fresh
//! launches (a survey), so that the answer does not rest on the results that steered the search.

use super::change_map::{ChangeMap, MeasuredGap};
use super::classify::ChangeClassifier;
use super::narrowing::HALVING_TIME_SHARE;
use super::package_steps;
use super::searcher::{NeededCommitFailed, SearchLab, SearchStopReason, SearchTask, Searcher};
use bench_core::model::{
    ChangePattern, Commit, CommitTimeline, RunCompletion, SearchComparisonOutcome, SearchKind,
    SearchQuestion, SearchWarning,
};
use bench_core::text;
use std::collections::BTreeSet;

/// The share of the remaining time that one survey, a measurement of several commits in shared
/// rounds, may take.
const SURVEY_TIME_SHARE: f64 = 0.75;

/// The optional steps that follow the bisection of the main chain of commits.
#[derive(Debug, Clone, Copy, Default)]
pub struct BisectFollowUps {
    /// Whether to bisect the branch of each merge that is found to have made a change.
    pub bisects_merged_branches: bool,
    /// Whether to compare the GPU kernels' times across each change that is found.
    pub times_kernels: bool,
}

/// Returns the result of a bisection that has measured what `map` holds.
fn bisection_timeline(map: &ChangeMap) -> CommitTimeline {
    ChangeClassifier::of(map).timeline(SearchKind::Bisection)
}

impl<L: SearchLab> Searcher<'_, L> {
    /// Bisects `commits`. Whatever has been found is in `self.search`, even if this returns an
    /// error.
    pub async fn bisect(
        &mut self,
        commits: Vec<Commit>,
        follow_ups: BisectFollowUps,
    ) -> Result<(), SearchStopReason> {
        let mut map = ChangeMap::new(commits, self.search.margin_pct);
        self.locate_changes(&mut map, |search| &mut search.timeline)
            .await?;
        for index in 0..self.search.timeline.spans.len() {
            let span = self.search.timeline.spans[index].clone();
            if follow_ups.bisects_merged_branches
                && span.pattern == ChangePattern::Step
                && span.to.is_merge
            {
                self.bisect_merged_branch(index).await?;
            }
            if span.pattern == ChangePattern::Step {
                self.bisect_moved_packages(index).await?;
            }
            if follow_ups.times_kernels && span.is_a_change() {
                tracing::info!(
                    "timing the kernels of {} and {}",
                    span.from.short(),
                    span.to.short()
                );
                if let SearchComparisonOutcome::Measured(record) = self
                    .run_comparison(
                        &[span.from, span.to],
                        SearchTask::TimeKernels,
                        HALVING_TIME_SHARE,
                    )
                    .await?
                {
                    self.collect_warnings(&record);
                }
            }
        }
        Ok(())
    }

    /// Bisects the branch that was merged by the last commit of the result's span `index`. If the
    /// branch gives no result, that is only a warning.
    async fn bisect_merged_branch(&mut self, index: usize) -> Result<(), SearchStopReason> {
        let span = &self.search.timeline.spans[index];
        let merge = span.to.short().to_owned();
        tracing::info!("going into the merge {merge}");
        let commits = self
            .lab
            .merged_branch(&span.from, &span.to)
            .await
            .map_err(SearchStopReason::Failed)?;
        let cause = self.bisect_inside(index, commits).await?;
        (self.search.warnings)
            .extend(cause.map(|cause| SearchWarning::BranchNotSearched { merge, cause }));
        Ok(())
    }

    /// Finds which packages carry the change of the result's span `index`, if it ends in a release that
    /// has moved others.
    async fn bisect_moved_packages(&mut self, index: usize) -> Result<(), SearchStopReason> {
        let span = &self.search.timeline.spans[index];
        let software = self.search.software_across(span);
        let steps = software.map_or(Vec::new(), |it| {
            package_steps::between([&span.from, &span.to], it)
        });
        if steps.is_empty() {
            return Ok(());
        }
        let (release, broken) = (span.to.id.clone(), self.search.broken.len());
        tracing::info!("{release} moves other packages too, so they are now moved one at a time");
        self.search.timeline.spans[index].package_steps = steps.clone();
        let outcome = self.bisect_inside(index, steps).await;
        // That a mix of versions does not run says nothing against a release.
        self.search.broken.truncate(broken);
        (self.search.warnings)
            .extend(outcome?.map(|cause| SearchWarning::PackagesNotSeparated { release, cause }));
        Ok(())
    }

    /// Bisects `commits`, which lie inside the result's span `index`. Returns why they gave no result, if
    /// they did not.
    async fn bisect_inside(
        &mut self,
        index: usize,
        commits: Vec<Commit>,
    ) -> Result<Option<String>, SearchStopReason> {
        if commits.len() < 2 {
            return Ok(None);
        }
        let mut map = ChangeMap::new(commits, self.search.margin_pct);
        // Each step among a release's packages is a change of its own, and may go either way.
        map.may_scatter = self.search.timeline.spans[index].package_steps.is_empty();
        let bisection = self.locate_changes(&mut map, |search| {
            search.timeline.spans[index].branch.get_or_insert_default()
        });
        match bisection.await {
            Err(SearchStopReason::Failed(error))
                if bench_core::exit::for_error(&error) == bench_core::exit::NO_RESULT =>
            {
                Ok(Some(match error.downcast_ref::<NeededCommitFailed>() {
                    Some(failed) => failed.summary(),
                    None => text::sanitise_line(&error.to_string()),
                }))
            }
            outcome => outcome.map(|()| None),
        }
    }

    /// Measures the ends of the chain, and then narrows down each clear change until none is left.
    /// Progress is written to the part of the search that `result_slot` selects.
    async fn locate_changes(
        &mut self,
        map: &mut ChangeMap,
        result_slot: impl Fn(&mut bench_core::model::Search) -> &mut CommitTimeline,
    ) -> Result<(), SearchStopReason> {
        let mut positions = BTreeSet::from([0, map.chain.last_position()]);
        tracing::info!(
            "comparing the ends, {} {}s apart",
            map.chain.last_position(),
            if map.may_scatter {
                self.search.noun()
            } else {
                "package"
            }
        );
        loop {
            self.survey(map, positions).await?;
            *result_slot(&mut self.search) = bisection_timeline(map);
            positions = if let Some(positions) = around_a_timer_change(map) {
                tracing::info!("setting a change of the timer apart");
                positions
            } else if let Some(gap) = next_gap_to_narrow(map) {
                let positions = self.narrow_gap(map, &gap, &result_slot).await?;
                tracing::info!("checking that on fresh launches");
                positions
            } else {
                return Ok(());
            };
        }
    }

    /// Measures the commits at `positions` in shared rounds, and adds the result to `map`. If a
    /// commit proves to be broken, it starts again without that commit.
    async fn survey(
        &mut self,
        map: &mut ChangeMap,
        mut positions: BTreeSet<usize>,
    ) -> Result<(), SearchStopReason> {
        loop {
            positions.retain(|it| map.chain.may_work(*it));
            let to_measure = map.with_gap_ends(positions.clone());
            if to_measure.len() < 2 {
                return Ok(());
            }
            match self
                .measure(
                    &mut map.chain,
                    &to_measure,
                    SearchQuestion::ConsecutiveChanges,
                    SURVEY_TIME_SHARE,
                )
                .await?
            {
                Some(survey) if survey.measurements.completion == RunCompletion::CutShort => {
                    return Err(SearchStopReason::Interrupted);
                }
                Some(survey) => {
                    map.add_survey(survey);
                    return Ok(());
                }
                None => {}
            }
        }
    }
}

/// Returns the gap with the largest clear change that needs more work: it can still be narrowed, or
/// only its neighbouring commits can tell it from scatter, and they have not been measured.
fn next_gap_to_narrow(map: &ChangeMap) -> Option<MeasuredGap> {
    let (measured, classifier) = (map.measured_positions(), ChangeClassifier::of(map));
    let needs_more_work = |gap: &&MeasuredGap| {
        let lacks_neighbours = !map
            .chain
            .with_neighbours(gap.from, gap.to)
            .is_subset(&measured);
        let needs_neighbours = gap.delta.undecided_reason.is_none() && !classifier.stands_out(gap);
        !map.is_indivisible(gap) || (lacks_neighbours && needs_neighbours)
    };
    let gaps = classifier.significant_gaps().filter(needs_more_work);
    gaps.max_by(|one, other| {
        one.delta
            .abs_log_ratio()
            .total_cmp(&other.delta.abs_log_ratio())
    })
    .cloned()
}

/// Returns the positions on both sides of a commit that changed the program's timing code, unless
/// they have been measured. Values from two different timers cannot be compared, so such a commit
/// needs a gap of its own.
fn around_a_timer_change(map: &ChangeMap) -> Option<BTreeSet<usize>> {
    let (chain, measured) = (&map.chain, map.measured_positions());
    let doubtful_gaps = map
        .gaps
        .iter()
        .filter(|gap| gap.delta.undecided_reason.is_some());
    let timer_changes = doubtful_gaps
        .flat_map(|gap| gap.from + 1..=gap.to)
        .filter(|it| !chain.commits[*it].changed_timers.is_empty());
    let around = |change: usize| {
        let before = (0..change).rfind(|it| chain.may_work(*it));
        let after = (change..=chain.last_position()).find(|it| chain.may_work(*it));
        BTreeSet::from_iter(before.into_iter().chain(after))
    };
    timer_changes
        .map(around)
        .find(|positions| !positions.is_subset(&measured))
}
