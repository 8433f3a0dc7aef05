//! Runs a comparison on other machines (`--on`) or Docker engines (`--engine`). It prepares a job
//! with the bundle or image for each, and runs the jobs concurrently. It also combines the results
//! of several machines into one report and exit code, which `bench rent` uses too.

use super::compare;
use super::consent::Consent;
use super::image::{LocalImage, TagScheme};
use crate::commands::gate_overrides::GateOverrides;
use crate::commands::output::OutputOptions;
use anyhow::{Result, bail};
use bench_core::analysis::gate;
use bench_core::exit;
use bench_core::model::{Finding, RecordStatus, RunSpec, Secret};
use bench_host::build::{self, BuildRequest};
use bench_host::image::build::ImageBuildOptions;
use bench_host::image::contents::ImageContents;
use bench_host::image::dockerfile::BaseImages;
use bench_host::image::labels::{self, ImageLabels};
use bench_host::image::name::{ImageName, PublishDestination};
use bench_host::image::registry::{self, ImageAccess, RegistryPullLogin};
use bench_host::places::{
    self, BundleUpload, JobOptions, JobPayload, JobPurpose, JobRequest, MachineResult,
    NamedOnAddress, RemoteRun,
};
use bench_runner::bundle::Bundle;
use bench_runner::interrupt::Interrupt;
use bench_runner::lock;
use bench_runner::measure;
use std::path::Path;
use std::sync::Arc;

/// The remote machines or clusters to measure on, and the options for the jobs there. If `places`
/// is empty, the run is local.
#[derive(Default)]
pub struct RemoteOptions {
    pub places: Vec<NamedOnAddress>,
    pub job_options: JobOptions,
    /// Where to push an image and how to build it, for places that prefer an image to an uploaded
    /// bundle (Kubernetes).
    pub registry: Option<ImageRoute>,
}

/// How a comparison's image is built, and where it is pushed for a cluster to pull.
pub struct ImageRoute {
    pub destination: PublishDestination,
    pub options: ImageBuildOptions,
    pub consent: Consent,
}

impl RemoteOptions {
    /// Prepares a remote job that measures the bundle at `root`. The caller must hold the bundle's
    /// lock.
    pub(super) async fn job_for_bundle(
        &self,
        root: &Path,
        spec: &RunSpec,
        interrupt: &Interrupt,
    ) -> Result<JobRequest> {
        let Bundle {
            root,
            manifest,
            workload,
        } = Bundle::open(root)?;
        measure::plan(spec, &manifest, &workload)?;
        let labels = ImageLabels::read(&labels::for_image(
            &manifest,
            &workload.recipe,
            String::new(),
        ));

        let mut options = self.job_options.clone();
        options
            .kubernetes
            .pod_image
            .get_or_insert(BaseImages::choose(&workload.recipe, None, false).run);
        let upload = interrupt
            .run_blocking_or_abandon(move || BundleUpload::prepare(&root, &manifest))
            .await?;
        Ok(JobRequest {
            payload: JobPayload::Bundle(Arc::new(upload)),
            labels,
            spec: spec.clone(),
            purpose: JobPurpose::SingleRun,
            options,
        })
    }

    /// Prepares a remote job that runs `image`. The image is pinned to its digest if the registry
    /// can be read, because the next push of the same revisions overwrites its tag.
    async fn job_for_image(
        &self,
        image: &ImageName,
        spec: &RunSpec,
        interrupt: &Interrupt,
    ) -> Result<JobRequest> {
        let login = bench_host::image::engine::stored_credentials(image.host_and_path().0);
        let login = login.and_then(|it| {
            Some(RegistryPullLogin {
                user: it.username?,
                token: Secret::new(it.password?),
            })
        });
        let (mut image, mut labels) = (image.clone(), ImageLabels::default());
        match interrupt
            .run_or_cancel(async { Ok(registry::inspect(&image, login.as_ref()).await) })
            .await?
        {
            Ok(ImageAccess::Pullable(facts)) if facts.labels.commits.is_empty() => {
                bail!("{image} is no image of bench's; make one with `bench publish`")
            }
            Ok(ImageAccess::Pullable(facts)) => {
                facts.labels.refuse_if_too_old(&image)?;
                (image.tag, labels) = (facts.digest, facts.labels);
            }
            Ok(ImageAccess::Missing) => bail!(
                "the registry has no image {image}; check its name, or make it with `bench publish`"
            ),
            Ok(ImageAccess::Denied) => tracing::warn!(
                "{image} is private or missing, so it is pulled by its name; `docker login` mends that"
            ),
            Err(error) => tracing::warn!("{error:#}; it is pulled by its name"),
        }
        Ok(JobRequest {
            payload: JobPayload::Image(image),
            labels,
            spec: spec.clone(),
            purpose: JobPurpose::SingleRun,
            options: self.job_options.clone(),
        })
    }

