//! Defines `Searcher`, which requests the comparisons of a bisection or a history. It keeps them
//! within the time limit, skips broken commits, and picks the metric to follow. When a search is
//! resumed, comparisons that were finished are not repeated.

use super::chain::CommitChain;
use super::change_map::MultiCommitMeasurement;
use bench_core::model::{
    BrokenCommit, Commit, CommitFailure, Comparison, FailureReason, Finding, MetricId, Plan,
    Record, Row, RunCompletion, RunSpec, Search, SearchComparison, SearchComparisonOutcome,
    SearchQuestion, SearchStepGoal, SearchWarning, SideFailure, SideId, TrackedMetric,
};
use bench_core::{refusal, text, words};
use std::collections::BTreeSet;
use std::mem::discriminant;
use std::time::Duration;

/// The default time limit for all of a search's measuring. Build time does not count towards it.
pub const DEFAULT_MAX_TIME: Duration = Duration::from_secs(3600);
/// How many times a failed comparison is repeated when the failing commit has worked before.
const MAX_RETRIES: usize = 2;
const MAX_METRICS_LISTED: usize = 20;

/// What a bisection or a history wants from one comparison.
#[derive(Debug, Clone)]
pub enum SearchTask {
    /// Measure until this goal is met.
    MeasureToGoal(SearchStepGoal),
    /// Run an ordinary comparison that also times the GPU kernels, to explain a change.
    TimeKernels,
}

impl SearchTask {
    /// Returns `spec` with the options that this task sets.
    pub fn applied_to(self, spec: RunSpec) -> RunSpec {
        let (search_goal, kernels) = match self {
            SearchTask::MeasureToGoal(goal) => (Some(goal), false),
            SearchTask::TimeKernels => (None, true),
        };
        RunSpec {
            search_goal,
            kernels,
            explain: spec.explain && kernels,
            ..spec
        }
    }
}

/// Builds and measures commits on behalf of a bisection or a history. Tests implement it with a
/// fake.
#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait SearchLab {
    /// Builds `commits` and measures them in shared rounds for at most `time`, as `task` says.
    async fn compare(
        &mut self,
        commits: &[Commit],
        task: SearchTask,
        time: Duration,
    ) -> anyhow::Result<SearchComparisonOutcome>;

    /// Returns the commits of the branch that `merge` merged into `parent`, oldest first, starting
    /// at the commit where the branch forked.
    async fn merged_branch(
        &mut self,
        parent: &Commit,
        merge: &Commit,
    ) -> anyhow::Result<Vec<Commit>>;

    /// Is called after each new comparison, so that an interrupted search can be resumed.
    fn save_progress(&mut self, _search: &Search) {}
}

/// Why a bisection or a history ended before it was complete.
#[derive(Debug)]
pub enum SearchStopReason {
    /// A comparison was interrupted, as by Ctrl-C.
    Interrupted,
    OutOfTime,
    Failed(anyhow::Error),
}

/// The error for a commit that fails, and that a bisection or a history cannot do without.
#[derive(Debug, thiserror::Error)]
#[error("{problem}: {}", words::commit_failure(.failure))]
pub(super) struct NeededCommitFailed {
    /// Names the commit, and says why the search cannot skip it.
    problem: String,
    failure: CommitFailure,
}

impl NeededCommitFailed {
    /// Returns the error as one line, without the commit's output.
    pub fn summary(&self) -> String {
        format!(
            "{}: {}",
            self.problem,
            words::commit_failure_summary(&self.failure)
        )
    }
}

/// The index of each side of a comparison that gave no result, with the reason.
type FailedSides = Vec<(usize, CommitFailure)>;

/// The state of a running bisection or history: its results so far, and its remaining time.
pub struct Searcher<'a, L> {
    pub search: Search,
    pub(super) lab: &'a mut L,
    /// The name of the metric to follow. It is what the user typed, if anything, until the first
    /// comparison has shown the full name.
    metric: Option<String>,
    /// The comparisons of an earlier search that did not finish. The search asks for them again in
    /// the same order, and so returns to where it stopped.
    resumable_comparisons: Vec<SearchComparison>,
    time_left: Duration,
}

