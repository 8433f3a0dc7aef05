//! Implements `bench prepare`, which builds revisions into a bundle, and `bench compare`, which
//! also measures that bundle on this machine. The other commands that start from revisions reuse
//! its planning steps.

use crate::commands::output::Output;
use crate::commands::run;
use anyhow::Result;
use bench_core::model::{Manifest, Record, RunSpec};
use bench_host::build::{self, Blueprint, BuildRequest, KeptVars};
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use bench_runner::measure;
use std::path::{Path, PathBuf};

pub async fn blueprint(request: &BuildRequest, interrupt: &Interrupt) -> Result<Blueprint> {
    let request = request.clone();
    interrupt
        .or_blocking(move || Blueprint::make(&request))
        .await
}

/// Logs the repository, the recipe and the revisions to be built. This is for commands that do not
/// print a run's header, which has the same information.
pub fn announce(manifest: &Manifest) {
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
    build::recall(&manifest.notes);
}

/// Builds the revisions into a bundle, and returns the bundle's folder.
pub async fn prepare(
    request: &BuildRequest,
    workdir: Option<&Path>,
    interrupt: &Interrupt,
) -> Result<PathBuf> {
    let build_plan = blueprint(request, interrupt).await?;
    announce(&build_plan.manifest);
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
    output: &Output,
    interrupt: &Interrupt,
) -> Result<Record> {
    let (request, build_plan) = checked(request, workdir, spec, output, interrupt).await?;
    let assembled = build::assemble(&build_plan, workdir, request.force, interrupt).await?;
    run::measure_bundle(&Bundle::open(&assembled.root)?, spec, output, interrupt).await
}

/// Plans the builds of a comparison, and checks the run's options and output files against that
/// plan, so that a run that cannot work fails before anything is built. Returns the request with
/// its defaults filled in, and the plan.
pub(super) async fn checked(
    request: BuildRequest,
    workdir: Option<&Path>,
    spec: &RunSpec,
    output: &Output,
    interrupt: &Interrupt,
) -> Result<(BuildRequest, Blueprint)> {
    output.check()?;
    let request = BuildRequest {
        vars: spec.vars.clone(),
        kept_vars: KeptVars::ThoseBuiltWith,
        ..request.or_the_working_tree()
    };
    let build_plan = blueprint(&request, interrupt).await?;
    output.spare(&build_plan.files_read)?;
    workdir.map_or(Ok(()), |root| output.spare_the_bundle(root))?;
    measure::plan(spec, &build_plan.manifest, &build_plan.workload)
        .inspect_err(|_| build::recall(&build_plan.manifest.notes))?;
    Ok((request, build_plan))
}
