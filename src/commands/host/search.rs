//! Implements `bench bisect` and `bench history`, which look for speed changes in a range of
//! commits. `Searcher` decides which commits to compare. This module validates the request, builds
//! and measures those commits for it, and saves its progress so that it can be resumed.

use super::compare;
use super::releases::ReleaseRange;
use super::remote::RemoteOptions;
use super::search_file::SearchProgressFile;
use crate::commands::output::OutputOptions;
use crate::commands::run::{self, RunRole};
use anyhow::Result;
use bench_core::exit::Interrupted;
use bench_core::model::{
    Commit, CommitFailure, Plan, RunSpec, Schedule, Search, SearchComparisonOutcome, SearchKind,
    SideId,
};
use bench_core::{exit, refuse, text, words};
use bench_host::build::{self, BuildFailed, BuildPlan, BuildRequest, VarsKeptInBundle};
use bench_host::places::ReusableJob;
use bench_host::search::{
    BisectFollowUps, DEFAULT_MAX_TIME, SearchLab, SearchStopReason, SearchTask, Searcher,
};
use bench_host::source::{GitSource, WORKING_TREE};
use bench_report as report;
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use bench_runner::measure;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// The time added to a remote job's limit to cover local builds, during which the job sits idle. If
/// the job still expires before the search ends, another is started.
const BUILD_TIME_ALLOWANCE: Duration = Duration::from_secs(1800);

/// A request to search a range of commits for speed changes (`bench bisect` or `bench history`).
pub struct SearchRequest {
    pub method: SearchMethod,
    pub build: BuildRequest,
    pub workdir: Option<PathBuf>,
    pub spec: RunSpec,
    /// The time of the older end, if `build` names only the newer revision.
    pub since: Option<SystemTime>,
    /// The name, or part of the name, of the metric to follow. If it is `None`, the search follows
    /// the one that changed most.
    pub metric: Option<String>,
    /// The releases to search, in place of commits.
    pub releases: Option<ReleaseRange>,
    pub remote: RemoteOptions,
}

/// How a range of commits is searched: by bisection, or by measuring evenly spaced commits.
#[derive(Debug, Clone, Copy)]
pub enum SearchMethod {
    Bisect { enters_merges: bool },
    History { points: usize },
}

pub async fn search(
    mut request: SearchRequest,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check_for_search()?;
    if let Some(since) = request.since {
        let build = request.build.clone();
        let find_old = move || {
            GitSource::open(
                build.repo.as_ref(),
                build.repo_preference,
                &build.working_folder,
            )?
            .first_parent_at(&build.revisions[0], since)
        };
        let old = interrupt.run_blocking_or_abandon(find_old).await?;
        request.build.revisions.insert(0, old);
    }
    validate_request(&request)?;
    request.build.vars = request.spec.vars.clone();
    request.build.accept = request.spec.accept.clone();
    request.build.kept_vars = VarsKeptInBundle::UsedByBuild;
    request.build.is_measured_here = request.remote.places.is_empty();
    let ends = request
        .releases
        .as_ref()
        .map(|it| it.request_for_ends(&request.build));
    let build_plan =
        compare::plan_build(ends.as_ref().unwrap_or(&request.build), interrupt).await?;
    output.refuse_overwriting(build_plan.files_read())?;
    if build_plan.workload().recipe.has_side_overrides() {
        refuse!(
            "the recipe has commands for single sides, and a search treats all commits alike; pass a --recipe without [side.…]"
        );
    }
    let plan = measure::plan(&request.spec, build_plan.manifest(), build_plan.workload())?;
    let (commits, build_plan) = match &request.releases {
        Some(range) => (range.list(&build_plan, interrupt).await?, build_plan),
        None => {
            let list = move || Ok((commits_between_ends(&build_plan)?, build_plan));
            interrupt.run_blocking_or_abandon(list).await?
        }
    };
    let search = initial_search(&request, &plan, &commits);
    let max_time = request.spec.schedule.max_time().unwrap_or(DEFAULT_MAX_TIME);
    output.info_printer()(&report::header::render_search(
        &search,
        &plan,
        build_plan.manifest(),
        &build_plan
            .workload()
            .describe(&plan, build_plan.manifest())?,
        max_time,
    ));

    let file = SearchProgressFile::open(
        &search,
        &resume_key(&request, &build_plan),
        output,
        request.build.force,
    )?;
    let earlier = file.earlier_comparisons();
    let step_output = OutputOptions {
        record_file: None,
        ..output.clone()
    };
    let mut lab = BuildingLab {
        request: &request,
        output: step_output,
        build_plan,
        file,
        interrupt,
        is_first_build: true,
        remote_job: request.remote.places.first().map(|it| it.reusable_job()),
    };
    let mut searcher = Searcher::new(search, &mut lab, request.metric.clone(), max_time);
    match searcher.resume_from(earlier) {
        0 => {}
        count => tracing::info!(
            "going on from a search that did not finish, with {count} of its steps; --force starts afresh"
        ),
    }
    let outcome = match request.method {
        SearchMethod::History { points } => searcher.history(commits, points).await,
        SearchMethod::Bisect {
            enters_merges: bisects_merged_branches,
        } => {
            searcher
                .bisect(
                    commits,
                    BisectFollowUps {
                        bisects_merged_branches,
                        times_kernels: request.spec.kernels,
                    },
                )
                .await
        }
    };
    let mut search = searcher.search;
    if let Some(job) = &mut lab.remote_job {
        job.release().await;
    }
    search.is_finished = matches!(outcome, Ok(()) | Err(SearchStopReason::OutOfTime));
    let error = match outcome {
        Err(SearchStopReason::Failed(error)) if !error.is::<Interrupted>() => Some(error),
        _ => None,
    };
    match error {
        Some(error) if search.timeline.measured_commits.is_empty() => {
            lab.file.discard();
            Err(error)
        }
        error => {
            lab.file.close(&search);
            output.present_search(&search)?;
            error.map_or(Ok(interrupt.exit_code_or(exit::SUCCESS)), Err)
        }
    }
}