impl<'a, L: SearchLab> Searcher<'a, L> {
    pub fn new(search: Search, lab: &'a mut L, metric: Option<String>, time: Duration) -> Self {
        Searcher {
            search,
            lab,
            metric,
            resumable_comparisons: Vec::new(),
            time_left: time,
        }
    }

    /// Keeps the completed comparisons of an earlier search for reuse. Returns how many there are.
    pub fn resume_from(&mut self, mut earlier: Vec<SearchComparison>) -> usize {
        let is_complete = |record: &Record| {
            let measurements = &record.measurements;
            measurements.completion == RunCompletion::Finished && !measurements.ran_out_of_time()
        };
        earlier.retain(|comparison| comparison.record().is_none_or(is_complete));
        self.resumable_comparisons = earlier;
        self.resumable_comparisons.len()
    }

    /// Compares `commits`, or reuses the same comparison from a resumed search. A new comparison
    /// may take `time_share` (0 to 1) of the remaining time.
    pub(super) async fn run_comparison(
        &mut self,
        commits: &[Commit],
        task: SearchTask,
        time_share: f64,
    ) -> Result<SearchComparisonOutcome, SearchStopReason> {
        let question = match &task {
            SearchTask::MeasureToGoal(goal) => Some(goal.question),
            SearchTask::TimeKernels => None,
        };
        let commit_ids = Vec::from_iter(commits.iter().map(|it| it.id.clone()));
        let kind = |question: &Option<SearchQuestion>| question.as_ref().map(discriminant);
        let is_same_comparison = |it: &SearchComparison| {
            it.commit_ids == commit_ids && kind(&it.question) == kind(&question)
        };
        if let Some(index) = self
            .resumable_comparisons
            .iter()
            .position(is_same_comparison)
        {
            let comparison = self.resumable_comparisons.remove(index);
            self.search.comparisons.push(comparison.clone());
            return Ok(comparison.outcome);
        }
        if self.time_left.is_zero() {
            return Err(SearchStopReason::OutOfTime);
        }
        let time = self.time_left.mul_f64(time_share);
        let outcome = self
            .lab
            .compare(commits, task, time)
            .await
            .map_err(SearchStopReason::Failed)?;
        if let SearchComparisonOutcome::Measured(record) = &outcome {
            let spent = Duration::from_secs_f64(record.measurements.seconds);
            self.time_left = self.time_left.saturating_sub(spent);
        }
        self.search.comparisons.push(SearchComparison {
            commit_ids,
            question,
            outcome: outcome.clone(),
        });
        self.lab.save_progress(&self.search);
        Ok(outcome)
    }

    /// Measures the commits at `positions` in shared rounds. Returns `None` if one of them proves
    /// to be broken, after marking it so in `chain`. An interrupted measurement is returned too, so
    /// the caller must check for that.
    pub(super) async fn measure(
        &mut self,
        chain: &mut CommitChain,
        positions: &BTreeSet<usize>,
        question: SearchQuestion,
        time_share: f64,
    ) -> Result<Option<MultiCommitMeasurement>, SearchStopReason> {
        let positions = Vec::from_iter(positions.iter().copied());
        let commits = Vec::from_iter(positions.iter().map(|it| chain.commits[*it].clone()));
        let mut retries = 0;
        loop {
            let goal = SearchStepGoal {
                metric: self.metric.clone(),
                question,
            };
            let failures = match self
                .run_comparison(&commits, SearchTask::MeasureToGoal(goal), time_share)
                .await?
            {
                SearchComparisonOutcome::SideNotBuilt(side, failure) => vec![(side, failure)],
                SearchComparisonOutcome::Measured(record) => match self.check_record(&record)? {
                    Ok(metric) => {
                        chain.working.extend(&positions);
                        let measurements = record.measurements;
                        return Ok(Some(MultiCommitMeasurement {
                            positions,
                            measurements,
                            metric,
                        }));
                    }
                    Err(failures) => failures,
                },
            };
            let mut has_found_broken_commit = false;
            for (side, failure) in failures {
                let (position, commit) = (positions[side], commits[side].clone());
                let has_worked = chain.working.contains(&position);
                if has_worked && retries < MAX_RETRIES {
                    tracing::warn!(
                        "{} worked before, so this comparison starts again",
                        commit.short()
                    );
                } else if has_worked {
                    let problem = format!(
                        "{} keeps failing, although it worked before",
                        commit.short()
                    );
                    let error = NeededCommitFailed { problem, failure }.into();
                    return Err(SearchStopReason::Failed(error));
                } else if position == 0 || position == chain.last_position() {
                    let problem = format!(
                        "both ends must work; choose another in place of {}",
                        commit.name
                    );
                    let error = NeededCommitFailed { problem, failure }.into();
                    return Err(SearchStopReason::Failed(error));
                } else {
                    tracing::info!("stepping round {}", commit.short());
                    self.search.broken.push(BrokenCommit { commit, failure });
                    has_found_broken_commit = chain.broken.insert(position);
                }
            }
            if has_found_broken_commit {
                return Ok(None);
            }
            retries += 1;
        }
    }

