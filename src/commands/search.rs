//! `bench bisect` and `bench history`.

use super::elsewhere::Elsewhere;
use super::output::Output;
use super::search_file::SearchFile;
use super::{compare, run};
use crate::build::{self, Blueprint, BuildFailed, BuildRequest, KeptVars};
use crate::bundle::Bundle;
use crate::interrupt::{Interrupt, Interrupted};
use crate::model::{Aim, Attempt, Commit, Plan, RunSpec, Schedule, Search, SearchKind, SideId};
use crate::places::Stay;
use crate::search::{Afterwards, Lab, Searcher, Stop, USUAL_TIME};
use crate::source::WORKING_TREE;
use crate::{exit, measure, refuse, report, text, words};
use anyhow::Result;
use std::path::PathBuf;
use std::time::Duration;

/// A job elsewhere waits through them. One that ends sooner is replaced.
const TIME_FOR_BUILDS: Duration = Duration::from_secs(1800);

pub struct SearchRequest {
    pub method: Method,
    pub build: BuildRequest,
    pub workdir: Option<PathBuf>,
    pub spec: RunSpec,
    pub metric: Option<String>,
    pub elsewhere: Elsewhere,
}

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
    let blueprint = compare::blueprint(&request.build, interrupt).await?;
    output.spare(&blueprint.files_read)?;
    if blueprint.workload.recipe.treats_sides_apart() {
        refuse!(
            "the recipe has commands for single sides, and a search treats all commits alike; pass a --recipe without [side.…]"
        );
    }
    let plan = measure::plan(&request.spec, &blueprint.manifest, &blueprint.workload)?;
    let (blueprint, commits) = interrupt
        .or_blocking(move || line(&blueprint).map(|it| (blueprint, it)))
        .await?;
    let search = opening(&request, &plan, &commits);
    let time = request.spec.schedule.max_time().unwrap_or(USUAL_TIME);
    output.aside()(&report::header::of_a_search(
        &search,
        &plan,
        &blueprint.manifest,
        &blueprint.workload,
        time,
    )?);

    let file = SearchFile::open(
        &search,
        &likeness(&request, &blueprint),
        output,
        request.build.force,
    )?;
    let earlier = file.earlier_trials();
    let of_a_step = Output {
        json: None,
        ..output.clone()
    };
    let mut lab = Workshop {
        request: &request,
        output: of_a_step,
        blueprint,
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
    if let Some(stay) = &mut lab.stay {
        stay.end().await;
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

fn line(blueprint: &Blueprint) -> Result<Vec<Commit>> {
    let [old, new] = [SideId::A, SideId::B].map(|id| {
        let side = &blueprint.manifest.sides[id];
        Commit {
            id: side.commit.clone(),
            name: side.revision.clone(),
            ..Commit::default()
        }
    });
    blueprint
        .source
        .line(&old, &new, &blueprint.workload.recipe.build.timer_files)
}

/// The options that only a search has.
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

/// The same for two searches whose comparisons can stand in for each other's.
fn likeness(request: &SearchRequest, blueprint: &Blueprint) -> String {
    let builds = [SideId::A, SideId::B].map(|side| blueprint.fingerprint(side));
    let options = words::options::shown(&with_time(&request.spec, USUAL_TIME));
    let Elsewhere {
        places,
        options: asked,
        ..
    } = &request.elsewhere;
    let machine = match places.first() {
        Some(place) => format!("{} {:?} {:?}", place.name, asked.gpu_model, asked.gpus.0),
        None => crate::launch::machine::describe(None).name,
    };
    text::digest(format!(
        "{builds:?} {:?} {options:?} {:?} {machine}",
        blueprint.manifest.recipe,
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

/// Builds on this machine, and measures here or in one job elsewhere.
struct Workshop<'a> {
    request: &'a SearchRequest,
    output: Output,
    blueprint: Blueprint,
    file: SearchFile,
    interrupt: &'a Interrupt,
    /// `--force` casts off the stored builds once.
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
            Some(stay) => {
                let mut order = self
                    .request
                    .elsewhere
                    .order_for(&assembled.root, &spec, self.interrupt)
                    .await?;
                order.hold_for(
                    self.request.spec.schedule.max_time().unwrap_or(USUAL_TIME) + TIME_FOR_BUILDS,
                );
                stay.compare(&order, self.interrupt).await?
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
