//! Implements `bench bisect` and `bench history`, which look for speed changes in a range of
//! commits. `Searcher` decides which commits to compare. This module validates the request, builds
//! and measures those commits for it, and saves its progress so that it can be resumed.

use super::compare;
use super::elsewhere::Elsewhere;
use super::search_file::SearchFile;
use crate::commands::output::Output;
use crate::commands::run;
use anyhow::Result;
use bench_core::exit::Interrupted;
use bench_core::model::{
    Aim, Attempt, Commit, Plan, RunSpec, Schedule, Search, SearchKind, SideId,
};
use bench_core::{exit, refuse, text, words};
use bench_host::build::{self, Blueprint, BuildFailed, BuildRequest, KeptVars};
use bench_host::places::Stay;
use bench_host::search::{Afterwards, Lab, Searcher, Stop, USUAL_TIME};
use bench_host::source::WORKING_TREE;
use bench_report as report;
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use bench_runner::measure;
use std::path::PathBuf;
use std::time::Duration;

/// The time added to a remote job's limit to cover local builds, during which the job sits idle. If
/// the job still expires before the search ends, another is started.
const TIME_FOR_BUILDS: Duration = Duration::from_secs(1800);

/// A request to search a range of commits for speed changes (`bench bisect` or `bench history`).
pub struct SearchRequest {
    pub method: Method,
    pub build: BuildRequest,
    pub workdir: Option<PathBuf>,
    pub spec: RunSpec,
    pub metric: Option<String>,
    pub elsewhere: Elsewhere,
}

/// How a range of commits is searched: by bisection, or by measuring evenly spaced commits.
#[derive(Debug, Clone, Copy)]
pub enum Method {
    Bisect { enters_merges: bool },
    History { points: usize },
}

pub async fn search(
    mut request: SearchRequest,
    output: &Output,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check_for_a_search()?;
    refuse_what_has_no_place(&request)?;
    request.build.vars = request.spec.vars.clone();
    request.build.kept_vars = KeptVars::ThoseBuiltWith;
    let build_plan = compare::blueprint(&request.build, interrupt).await?;
    output.spare(&build_plan.files_read)?;
    if build_plan.workload.recipe.treats_sides_apart() {
        refuse!(
            "the recipe has commands for single sides, and a search treats all commits alike; pass a --recipe without [side.…]"
        );
    }
    let plan = measure::plan(&request.spec, &build_plan.manifest, &build_plan.workload)?;
    let (build_plan, commits) = interrupt
        .or_blocking(move || line(&build_plan).map(|it| (build_plan, it)))
        .await?;
    let search = opening(&request, &plan, &commits);
    let time = request.spec.schedule.max_time().unwrap_or(USUAL_TIME);
    output.aside()(&report::header::of_a_search(
        &search,
        &plan,
        &build_plan.manifest,
        &build_plan.workload.describe(&plan, &build_plan.manifest)?,
        time,
    ));

    let file = SearchFile::open(
        &search,
        &likeness(&request, &build_plan),
        output,
        request.build.force,
    )?;
    let earlier = file.earlier_trials();
    let step_output = Output {
        json: None,
        ..output.clone()
    };
    let mut lab = Workshop {
        request: &request,
        output: step_output,
        blueprint: build_plan,
        file,
        interrupt,
        is_first: true,
        stay: request.elsewhere.places.first().map(|it| it.stay()),
    };
    let mut searcher = Searcher::new(search, &mut lab, request.metric.clone(), time);
    match searcher.go_on_from(earlier) {
        0 => {}
        count => tracing::info!(
            "going on from a search that did not finish, with {count} of its steps; --force starts afresh"
        ),
    }
    let outcome = match request.method {
        Method::History { points } => searcher.history(commits, points).await,
        Method::Bisect { enters_merges } => {
            searcher
                .bisect(
                    commits,
                    Afterwards {
                        enters_merges,
                        names_kernels: request.spec.kernels,
                    },
                )
                .await
        }
    };
    let mut search = searcher.search;
    if let Some(job) = &mut lab.stay {
        job.end().await;
    }
    search.is_finished = matches!(outcome, Ok(()) | Err(Stop::OutOfTime));
    let error = match outcome {
        Err(Stop::Failed(error)) if !error.is::<Interrupted>() => Some(error),
        _ => None,
    };
    match error {
        Some(error) if search.course.waypoints.is_empty() => {
            lab.file.discard();
            Err(error)
        }
        error => {
            lab.file.close(&search);
            output.present_a_search(&search)?;
            error.map_or(Ok(interrupt.exit_code_or(exit::RESULT)), Err)
        }
    }
}

/// Rejects revisions and options that `bench compare` accepts but a search cannot use.
fn refuse_what_has_no_place(request: &SearchRequest) -> Result<()> {
    let (build, spec) = (&request.build, &request.spec);
    if build.revisions.len() != 2 {
        refuse!("give two revisions, the older first; or one, to search from there to HEAD");
    }
    if build.revisions.iter().any(|it| it == WORKING_TREE) {
        refuse!(
            "a search is among commits, and . is the working tree; commit it, or use `bench compare`"
        );
    }
    if request.elsewhere.places.len() > 1 {
        refuse!("a search follows one machine's figures; give one --on");
    }
    let is_a_history = matches!(request.method, Method::History { .. });
    let misplaced = [
        (
            "--vary (BENCH_VARY)",
            !build.vary.is_empty(),
            "pick one value with --set",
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
            "--kernels (BENCH_KERNELS)",
            spec.kernels && is_a_history,
            "for a kernel's history, use kind = \"kernel\" in the recipe",
        ),
    ];
    match misplaced.iter().find(|(_, is_given, _)| *is_given) {
        Some((option, _, advice)) => refuse!("{option} is for `bench compare`; {advice}"),
        None => Ok(()),
    }
}