    /// Returns the metric to follow if every side of `record` gave it. Otherwise the inner error
    /// lists the sides that failed or lacked it.
    fn check_record(
        &mut self,
        record: &Record,
    ) -> Result<Result<MetricId, FailedSides>, SearchStopReason> {
        let measurements = &record.measurements;
        let is_cut_short = measurements.completion == RunCompletion::CutShort;
        if !measurements.failures.is_empty() && !is_cut_short {
            let failed = |failure| failed_side(record.plan(), failure);
            return Ok(Err(measurements.failures.iter().map(failed).collect()));
        }
        let metric = self.choose_metric(record);
        if is_cut_short && record.assessment.compared().next().is_none() {
            return Err(SearchStopReason::Interrupted);
        }
        let metric = metric.map_err(SearchStopReason::Failed)?;
        let has_metric = |side: SideId| {
            measurements
                .measured()
                .any(|it| it.side == side && it.sample(metric).is_some())
        };
        // A comparison stops after the first round in which a side lacks the metric.
        let name = &measurements.metrics[metric].name;
        let lacking = measurements
            .plan
            .sides
            .keys()
            .filter(|side| !is_cut_short && !has_metric(*side));
        let failures = Vec::from_iter(
            lacking.map(|side| (side.0, CommitFailure::LacksMetric { name: name.clone() })),
        );
        self.collect_warnings(record);
        Ok(if failures.is_empty() {
            Ok(metric)
        } else {
            Err(failures)
        })
    }

    /// Copies the warnings of one comparison into the search, unless it has them already.
    pub(super) fn collect_warnings(&mut self, record: &Record) {
        let sides = record.plan().sides.iter();
        let commits = Vec::from_iter(sides.map(|side| side.name()));
        // Most steps of a search have some changed file that nothing reads. What the checks find
        // is told where it leaves a change undecided, or where the user has accepted it.
        let is_for_a_search = |it: &&Finding| match it {
            Finding::ChangesUnused { .. } | Finding::Retuned(_) => false,
            // How a step's launches started is logged as it happens, and changes no answer.
            Finding::Forked { .. } | Finding::NotForked { .. } | Finding::StagedByDefault => false,
            Finding::Doubt(doubt) => doubt.is_accepted,
            _ => true,
        };
        for new in record.run_findings().filter(is_for_a_search) {
            // The sentences are compared, because a resumed search may have saved only those.
            let sentence = words::finding(new);
            let is_known = self.search.warnings.iter().any(|known| {
                let SearchWarning::FromComparison { finding, .. } = known else {
                    return false;
                };
                match (finding, new) {
                    (Finding::Doubt(known), Finding::Doubt(new)) => known.check == new.check,
                    _ => words::finding(finding) == sentence,
                }
            });
            if !is_known {
                self.search.warnings.push(SearchWarning::FromComparison {
                    finding: new.clone(),
                    commits: commits.clone(),
                });
            }
        }
    }

