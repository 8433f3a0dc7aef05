//! Implements `bench prepare`, which builds revisions into a bundle, and `bench compare`, which
//! also measures that bundle on this machine. The other commands that start from revisions reuse
//! its planning steps.

use crate::commands::output::OutputOptions;
use crate::commands::run::{self, RunRole};
use anyhow::Result;
use bench_core::model::{BundleManifest, Record, RunSpec};
use bench_host::build::{self, BuildPlan, BuildRequest, VarsKeptInBundle};
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use bench_runner::measure;
use std::path::{Path, PathBuf};

pub async fn plan_build(request: &BuildRequest, interrupt: &Interrupt) -> Result<BuildPlan> {
    let request = request.clone();
    interrupt
        .run_blocking_or_abandon(move || BuildPlan::make(&request))
        .await
}

/// Logs the repository, the recipe and the revisions to be built. This is for commands that do not
/// print a run's header, which has the same information.
pub fn log_sides(manifest: &BundleManifest) {
    tracing::info!(
        "repo: {}; recipe: {}",
        manifest.repository,
        manifest.recipe_origin
    );
    for (id, side) in manifest.sides.iter_enumerated() {
        tracing::info!(
            "{id}: {}; build: {}",
            side.title(),
            side.build.as_deref().unwrap_or("none")
        );
    }
    build::log_notes(&manifest.notes);
}

/// Builds the revisions into a bundle, and returns the bundle's folder.
pub async fn prepare(
    request: &BuildRequest,
    workdir: Option<&Path>,
    interrupt: &Interrupt,
) -> Result<PathBuf> {
    let build_plan = plan_build(request, interrupt).await?;
    log_sides(build_plan.manifest());
    Ok(
        build::assemble(&build_plan, workdir, request.force, interrupt)
            .await?
            .root,
    )
}

/// Builds the revisions and measures them on this machine. The caller shows the returned record
/// with `run::present`.
pub async fn compare(
    request: BuildRequest,
    workdir: Option<&Path>,
    spec: &RunSpec,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<Record> {
    let request = BuildRequest {
        is_measured_here: true,
        ..request
    };
    let (request, build_plan) =
        plan_and_validate(request, workdir, spec, output, interrupt).await?;
    let assembled = build::assemble(&build_plan, workdir, request.force, interrupt).await?;
    let bundle = Bundle::open(&assembled.root)?;
    run::plan_and_measure(&bundle, spec, RunRole::Standalone, output, interrupt).await
}

/// Plans the builds of a comparison, and checks the run's options and output files against that
/// plan, so that a run that cannot work fails before anything is built. Returns the request with
/// its defaults filled in, and the plan.
pub(super) async fn plan_and_validate(
    request: BuildRequest,
    workdir: Option<&Path>,
    spec: &RunSpec,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<(BuildRequest, BuildPlan)> {
    output.check()?;
    let request = BuildRequest {
        swept: spec.sweep.iter().map(|it| it.name.clone()).collect(),
        vars: spec.vars.clone(),
        accept: spec.accept.clone(),
        kept_vars: VarsKeptInBundle::UsedByBuild,
        ..request.with_default_revisions()
    };
    let build_plan = plan_build(&request, interrupt).await?;
    output.refuse_overwriting(build_plan.files_read())?;
    output.refuse_overwriting_untracked(&build_plan.untracked_files())?;
    if let Some(root) = workdir {
        output.refuse_overwriting_bundle(root)?;
    }
    measure::plan(spec, build_plan.manifest(), build_plan.workload())
        .inspect_err(|_| build::log_notes(&build_plan.manifest().notes))?;
    Ok((request, build_plan))
}