/// Rejects revisions and options that `bench compare` accepts but a search cannot use.
fn validate_request(request: &SearchRequest) -> Result<()> {
    let (build, spec) = (&request.build, &request.spec);
    if request.releases.is_none() && build.revisions.len() != 2 {
        refuse!("give two revisions, the older first; or one, to search from there to HEAD");
    }
    if build.revisions.iter().any(|it| it == WORKING_TREE) {
        refuse!(
            "a search is among commits, and . is the working tree; commit it, or use `bench compare`"
        );
    }
    if request.remote.places.len() > 1 {
        refuse!("a search follows one machine's figures; give one --on");
    }
    let is_a_history = matches!(request.method, SearchMethod::History { .. });
    let compare_only_options = [
        (
            "--profile (BENCH_PROFILE)",
            spec.profile,
            "profile the commits that the search finds",
        ),
        (
            "--vary (BENCH_VARY)",
            !build.vary.is_empty(),
            "pick one value with --set",
        ),
        (
            "a second --with",
            build.packages.len() > 1,
            "to search a package's releases, use --package",
        ),
        (
            "a second --command",
            build.commands.len() > 1,
            "give one for all",
        ),
        (
            "--sweep (BENCH_SWEEP)",
            !spec.sweep.is_empty(),
            "pick one value with --set",
        ),
        (
            "--fail-if-slower (BENCH_FAIL_IF_SLOWER)",
            spec.fail_if_slower_pct.is_some(),
            "drop it",
        ),
        (
            "--require-faster (BENCH_REQUIRE_FASTER)",
            spec.require_faster_pct.is_some(),
            "drop it",
        ),
        ("--label (BENCH_LABEL)", spec.label.is_some(), "drop it"),
        (
            if spec.explain {
                "--explain (BENCH_EXPLAIN)"
            } else {
                "--kernels (BENCH_KERNELS)"
            },
            spec.kernels && is_a_history,
            "for a kernel's history, use kind = \"kernel\" in the recipe",
        ),
    ];
    match compare_only_options
        .iter()
        .find(|(_, is_given, _)| *is_given)
    {
        Some((option, _, advice)) => refuse!("{option} is for `bench compare`; {advice}"),
        None => Ok(()),
    }
}

/// Returns the first-parent chain of commits from the older revision to the newer, inclusive.
fn commits_between_ends(build_plan: &BuildPlan) -> Result<Vec<Commit>> {
    let [old, new] = [SideId::A, SideId::B].map(|id| {
        let side = &build_plan.manifest().sides[id];
        Commit {
            id: side.commit.clone(),
            name: side.revision.clone(),
            ..Commit::default()
        }
    });
    build_plan.source().commit_chain(
        &old,
        &new,
        &build_plan.workload().recipe.build.timing_code_globs,
    )
}

/// Returns the options that are specific to `bench bisect` or `bench history`, as command-line
/// words.
fn search_only_options(request: &SearchRequest) -> Vec<String> {
    let mut options = Vec::from_iter(
        request
            .metric
            .iter()
            .flat_map(|it| ["--metric".to_owned(), it.clone()]),
    );
    match request.method {
        SearchMethod::Bisect { enters_merges } => {
            options.extend(enters_merges.then(|| "--into-merges".to_owned()))
        }
        SearchMethod::History { points } => {
            options.extend(["--points".to_owned(), points.to_string()])
        }
    }
    options
}

/// Creates the record of a search that has not measured anything yet.
fn initial_search(request: &SearchRequest, plan: &Plan, commits: &[Commit]) -> Search {
    let (kind, verb) = match request.method {
        SearchMethod::Bisect { .. } => (SearchKind::Bisection, "bisect"),
        SearchMethod::History { .. } => (SearchKind::History, "history"),
    };
    let command = match &request.releases {
        Some(range) => range.in_command(&plan.command, &request.build),
        None => plan.command.clone(),
    };
    let command = format!(
        "{} {}",
        command.replacen("compare", verb, 1),
        text::shell_words(search_only_options(request))
    );
    Search {
        kind,
        id: plan.id.clone(),
        bench_version: plan.bench_version.clone(),
        started: plan.started.clone(),
        command: command.trim_end().to_owned(),
        program: plan.program.name.clone(),
        ends: [commits[0].clone(), commits[commits.len() - 1].clone()],
        commits: commits.len() - 1,
        margin_pct: plan.margin_pct,
        ..Search::default()
    }
}