    /// Returns the metric to follow: the one that the user named, or else the one that changed
    /// most. The first choice is kept for the rest of the search.
    fn choose_metric(&mut self, record: &Record) -> anyhow::Result<MetricId> {
        let metrics = &record.measurements.metrics;
        let goal = SearchStepGoal {
            metric: self.metric.clone(),
            question: SearchQuestion::ConsecutiveChanges,
        };
        let (id, chosen_among) = match (
            goal.find_metric(metrics),
            &self.metric,
            &rank_metrics(record)[..],
        ) {
            (Some(id), ..) => (id, None),
            (None, None, ranked @ [(first, _), rest @ ..]) => {
                let changed = rest.iter().filter(|(_, has_changed)| *has_changed);
                let names = changed.map(|(id, _)| metrics[*id].name.clone()).collect();
                (*first, Some((ranked.len(), names)))
            }
            (None, None, []) => {
                anyhow::bail!("the ends have no row in common; choose closer ones")
            }
            (None, Some(name), _) => {
                let names = Vec::from_iter(
                    metrics
                        .iter()
                        .take(MAX_METRICS_LISTED)
                        .map(|it| text::printable(&it.name)),
                );
                let more = if metrics.len() > MAX_METRICS_LISTED {
                    ", and more that `bench try` shows"
                } else {
                    ""
                };
                return Err(refusal!(
                    "--metric `{name}` names no single row; they are: {}{more}",
                    names.join(", ")
                ));
            }
        };
        let metric = &metrics[id];
        if self.search.tracked_metric.is_none() {
            if chosen_among.is_some() {
                tracing::info!("following `{}`; --metric picks another row", metric.name);
            }
            self.metric = Some(metric.name.clone());
            self.search.alignment_flag = record.measurements.layout_test_flag().map(String::from);
            self.search.tracked_metric = Some(TrackedMetric {
                name: metric.name.clone(),
                unit: metric.unit.clone(),
                better: metric.better,
                chosen_among,
            });
        }
        Ok(id)
    }
}

/// Returns the index of the side that failed, and the reason without the side's name.
fn failed_side(plan: &Plan, failure: &SideFailure) -> (usize, CommitFailure) {
    let reason = match failure.reason.clone() {
        FailureReason::Launch(launch) => CommitFailure::LaunchFailed {
            error: launch.error,
        },
        // Earlier releases saved only the whole message, which begins by naming the side.
        FailureReason::Sentence(message) => {
            let heading = format!("{}, {}: ", failure.side, plan.sides[failure.side].title());
            CommitFailure::Sentence(
                message
                    .strip_prefix(&heading)
                    .unwrap_or(&message)
                    .to_owned(),
            )
        }
    };
    (failure.side.0, reason)
}

/// Ranks the primary metrics, each with whether it changed beyond the margin. Those that changed
/// come first, the largest change first. The others follow, ordered by the largest change that
/// their confidence interval allows.
fn rank_metrics(record: &Record) -> Vec<(MetricId, bool)> {
    let score = |(row, comparison): (&Row, &Comparison)| {
        let has_changed = comparison.interval.is_some_and(|it| !it.contains(0.0))
            && comparison.delta_pct.abs() > record.plan().margin_pct;
        let size = match comparison.interval {
            Some(interval) if !has_changed => interval.high_pct.max(-interval.low_pct),
            _ => comparison.abs_log_ratio(),
        };
        (row.metric, has_changed, size)
    };
    let primary = record
        .assessment
        .compared()
        .filter(|(row, _)| record.measurements.metrics[row.metric].primary);
    let mut rows = Vec::from_iter(primary.map(score));
    rows.sort_by(|one, other| other.1.cmp(&one.1).then(other.2.total_cmp(&one.2)));
    let mut seen = BTreeSet::new();
    rows.into_iter()
        .filter(|(metric, ..)| seen.insert(*metric))
        .map(|(metric, has_changed, _)| (metric, has_changed))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_that_was_saved_as_a_sentence_loses_the_name_of_its_side() {
        let saved = include_str!("../../../../tests/data/format-1-724e3fc/failed.json");
        let record = bench_core::store::from_json(saved).unwrap();
        let (side, failure) = failed_side(record.plan(), &record.measurements.failures[0]);
        assert_eq!(side, 2);
        assert_eq!(
            words::commit_failure_summary(&failure),
            "exited with code 3"
        );
    }
}
