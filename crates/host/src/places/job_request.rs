//! Describes a job for another machine: what to run, and which resources to ask for. Every kind of
//! place that `--on` can name takes the same request, and reads the options that apply to it.

use super::time_estimate::RunTimeEstimate;
use super::upload::BundleUpload;
use crate::image::labels::ImageLabels;
use crate::image::name::ImageName;
use anyhow::Result;
use bench_core::model::{RunSpec, Secret};
use bench_core::refuse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The reason shown to the user when a job is ended at its time limit.
pub const TIME_LIMIT_MESSAGE: &str = "it reached its time limit; --time-limit gives it longer";
const DEFAULT_QUEUE_TIMEOUT: Duration = Duration::from_secs(3600);
/// The least time that a run with a fixed number of repeats is given by default, unless even its
/// worst case is shorter. Unlike an adaptive run, such a run has no time limit of its own.
const MIN_FIXED_RUN_TIME_LIMIT: Duration = Duration::from_secs(3600);

/// Everything that another machine needs for one run: the programs, the run's options and the
/// resources to ask for.
#[derive(Clone)]
pub struct JobRequest {
    pub payload: JobPayload,
    /// The image's labels, if its registry could be read. For a bundle, these are the labels that
    /// an image of it would have.
    pub labels: ImageLabels,
    pub spec: RunSpec,
    pub options: JobOptions,
    pub purpose: JobPurpose,
}

/// What a remote job is for, which decides what is lost if it ends early.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobPurpose {
    /// The job makes one run, which needs all of the job's time.
    SingleRun,
    /// The job makes the comparisons of a bisection or a history, which goes on in another job if
    /// this one ends.
    Search,
}

/// The form in which the built programs reach another machine.
#[derive(Clone)]
pub enum JobPayload {
    /// A published container image, which the machine pulls.
    Image(ImageName),
    /// A folder of built sides, which the host uploads.
    Bundle(Arc<BundleUpload>),
}

/// The user's options for a remote job: its resources, time limits and environment.
#[derive(Clone, Default)]
pub struct JobOptions {
    pub gpus: GpuSelection,
    pub gpu_model: Option<String>,
    pub cpus: Option<usize>,
    pub memory_mb: Option<u64>,
    /// How long to wait for the job to start.
    pub queue_timeout: Option<Duration>,
    /// How long the job may run once it has started.
    pub time_limit: Option<Duration>,
    /// The environment variables from `--env`.
    pub env_vars: Vec<(String, Secret)>,
    /// A bench binary to send as the runner, instead of the one that is running.
    pub runner_binary: Option<PathBuf>,
    /// Extra arguments for Slurm's `srun`.
    pub srun_arguments: Vec<String>,
    pub kubernetes: KubernetesOptions,
}

/// The options of a remote job that apply only to Kubernetes.
#[derive(Clone, Default)]
pub struct KubernetesOptions {
    /// The name of the resource to request, such as `nvidia.com/gpu`.
    pub gpu_resource: String,
    pub node_selector: Vec<(String, String)>,
    pub job_labels: Vec<(String, String)>,
    pub user: PodUser,
    pub tolerations: Vec<String>,
    pub pull_secrets: Vec<String>,
    pub runtime_class: Option<String>,
    pub service_account: Option<String>,
    /// The image of the pod into which a bundle is uploaded.
    pub pod_image: Option<String>,
}

/// The user and group that a pod runs as.
#[derive(Clone, Copy, Default)]
pub enum PodUser {
    /// The cluster assigns them, as OpenShift does.
    #[default]
    Any,
    Id(std::num::NonZeroU32),
}

/// The value of `--gpus` as the user typed it: `all`, `none`, a comma-separated list of ids or, on
/// a cluster, a number of GPUs.
#[derive(Clone, Default)]
pub struct GpuSelection(pub Option<String>);

impl GpuSelection {
    /// Reads the value as GPU ids, for a machine on which the user picks the GPUs. Returns `None`
    /// for all GPUs.
    pub fn ids(&self) -> Option<Vec<String>> {
        match self.0.as_deref()? {
            "all" => None,
            "none" => Some(Vec::new()),
            ids => Some(
                ids.trim_start_matches("device=")
                    .split(',')
                    .map(String::from)
                    .collect(),
            ),
        }
    }

    /// Reads the value as a number of GPUs, for a cluster. Returns `None` if `--gpus` was not
    /// given.
    pub fn count(&self) -> Result<Option<usize>> {
        match self.0.as_deref().map(|it| (it, it.parse::<u16>())) {
            None => Ok(None),
            Some(("none", _)) => Ok(Some(0)),
            Some((_, Ok(count))) => Ok(Some(count.into())),
            Some((other, _)) => refuse!(
                "a cluster picks the GPUs itself, so --gpus takes how many, or none; not `{other}`"
            ),
        }
    }
}

impl JobOptions {
    pub fn queue_timeout(&self) -> Duration {
        self.queue_timeout.unwrap_or(DEFAULT_QUEUE_TIMEOUT)
    }
}

impl JobRequest {
    /// Marks the job as one that makes the comparisons of a bisection or a history. Its time limit
    /// becomes `default_time_limit`, unless the user has given one.
    pub fn configure_for_search(&mut self, default_time_limit: Duration) {
        self.purpose = JobPurpose::Search;
        self.options.time_limit.get_or_insert(default_time_limit);
    }

    /// Returns how many CPUs to ask a cluster for beside `gpus` GPUs. By default that is one for the
    /// runner, in addition to those that the program is pinned to.
    pub fn cpu_count(&self, gpus: usize) -> usize {
        let is_pinned = self.spec.pin.unwrap_or(self.labels.pins_cpus);
        let per_gpu = self.labels.cpus_per_gpu.filter(|_| is_pinned);
        let pinned = per_gpu.map_or(1, |it| it * gpus.max(1));
        self.options.cpus.unwrap_or(pinned + 1)
    }

    /// Whether the job may ask for less than `time_limit`, to fit a cluster's maximum. Only a limit
    /// that the user gave for a single run must be asked for in full.
    pub fn may_shorten_time_limit(&self) -> bool {
        self.purpose == JobPurpose::Search || self.options.time_limit.is_none()
    }

    /// Returns how long the host waits for a result, including time in the queue. The job's own
    /// limits normally expire first.
    pub fn result_timeout(&self) -> Duration {
        self.options.queue_timeout() + self.time_limit() + Duration::from_secs(600)
    }

    /// Returns how long the job may run, counted from its start: the user's limit, or else one
    /// derived from the schedule.
    pub fn time_limit(&self) -> Duration {
        let RunTimeEstimate { expected, longest } =
            RunTimeEstimate::for_run(&self.spec, &self.labels);
        let default = match self.spec.schedule.is_fixed() {
            true => longest.min((4 * expected).max(MIN_FIXED_RUN_TIME_LIMIT)),
            false => longest,
        };
        self.options.time_limit.unwrap_or(default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_from_the_user_may_be_shortened_only_for_a_search() {
        let hour = Duration::from_secs(3600);
        let mut request = JobRequest {
            payload: JobPayload::Image(ImageName::parse("image:1", "").unwrap()),
            labels: ImageLabels::default(),
            spec: RunSpec::default(),
            options: JobOptions::default(),
            purpose: JobPurpose::SingleRun,
        };
        assert!(request.may_shorten_time_limit());
        request.options.time_limit = Some(hour);
        assert!(!request.may_shorten_time_limit());
        request.configure_for_search(2 * hour);
        assert!(request.may_shorten_time_limit());
        assert_eq!(request.time_limit(), hour);
    }
}