/// Returns a hash of everything that affects a search's measurements: the builds, environment,
/// recipe, options and machine. A search can resume an earlier one that has the same key. The time limit is left
/// out, so that a search can be resumed with more time.
fn resume_key(request: &SearchRequest, build_plan: &BuildPlan) -> String {
    let builds = [SideId::A, SideId::B].map(|side| {
        let packages = build_plan.packages(side).map(|it| it.to_json());
        build_plan.fingerprint(side) + &packages.unwrap_or_default()
    });
    let surroundings = build::surroundings::fingerprint(&build_plan.workload().recipe);
    let options =
        words::options::redacted_arguments(&with_max_time(&request.spec, DEFAULT_MAX_TIME));
    let RemoteOptions {
        places,
        job_options,
        ..
    } = &request.remote;
    let machine = match places.first() {
        Some(place) => format!(
            "{} {:?} {:?}",
            place.name, job_options.gpu_model, job_options.gpus.0
        ),
        None => bench_runner::launch::machine::describe(None).name,
    };
    text::digest(format!(
        "{builds:?} {surroundings} {:?} {options:?} {:?} {machine}",
        build_plan.manifest().recipe,
        search_only_options(request)
    ))
}

fn with_max_time(spec: &RunSpec, limit: Duration) -> RunSpec {
    let mut spec = spec.clone();
    if let Schedule::Adaptive { max_time, .. } = &mut spec.schedule {
        *max_time = Some(limit);
    }
    spec
}

/// The `SearchLab` that real bisections and histories use to compare commits. It builds the commits
/// on this machine, and measures them either here or in one remote job that is reused for all
/// comparisons.
struct BuildingLab<'a> {
    request: &'a SearchRequest,
    output: OutputOptions,
    /// The plan for the two ends of the search, from which the plan of each step is made.
    build_plan: BuildPlan,
    file: SearchProgressFile,
    interrupt: &'a Interrupt,
    /// Whether nothing has been built yet. `--force` discards cached builds only on the first
    /// build.
    is_first_build: bool,
    remote_job: Option<ReusableJob<'a>>,
}

impl SearchLab for BuildingLab<'_> {
    async fn compare(
        &mut self,
        commits: &[Commit],
        task: SearchTask,
        max_time: Duration,
    ) -> Result<SearchComparisonOutcome> {
        let SearchRequest {
            build,
            workdir,
            spec,
            ..
        } = self.request;
        let step_plan = self.build_plan.for_search_step(commits, build)?;
        let force = std::mem::take(&mut self.is_first_build) && build.force;
        let assembled =
            match build::assemble(&step_plan, workdir.as_deref(), force, self.interrupt).await {
                Ok(assembled) => assembled,
                Err(error) => {
                    let BuildFailed {
                        side,
                        cause,
                        quoted,
                        ..
                    } = error.downcast()?;
                    let failure = CommitFailure::NotBuilt { cause, quoted };
                    return Ok(SearchComparisonOutcome::SideNotBuilt(side.0, failure));
                }
            };
        self.file.add_dependencies(&assembled.dependencies);
        let role = match task {
            SearchTask::MeasureToGoal(_) => RunRole::SearchStep,
            // A table of kernels is worth opening by itself, so it gets a record of its own.
            SearchTask::TimeKernels => RunRole::Standalone,
        };
        let spec = task.applied_to(with_max_time(spec, max_time));
        let record = match &mut self.remote_job {
            Some(job) => {
                let mut job_request = self
                    .request
                    .remote
                    .job_for_bundle(&assembled.root, &spec, self.interrupt)
                    .await?;
                let schedule = &self.request.spec.schedule;
                let search_time = schedule.max_time().unwrap_or(DEFAULT_MAX_TIME);
                job_request.configure_for_search(search_time + BUILD_TIME_ALLOWANCE);
                job.compare(&job_request, self.interrupt).await?
            }
            None => {
                run::plan_and_measure(
                    &Bundle::open(&assembled.root)?,
                    &spec,
                    role,
                    &self.output,
                    self.interrupt,
                )
                .await?
            }
        };
        Ok(SearchComparisonOutcome::Measured(record.into()))
    }

    async fn merged_branch(&mut self, parent: &Commit, merge: &Commit) -> Result<Vec<Commit>> {
        let timer_files = &self.build_plan.workload().recipe.build.timing_code_globs;
        self.build_plan
            .source()
            .merged_branch(parent, merge, timer_files)
    }

    fn save_progress(&mut self, search: &Search) {
        self.file.write(search);
    }
}
