//! Finds out which GPUs a run's programs will use, so that only those are read and marked as in use.

use super::check;
use super::driver_holder::{self, DriverHolder};
use super::telemetry::GpuTelemetry;
use crate::bundle::Bundle;
use anyhow::Result;
use bench_core::model::{RunSpec, SideId, Vars};
use bench_core::{folders, refuse};
use bench_read::recipe::GpuApi;
use bench_read::recipe::template::TemplateFiller;

pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// Returns the variables by which CUDA chooses and numbers devices, as the baseline will get them.
pub fn cuda_variables(bundle: &Bundle, spec: &RunSpec) -> Result<Vec<(&'static str, String)>> {
    let recipe = &bundle.workload.recipe;
    let given = bundle
        .manifest
        .user_vars(&spec.vars, SideId::A, &Vars::default());
    let values = recipe.vars.resolve(&given)?;
    let filler = TemplateFiller::exposing_secrets(&recipe.vars, &values);
    let variable = |name| {
        let in_recipe = recipe.run.env.get(name).map(|it| filler.fill_text(it));
        Some((name, in_recipe.or(folders::env_var(name))?))
    };
    Ok([VISIBLE_DEVICES, "CUDA_DEVICE_ORDER"]
        .into_iter()
        .filter_map(variable)
        .collect())
}

/// Fails if the sides were compiled for the GPUs of another machine, and ours are of another model.
/// Their kernels might not load, which a program that checks no errors reports as a great speed.
pub fn refuse_build_for_other_gpus(bundle: &Bundle, ours: Option<&GpuTelemetry>) -> Result<()> {
    let built_for = &bundle.manifest.built_for_gpus;
    if built_for.is_empty() {
        return Ok(());
    }
    let of_the_machine = || GpuTelemetry::open().map(|it| it.models());
    let models = ours.map(GpuTelemetry::models).or_else(of_the_machine);
    match models.as_deref() {
        Some(models @ [model, ..]) if !models.iter().any(|it| built_for.contains(it)) => refuse!(
            "the sides were built with -arch=native for {}, and this machine has {model}; name \
             the architecture in the build, as in -arch=sm_90, or build them here",
            built_for[0]
        ),
        _ => Ok(()),
    }
}

/// Checks that the recipe's GPU is there, unless `spec` says not to, and opens its sensors.
pub async fn check_and_open(bundle: &Bundle, spec: &RunSpec) -> Result<Option<GpuTelemetry>> {
    let Some(api) = bundle.workload.recipe.run.gpu else {
        return Ok(None);
    };
    let variables = cuda_variables(bundle, spec)?;
    let mut uuids = Vec::new();
    if !spec.skip_gpu_check {
        let mut holder = DriverHolder::kept_or_new(api, &variables)?;
        uuids = holder.devices().await?;
        if driver_holder::suits(api, &bundle.workload.recipe, spec) {
            holder.keep();
        }
    }
    Ok(open_sensors(api, bundle, spec, uuids).await)
}

/// Opens the sensors of the GPUs that a program sees through `api`. `uuids` names them, if the check
/// has.
pub async fn open_sensors(
    api: GpuApi,
    bundle: &Bundle,
    spec: &RunSpec,
    mut uuids: Vec<String>,
) -> Option<GpuTelemetry> {
    let (variables, mut telemetry) = (cuda_variables(bundle, spec).ok()?, GpuTelemetry::open()?);
    // NVIDIA's OpenCL driver obeys CUDA's variables too.
    let obeys_list = matches!(api, GpuApi::Cuda | GpuApi::Opencl);
    let list = variables
        .iter()
        .find(|it| it.0 == VISIBLE_DEVICES && obeys_list);
    if uuids.is_empty() && list.is_some() && telemetry.uuids().len() > 1 {
        uuids = check::require(GpuApi::Cuda, &variables)
            .await
            .unwrap_or_default();
    }
    match list {
        _ if !uuids.is_empty() => telemetry.restrict_to_uuids(&uuids),
        Some((_, list)) => telemetry.restrict_to_list(list),
        None => {}
    }
    Some(telemetry)
}
