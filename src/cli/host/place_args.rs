//! The options for measuring on other machines, over ssh, Slurm or Kubernetes. They are validated
//! here, before anything is built, and converted to `RemoteOptions`.

use crate::cli::env_args::EnvArgs;
use crate::cli::values;
use crate::commands::host::consent::Consent;
use crate::commands::host::image::RUNNER_SOURCES;
use crate::commands::host::remote::{ImageRoute, RemoteOptions};
use anyhow::Result;
use bench_core::refuse;
use bench_host::image::build::ImageBuildOptions;
use bench_host::image::name::{ImageName, PublishDestination};
use bench_host::places::{GpuSelection, JobOptions, KubernetesOptions, NamedOnAddress, PodUser};
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;

// The options that choose remote machines (`--on`) and the resources to request there.
#[derive(Args)]
#[command(next_help_heading = "Other machines")]
pub struct PlaceArgs {
    /// ssh://HOST, slurm[:PARTITION] or k8s[:CONTEXT[/NAMESPACE]]; may be repeated
    #[arg(long, value_name = "PLACE")]
    pub on: Vec<String>,
    /// On a host or engine, which GPUs [default: all]; on a cluster, how many [default: 1, in Slurm if the recipe has one]
    #[arg(long, env = "BENCH_GPUS", value_name = "all|none|IDS|N")]
    gpus: Option<String>,
    /// Slurm's type, or a node's label, such as h100
    #[arg(long, value_name = "MODEL", requires = "on")]
    gpu_model: Option<String>,
    /// The CPUs to ask a cluster for [default: one more than are pinned]
    #[arg(long, value_name = "N", value_parser = values::count, requires = "on")]
    cpus: Option<usize>,
    /// The memory to ask a cluster for, such as 64G
    #[arg(long, value_name = "SIZE", value_parser = |size: &str| bench_read::recipe::parse_size(size).ok_or("give a size such as 64G"), requires = "on")]
    memory: Option<u64>,
    #[command(flatten)]
    env: EnvArgs,
    /// How long to wait for the job to start [default: 1h]
    #[arg(long, env = "BENCH_QUEUE_TIMEOUT", value_name = "TIME", value_parser = values::positive_time)]
    queue_timeout: Option<Duration>,
    /// When the job ends, whatever it is doing [default: what the schedule may need]
    #[arg(long, value_name = "TIME", value_parser = values::positive_time, requires = "on")]
    time_limit: Option<Duration>,
    /// A bench for that machine's system [default: this one]
    #[arg(long, env = "BENCH_RUNNER", value_name = "FILE")]
    runner: Option<PathBuf>,

    /// The account to charge
    #[arg(long, help_heading = "Slurm", requires = "on")]
    account: Option<String>,
    /// Any other option of srun, as in --slurm-option=--qos=high; may be repeated
    #[arg(
        long,
        value_name = "OPTION",
        help_heading = "Slurm",
        allow_hyphen_values = true,
        requires = "on"
    )]
    slurm_option: Vec<String>,

    /// What a bundle runs in [default: the recipe's image.base, or the usual one]
    #[arg(
        long,
        env = "BENCH_POD_IMAGE",
        value_name = "IMAGE",
        help_heading = "Kubernetes"
    )]
    pod_image: Option<String>,
    /// A label that the node must have; may be repeated
    #[arg(
        long,
        value_name = "KEY=VALUE",
        help_heading = "Kubernetes",
        requires = "on"
    )]
    node_selector: Vec<String>,
    /// A taint to tolerate, beside the GPUs' own; may be repeated
    #[arg(
        long,
        value_name = "KEY[=VALUE][:EFFECT]",
        help_heading = "Kubernetes",
        requires = "on"
    )]
    toleration: Vec<String>,
    /// The secret that opens a private registry; may be repeated
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "Kubernetes",
        requires = "on"
    )]
    pull_secret: Vec<String>,
    /// Such as nvidia, where that runtime is not the default
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "Kubernetes",
        requires = "on"
    )]
    runtime_class: Option<String>,
    /// The pod's service account
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "Kubernetes",
        requires = "on"
    )]
    service_account: Option<String>,
    /// A label for the Job and its pod, such as Kueue's queue; may be repeated
    #[arg(
        long,
        value_name = "KEY=VALUE",
        help_heading = "Kubernetes",
        requires = "on"
    )]
    job_label: Vec<String>,
    /// The id of the pod's user, or any to leave that to the cluster, as OpenShift needs
    #[arg(long, env = "BENCH_POD_USER", value_name = "ID|any", help_heading = "Kubernetes", default_value = "65534", value_parser = parse_pod_user)]
    pod_user: PodUser,
    /// What a GPU is called there
    #[arg(
        long,
        value_name = "NAME",
        help_heading = "Kubernetes",
        default_value = "nvidia.com/gpu"
    )]
    gpu_resource: String,
}