    /// Builds the revisions and measures them at every place, sending each a bundle or an image.
    /// Returns the exit code.
    pub async fn compare(
        &self,
        request: BuildRequest,
        workdir: Option<&Path>,
        spec: &RunSpec,
        output: &OutputOptions,
        interrupt: &Interrupt,
    ) -> Result<u8> {
        let (request, build_plan) =
            compare::plan_and_validate(request, workdir, spec, output, interrupt).await?;
        let gets_the_image =
            |place: &NamedOnAddress| self.registry.is_some() && place.address.prefers_an_image();
        let (mut bundle_job, mut image_job) = (None, None);
        if !self.places.iter().all(gets_the_image) {
            let assembled = build::assemble(&build_plan, workdir, request.force, interrupt).await?;
            bundle_job = Some(
                self.job_for_bundle(&assembled.root, spec, interrupt)
                    .await?,
            );
        }
        if let Some(ImageRoute {
            destination,
            options,
            consent,
        }) = &self.registry
            && self.places.iter().any(gets_the_image)
        {
            let (contents, options) = (
                ImageContents::ToBuild(build_plan.into()),
                ImageBuildOptions {
                    force: request.force,
                    ..options.clone()
                },
            );
            contents.check(&options.platform)?;
            consent
                .require_for_files(&contents.manifest().untracked, interrupt)
                .await?;
            consent
                .require_for_push(destination, Some(&contents), interrupt)
                .await?;
            let build_and_push = async {
                LocalImage::build(&contents, &options)
                    .await?
                    .push(destination, TagScheme::ByContent)
                    .await
            };
            image_job = Some(
                self.job_for_image(
                    &interrupt.run_or_cancel(build_and_push).await?,
                    spec,
                    interrupt,
                )
                .await?,
            );
        }
        let places = self.places.iter().filter_map(|it| {
            let job = if gets_the_image(it) {
                &image_job
            } else {
                &bundle_job
            };
            Some(it.place(job.as_ref()?))
        });
        run_and_present(places.collect(), spec, output, interrupt).await
    }

    /// Measures the bundle at `root` at every place, and returns the exit code.
    pub async fn run_bundle(
        &self,
        root: &Path,
        spec: &RunSpec,
        output: &OutputOptions,
        interrupt: &Interrupt,
    ) -> Result<u8> {
        output.check()?;
        output.refuse_overwriting_bundle(root)?;
        let lock = lock::folder(&Bundle::open(root)?.root, interrupt).await?;
        let job = self.job_for_bundle(root, spec, interrupt).await?;
        drop(lock);
        let places = self.places.iter().map(|it| it.place(&job)).collect();
        run_and_present(places, spec, output, interrupt).await
    }

    /// Runs `image` on each Docker engine in `engines` and on each remote place. If there are none
    /// of either, it runs on the default Docker engine.
    pub async fn run_image(
        &self,
        image: &ImageName,
        engines: &[String],
        spec: &RunSpec,
        output: &OutputOptions,
        interrupt: &Interrupt,
    ) -> Result<u8> {
        output.check()?;
        let mut places = Vec::new();
        if !engines.is_empty() || self.places.is_empty() {
            places = places::docker_places(engines, image, spec, &self.job_options);
        }
        if !self.places.is_empty() {
            let job = self.job_for_image(image, spec, interrupt).await?;
            places.extend(self.places.iter().map(|it| it.place(&job)));
        }
        run_and_present(places, spec, output, interrupt).await
    }
}

async fn run_and_present(
    places: Vec<Box<dyn RemoteRun>>,
    spec: &RunSpec,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<u8> {
    let results = places::run_on_all(places, output.info_printer(), interrupt).await;
    Ok(interrupt.exit_code_or(present(results, output, &GateOverrides::from_spec(spec))?))
}

/// Saves and shows the results of all the machines, and returns the worst exit code. If one machine
/// failed, the results of the others are still reported.
pub fn present(
    results: Vec<MachineResult>,
    output: &OutputOptions,
    gate: &GateOverrides,
) -> Result<u8> {
    let other_machines = results.len().saturating_sub(1);
    let failures = results.iter().filter(|it| it.record.is_err());
    let missing_results = Vec::from_iter(failures.map(|it| Finding::MachineResultMissing {
        name: it.machine.clone(),
    }));
    let mut records = Vec::new();
    let mut codes = Vec::new();
    for result in results {
        match result.record {
            Ok(mut record) => {
                // If any machine has no result, mark this record as incomplete. Otherwise it could
                // later pass a `--fail-if-slower` gate on behalf of all the machines.
                record.measurements.is_from_incomplete_log |= !missing_results.is_empty();
                record.measurements.findings.extend(missing_results.clone());
                gate.apply(&mut record);
                codes.push(match record.status() {
                    RecordStatus::Partial => exit::NO_RESULT,
                    RecordStatus::Complete | RecordStatus::Failed => {
                        gate::exit_code(&record, record.plan().spec.gate())
                    }
                });
                record.measurements.machine.other_machines_in_run = other_machines;
                records.push(record);
            }
            Err(failed) => {
                tracing::error!("{}: {}", result.machine, failed.message);
                codes.push(failed.exit_code);
                if let Some(mut partial) = failed.partial_record {
                    partial.measurements.machine.other_machines_in_run = other_machines;
                    records.push(*partial);
                }
            }
        }
    }
    if !records.is_empty() {
        output.save_and_present(&records)?;
    } else if gate.gate().is_some() {
        codes.push(exit::NO_RESULT);
    }
    Ok(exit::worst(codes))
}
