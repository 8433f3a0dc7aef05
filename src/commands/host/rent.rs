//! Implements `bench rent`, which measures on GPUs rented from vast.ai. It publishes the image if
//! necessary, shows the price and asks for confirmation before it rents anything. `--resume` and
//! `--cleanup` deal with instances that a killed command left running.

use super::consent::{self, Consent};
use super::image::{ImageRequest, LocalImage, TagScheme};
use super::remote;
use crate::commands::gate_overrides::GateOverrides;
use crate::commands::output::OutputOptions;
use anyhow::{Result, ensure};
use bench_core::model::RunSpec;
use bench_core::{exit, folders, refuse};
use bench_host::image::name::{ImageName, PublishDestination};
use bench_host::image::registry::RegistryPullLogin;
use bench_host::places::vast::{self, RentalContext, RentalJob, RentalQuote, RentalReport};
use bench_host::places::{RunTimeEstimate, runner_arguments};
use bench_runner::interrupt::Interrupt;
use bench_runner::measure;
use bench_vast::http;
use indexmap::IndexSet;
use std::time::Duration;

const MAX_MACHINES: usize = 100;
const MAX_ARGUMENT_BYTES: usize = 4000;

/// A request to rent GPU machines from vast.ai and run a comparison on each.
pub struct RentRequest {
    pub image: RentalImageSource,
    pub pull_login: Option<RegistryPullLogin>,
    pub spec: RunSpec,
    /// The GPU models to rent, as vast.ai names them.
    pub gpu_models: Vec<String>,
    /// The number of machines to rent for each model.
    pub machines_per_model: usize,
    pub gpu_count: u32,
    /// The limit on the total cost, in dollars.
    pub max_cost: f64,
    pub start_timeout: Duration,
    pub consent: RentConsent,
    /// What may go into the image, and where that may go.
    pub image_consent: Consent,
}

/// The Docker image for rented machines to run: either one that is already in a registry, or one to
/// build and push first.
pub enum RentalImageSource {
    Published(ImageName),
    ToPublish(Box<ImageRequest>, PublishDestination),
}

/// Whether the user has agreed to pay for a rental (`--yes`), must be asked, or only wants to see
/// the plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RentConsent {
    Given,
    Ask,
    /// Show the plan and its price, without building or renting anything.
    DryRun,
}

pub async fn rent(
    request: &RentRequest,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check()?;
    let vast = http::connect()?;
    let mut job = rental_job(request)?;
    // Make one API call first, so that a bad API key is reported before anything is built.
    interrupt
        .run_or_cancel(async { Ok(vast.instances(tokio::time::Instant::now()).await?) })
        .await?;
    match interrupt
        .run_or_cancel(published_image(request, output, interrupt))
        .await?
    {
        Some(image) => {
            (job.image_info, job.pull_login_and_host) = interrupt
                .run_or_cancel(vast::check_pull(&image, request.pull_login.clone()))
                .await?;
            job.image = image.to_string();
        }
        None => job.image = "the image, which a dry run does not build".to_owned(),
    }
    check_argument_length(&job.spec)?;
    job.run_time = RunTimeEstimate::for_run(&job.spec, &job.image_info.labels);
    let quote = interrupt
        .run_or_cancel(RentalQuote::make(&vast, &job))
        .await?;
    output.info_printer()(&quote.describe(&job));
    match request.consent {
        RentConsent::DryRun => return Ok(exit::SUCCESS),
        RentConsent::Ask => ensure!(
            consent::ask("Rent these?".into(), interrupt).await?,
            "nothing was rented; to rent without the question, pass --yes"
        ),
        RentConsent::Given => {}
    }
    let context = RentalContext {
        vast: &vast,
        data_folder: folders::data(),
        interrupt,
    };
    present(
        vast::rent(&context, &job, quote).await?,
        output,
        &GateOverrides::from_spec(&request.spec),
        interrupt,
    )
}