/// Returns the first-parent chain of commits from the older revision to the newer, inclusive.
fn line(build_plan: &Blueprint) -> Result<Vec<Commit>> {
    let [old, new] = [SideId::A, SideId::B].map(|id| {
        let side = &build_plan.manifest.sides[id];
        Commit {
            id: side.commit.clone(),
            name: side.revision.clone(),
            ..Commit::default()
        }
    });
    build_plan
        .source
        .line(&old, &new, &build_plan.workload.recipe.build.timer_files)
}

/// Returns the options that are specific to `bench bisect` or `bench history`, as command-line
/// words.
fn own_options(request: &SearchRequest) -> Vec<String> {
    let mut words = Vec::from_iter(
        request
            .metric
            .iter()
            .flat_map(|it| ["--metric".to_owned(), it.clone()]),
    );
    match request.method {
        Method::Bisect { enters_merges } => {
            words.extend(enters_merges.then(|| "--into-merges".to_owned()))
        }
        Method::History { points } => words.extend(["--points".to_owned(), points.to_string()]),
    }
    words
}

/// Creates the record of a search that has not measured anything yet.
fn opening(request: &SearchRequest, plan: &Plan, commits: &[Commit]) -> Search {
    let (kind, verb) = match request.method {
        Method::Bisect { .. } => (SearchKind::Bisection, "bisect"),
        Method::History { .. } => (SearchKind::History, "history"),
    };
    let command = format!(
        "{} {}",
        plan.command.replacen("compare", verb, 1),
        text::shell_words(own_options(request))
    );
    Search {
        kind,
        id: plan.id.clone(),
        bench_version: plan.bench_version.clone(),
        started: plan.started.clone(),
        command: command.trim_end().to_owned(),
        program: plan.subject.name.clone(),
        ends: [commits[0].clone(), commits[commits.len() - 1].clone()],
        commits: commits.len() - 1,
        margin_pct: plan.margin_pct,
        ..Search::default()
    }
}

/// Returns a hash of everything that affects a search's measurements: the builds, recipe, options
/// and machine. A search can resume an earlier one that has the same key. The time limit is left
/// out, so that a search can be resumed with more time.
fn likeness(request: &SearchRequest, build_plan: &Blueprint) -> String {
    let builds = [SideId::A, SideId::B].map(|side| build_plan.fingerprint(side));
    let options = words::options::shown(&with_time(&request.spec, USUAL_TIME));
    let Elsewhere {
        places,
        options: job_options,
        ..
    } = &request.elsewhere;
    let machine = match places.first() {
        Some(place) => format!(
            "{} {:?} {:?}",
            place.name, job_options.gpu_model, job_options.gpus.0
        ),
        None => bench_runner::launch::machine::describe(None).name,
    };
    text::digest(format!(
        "{builds:?} {:?} {options:?} {:?} {machine}",
        build_plan.manifest.recipe,
        own_options(request)
    ))
}

fn with_time(spec: &RunSpec, time: Duration) -> RunSpec {
    let mut spec = spec.clone();
    if let Schedule::Adaptive { max_time, .. } = &mut spec.schedule {
        *max_time = Some(time);
    }
    spec
}

/// The `SearchLab` that real bisections and histories use to compare commits. It builds the commits
/// on this machine, and measures them either here or in one remote job that is reused for all
/// comparisons.
struct Workshop<'a> {
    request: &'a SearchRequest,
    output: Output,
    blueprint: Blueprint,
    file: SearchFile,
    interrupt: &'a Interrupt,
    /// Whether nothing has been built yet. `--force` discards cached builds only on the first
    /// build.
    is_first: bool,
    stay: Option<Stay<'a>>,
}

impl Lab for Workshop<'_> {
    async fn compare(
        &mut self,
        commits: &[Commit],
        aim: Option<Aim>,
        time: Duration,
    ) -> Result<Attempt> {
        let SearchRequest {
            build,
            workdir,
            spec,
            ..
        } = self.request;
        self.blueprint.turn_to(commits, build)?;
        let force = std::mem::take(&mut self.is_first) && build.force;
        let assembled =
            match build::assemble(&self.blueprint, workdir.as_deref(), force, self.interrupt).await
            {
                Ok(assembled) => assembled,
                Err(error) => {
                    let BuildFailed { side, cause, .. } = error.downcast()?;
                    return Ok(Attempt::NotBuilt(side.0, cause));
                }
            };
        let spec = RunSpec {
            kernels: aim.is_none(),
            aim,
            ..with_time(spec, time)
        };
        let record = match &mut self.stay {
            Some(job) => {
                let mut order = self
                    .request
                    .elsewhere
                    .order_for(&assembled.root, &spec, self.interrupt)
                    .await?;
                order.hold_for(
                    self.request.spec.schedule.max_time().unwrap_or(USUAL_TIME) + TIME_FOR_BUILDS,
                );
                job.compare(&order, self.interrupt).await?
            }
            None => {
                run::measure_bundle(
                    &Bundle::open(&assembled.root)?,
                    &spec,
                    &self.output,
                    self.interrupt,
                )
                .await?
            }
        };
        Ok(Attempt::Measured(record.into()))
    }

    async fn branch(&mut self, parent: &Commit, merge: &Commit) -> Result<Vec<Commit>> {
        let timer_files = &self.blueprint.workload.recipe.build.timer_files;
        self.blueprint.source.branch(parent, merge, timer_files)
    }

    fn keep(&mut self, search: &Search) {
        self.file.write(search);
    }
}
