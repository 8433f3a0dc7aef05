//! The options of `bench rent`, which measures on GPUs rented from vast.ai. Rental options come
//! first, and the options for the run on each machine follow `--`. This module parses both parts
//! and turns them into a `RentRequest`.

use super::build_args::PublishArgs;
use crate::cli::output_args::OutputArgs;
use crate::cli::run_args::{AcceptArgs, AllowMissingArgs, RunArgs};
use crate::cli::values;
use crate::commands::host::image::{ImageSource, SidesSource};
use crate::commands::host::rent::{RentConsent, RentRequest, RentalImageSource};
use anyhow::Result;
use bench_core::model::{RunSpec, Secret};
use bench_core::{folders, refusal, refuse, text};
use bench_host::image::registry::RegistryPullLogin;
use clap::{Args, Parser};
use std::time::Duration;

// The arguments of `bench rent`.
#[derive(Args)]
#[command(mut_arg("yes", |it| it.help("Rent, and push to ttl.sh, without asking")))]
pub struct RentArgs {
    /// A GPU as vast.ai names it, such as RTX_4090; may be repeated
    #[arg(
        long = "gpu-model",
        env = "BENCH_GPU_MODEL",
        value_name = "MODEL",
        value_delimiter = ','
    )]
    models: Vec<String>,
    /// Different machines to rent for each model
    #[arg(long, env = "BENCH_REPLICAS", value_name = "N", value_parser = values::count, default_value = "1")]
    replicas: usize,
    /// GPUs in each instance
    #[arg(long, env = "BENCH_GPU_COUNT", value_name = "N", value_parser = values::count, default_value = "1")]
    gpu_count: usize,
    /// The most to spend in all
    #[arg(long, env = "BENCH_MAX_COST", value_name = "DOLLARS", value_parser = parse_dollars, default_value = "1")]
    max_cost: f64,
    /// Replace a machine that has not started after this long
    #[arg(long, env = "BENCH_START_TIMEOUT", value_name = "TIME", value_parser = values::positive_time, default_value = "20m")]
    start_timeout: Duration,
    /// For a private image: the user whose read-only token is in BENCH_PULL_TOKEN
    #[arg(long, env = "BENCH_PULL_USER", value_name = "USER")]
    pull_user: Option<String>,
    /// Show the plan and its price, and stop
    #[arg(long)]
    dry_run: bool,
    /// Collect the results that a killed command left, and destroy its instances
    #[arg(long, conflicts_with_all = ["cleanup", "revisions", "image", "dry_run"])]
    pub resume: bool,
    /// Destroy the instances that a killed command left, and no others
    #[arg(long, conflicts_with_all = ["revisions", "image", "dry_run"])]
    pub cleanup: bool,
    /// Exit 3 if a candidate is shown to be over PCT slower on any machine, and 4 if that stays undecided
    #[arg(long, env = "BENCH_FAIL_IF_SLOWER", value_name = "PCT", value_parser = values::percent)]
    fail_if_slower: Option<f64>,
    #[command(flatten)]
    allowed_missing: AllowMissingArgs,
    #[command(flatten)]
    accepted: AcceptArgs,
    #[command(flatten)]
    publish: PublishArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Options of `bench run`, for each machine
    #[arg(last = true, value_name = "RUN OPTIONS", help_heading = "Measuring")]
    run: Vec<String>,
}

// Parses the words after `--` in `bench rent` as options of `bench run`.
#[derive(Parser)]
#[command(
    name = "bench rent --",
    no_binary_name = true,
    args_override_self = true
)]
struct RentTrailingRunArgs {
    #[command(flatten)]
    run: RunArgs,
}

fn parse_dollars(text: &str) -> Result<f64, String> {
    match text.trim_start_matches('$').parse() {
        Ok(dollars) if dollars > 0.0 && dollars <= 1e6 => Ok(dollars),
        _ => Err("give dollars above 0, such as 0.5".into()),
    }
}

impl RentArgs {
    /// Returns the run options given after `--`, merged with those that `bench rent` also accepts
    /// before it (the `--fail-if-slower` gate and the recipe's variables).
    pub fn run_args(&self) -> Result<RunArgs> {
        let parsed = RentTrailingRunArgs::try_parse_from(&self.run).map_err(|error| {
            let message = error.to_string();
            let first_line = message
                .trim_start_matches("error: ")
                .lines()
                .next()
                .unwrap_or_default();
            refusal!("after --: {}", text::sanitise_line(first_line))
        })?;
        let mut run = parsed.run;
        run.fail_if_slower = self.fail_if_slower.or(run.fail_if_slower);
        run.allowed_missing
            .allow_missing
            .extend(self.allowed_missing.allow_missing.clone());
        run.accepted.accept.extend(&self.accepted.accept);
        run.variables.fill_in_from(&self.publish.build.variables);
        Ok(run)
    }

    pub fn request(&self, spec: RunSpec) -> Result<RentRequest> {
        let image = match self.publish.source()? {
            ImageSource::Existing(name) => RentalImageSource::Published(name),
            ImageSource::ToBuild(mut request) => {
                if let SidesSource::Revisions(build) = &mut request.sides {
                    build.accept.clone_from(&spec.accept);
                }
                RentalImageSource::ToPublish(request.into(), self.publish.destination()?)
            }
        };
        let consent = match (self.dry_run, self.publish.yes) {
            (true, _) => RentConsent::DryRun,
            (false, true) => RentConsent::Given,
            (false, false) => RentConsent::Ask,
        };
        Ok(RentRequest {
            image,
            pull_login: self.pull_login()?,
            spec,
            gpu_models: self.models.clone(),
            machines_per_model: self.replicas,
            gpu_count: self.gpu_count as u32,
            max_cost: self.max_cost,
            start_timeout: self.start_timeout,
            consent,
            image_consent: self.publish.consent(),
        })
    }

    fn pull_login(&self) -> Result<Option<RegistryPullLogin>> {
        let is_one_word = |text: &str| text.trim().chars().all(|c| c.is_ascii_graphic());
        match (self.pull_user.clone(), folders::env_var("BENCH_PULL_TOKEN")) {
            (None, None) => Ok(None),
            (Some(user), Some(token)) if is_one_word(&user) && is_one_word(&token) => {
                Ok(Some(RegistryPullLogin {
                    user,
                    token: Secret::new(token.trim()),
                }))
            }
            _ => refuse!(
                "a private image needs both --pull-user USER and BENCH_PULL_TOKEN, each without spaces"
            ),
        }
    }
}