/// Collects the results that a killed command left, and destroys its instances.
pub async fn resume(
    gate: &GateOverrides,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.check()?;
    let context = RentalContext {
        vast: &http::connect()?,
        data_folder: folders::data(),
        interrupt,
    };
    present(vast::resume(&context).await, output, gate, interrupt)
}

/// Destroys the instances that a killed command left, without collecting their results.
pub async fn cleanup(output: &OutputOptions, interrupt: &Interrupt) -> Result<u8> {
    let context = RentalContext {
        vast: &http::connect()?,
        data_folder: folders::data(),
        interrupt,
    };
    present(
        vast::cleanup(&context).await,
        output,
        &GateOverrides::default(),
        interrupt,
    )
}

/// Shows the cost, the results and any instances that are still running. Returns the exit code.
fn present(
    report: RentalReport,
    output: &OutputOptions,
    gate: &GateOverrides,
    interrupt: &Interrupt,
) -> Result<u8> {
    output.info_printer()(&format!(
        "Cost: about ${:.3}, by the offers' prices.\n",
        report.dollars
    ));
    let code = remote::present(report.results, output, gate);
    for problem in &report.billing_warnings {
        tracing::error!("!!! {problem}\n!!! Or try again with: bench rent --cleanup");
    }
    let cleanup_code = if report.billing_warnings.is_empty() {
        exit::SUCCESS
    } else {
        exit::NO_RESULT
    };
    Ok(interrupt.exit_code_or(exit::worst([code?, cleanup_code])))
}

/// Validates the request and creates the rental job. The fields that depend on the image are left
/// for the caller to fill in.
fn rental_job(request: &RentRequest) -> Result<RentalJob> {
    let models: IndexSet<String> = request
        .gpu_models
        .iter()
        .map(|model| model.trim().replace(' ', "_"))
        .collect();
    let job = RentalJob {
        spec: request.spec.clone(),
        vast_api_url: folders::env_var("VAST_URL"),
        gpu_models: models.into_iter().collect(),
        replicas: request.machines_per_model,
        gpu_count: request.gpu_count,
        max_cost: request.max_cost,
        start_timeout: request.start_timeout,
        ..RentalJob::default()
    };
    if job.gpu_models.is_empty() {
        refuse!("say what to rent, as in --gpu-model RTX_4090");
    }
    if job.machine_count() > MAX_MACHINES {
        refuse!(
            "that is {} machines, and the limit is {MAX_MACHINES}; lower --replicas",
            job.machine_count()
        );
    }
    measure::check_sweep_size(&job.spec)?;
    Ok(job)
}

fn check_argument_length(spec: &RunSpec) -> Result<()> {
    if runner_arguments(spec).join(" ").len() >= MAX_ARGUMENT_BYTES {
        refuse!(
            "the options after -- are over vast.ai's limit of {MAX_ARGUMENT_BYTES} characters; \
             move some into the recipe"
        );
    }
    Ok(())
}

/// Returns the image's name in its registry, after building and pushing it if necessary. Returns
/// `None` if it would have to be built but this is a dry run.
async fn published_image(
    request: &RentRequest,
    output: &OutputOptions,
    interrupt: &Interrupt,
) -> Result<Option<ImageName>> {
    let (image, destination) = match &request.image {
        RentalImageSource::Published(name) => return Ok(Some(name.clone())),
        RentalImageSource::ToPublish(image, destination) => (image, destination),
    };
    let contents = image.contents(&request.image_consent, interrupt).await?;
    if let bench_host::image::contents::ImageContents::ToBuild(build_plan) = &contents {
        output.refuse_overwriting(build_plan.files_read())?;
        output.refuse_overwriting_untracked(&build_plan.untracked_files())?;
    }
    measure::plan(&request.spec, contents.manifest(), contents.workload())?;
    if request.consent == RentConsent::DryRun {
        return Ok(None);
    }
    let consent = &request.image_consent;
    consent
        .require_for_push(destination, Some(&contents), interrupt)
        .await?;
    let local = LocalImage::build(&contents, &image.options).await?;
    Ok(Some(local.push(destination, TagScheme::ByContent).await?))
}
