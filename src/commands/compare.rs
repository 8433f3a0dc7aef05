//! `bench prepare` and `bench compare`.

use super::output::Output;
use super::run;
use crate::build::{self, Blueprint, BuildRequest, KeptVars};
use crate::bundle::Bundle;
use crate::interrupt::Interrupt;
use crate::measure;
use crate::model::{Manifest, Record, RunSpec};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub async fn blueprint(request: &BuildRequest, interrupt: &Interrupt) -> Result<Blueprint> {
    let request = request.clone();
    interrupt
        .or_blocking(move || Blueprint::make(&request))
        .await
}

/// For commands that do not go on to print a run's header.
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

/// Returns the bundle's folder.
pub async fn prepare(
    request: &BuildRequest,
    workdir: Option<&Path>,
    interrupt: &Interrupt,
) -> Result<PathBuf> {
    let blueprint = blueprint(request, interrupt).await?;
    announce(&blueprint.manifest);
    Ok(
        build::assemble(&blueprint, workdir, request.force, interrupt)
            .await?
            .root,
    )
}

/// Builds and measures. [`run::present`] shows the record.
pub async fn compare(
    request: BuildRequest,
    workdir: Option<&Path>,
    spec: &RunSpec,
    output: &Output,
    interrupt: &Interrupt,
) -> Result<Record> {
    let (request, blueprint) = checked(request, workdir, spec, output, interrupt).await?;
    let assembled = build::assemble(&blueprint, workdir, request.force, interrupt).await?;
    run::measure_bundle(&Bundle::open(&assembled.root)?, spec, output, interrupt).await
}

/// What a comparison will build. A run that cannot work is refused before the builds.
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
    let blueprint = blueprint(&request, interrupt).await?;
    output.spare(&blueprint.files_read)?;
    workdir.map_or(Ok(()), |root| output.spare_the_bundle(root))?;
    measure::plan(spec, &blueprint.manifest, &blueprint.workload)
        .inspect_err(|_| build::recall(&blueprint.manifest.notes))?;
    Ok((request, blueprint))
}