// The options with which `bench compare` builds an image and pushes it to a registry for Kubernetes
// to pull.
#[derive(Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct RegistryArgs {
    /// Build an image and push it here, in place of sending a bundle
    #[arg(long, env = "BENCH_REGISTRY")]
    registry: Option<String>,
    /// A local image that serves every stage of that build
    #[arg(long, env = "BENCH_BASE_IMAGE", value_name = "IMAGE")]
    base_image: Option<String>,
    /// The Docker network of that build's steps
    #[arg(long, env = "BENCH_NETWORK")]
    network: Option<String>,
    /// An untracked file or folder that may go into that image; may be repeated
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,
    /// Push to ttl.sh, where anyone can read, without asking
    #[arg(short, long)]
    yes: bool,
}

impl RegistryArgs {
    /// Returns where to push the image and how to build it, or `None` if no registry was named.
    pub fn into_publish_options(self) -> Result<Option<ImageRoute>> {
        let Some(registry) = self.registry else {
            return Ok(None);
        };
        if let Some(image) = &self.base_image {
            ImageName::parse(image, "--base-image")?;
        }
        let options = ImageBuildOptions {
            platform: "linux/amd64".into(),
            base_image: self.base_image,
            network: self.network,
            avoids_buildkit: super::build_args::avoids_buildkit()?,
            runner_sources: RUNNER_SOURCES,
            ..ImageBuildOptions::default()
        };
        Ok(Some(ImageRoute {
            destination: PublishDestination::parse(&registry, None, None)?,
            options,
            consent: Consent {
                included: self.include,
                allows_public_push: self.yes,
            },
        }))
    }
}

fn parse_labels(option: &str, given: &[String]) -> Result<Vec<(String, String)>> {
    let parse = |label: &String| match label.split_once('=') {
        Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
        None => refuse!("{option} `{label}` is not KEY=VALUE"),
    };
    given.iter().map(parse).collect()
}

fn parse_pod_user(text: &str) -> Result<PodUser, &'static str> {
    match text.parse() {
        Ok(id) => Ok(PodUser::Id(id)),
        Err(_) if text == "any" => Ok(PodUser::Any),
        Err(_) => Err("give a user's number other than 0, or `any`"),
    }
}

impl PlaceArgs {
    pub fn into_remote_options(self) -> Result<RemoteOptions> {
        if let Some(runner) = self
            .runner
            .as_ref()
            .filter(|it| !self.on.is_empty() && !it.is_file())
        {
            refuse!(
                "--runner {} is no file; give a bench binary for the other machine",
                runner.display()
            );
        }
        let runs_on = |kind: &str| self.on.iter().any(|it| it.starts_with(kind));
        let has_cluster_options =
            self.gpu_model.is_some() || self.cpus.is_some() || self.memory.is_some();
        if has_cluster_options && !runs_on("slurm") && !runs_on("k8s") {
            refuse!(
                "--gpu-model, --cpus and --memory are asked of a cluster; on a host, pick a card with --gpus"
            );
        }
        if (self.account.is_some() || !self.slurm_option.is_empty()) && !runs_on("slurm") {
            refuse!("--account and --slurm-option are for --on slurm; drop them");
        }
        let job_options = JobOptions {
            memory_mb: self.memory.map(|it| it.div_ceil(1 << 20)),
            gpus: GpuSelection(self.gpus),
            gpu_model: self.gpu_model,
            cpus: self.cpus,
            queue_timeout: self.queue_timeout,
            time_limit: self.time_limit,
            env_vars: self.env.for_another_machine()?,
            runner_binary: self.runner,
            srun_arguments: self
                .account
                .map(|it| format!("--account={it}"))
                .into_iter()
                .chain(self.slurm_option)
                .collect(),
            kubernetes: KubernetesOptions {
                gpu_resource: self.gpu_resource,
                node_selector: parse_labels("--node-selector", &self.node_selector)?,
                job_labels: parse_labels("--job-label", &self.job_label)?,
                user: self.pod_user,
                tolerations: self.toleration,
                pull_secrets: self.pull_secret,
                runtime_class: self.runtime_class,
                service_account: self.service_account,
                pod_image: self.pod_image,
            },
        };
        Ok(RemoteOptions {
            places: NamedOnAddress::parse_all(&self.on, &job_options)?,
            job_options,
            registry: None,
        })
    }
}
