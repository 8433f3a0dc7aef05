//! What to run elsewhere, and what to ask of the machine.

use super::parcel::Parcel;
use super::run_time::RunTime;
use crate::image::labels::Labels;
use crate::image::name::Name;
use crate::model::{RunSpec, Secret};
use crate::refuse;
use anyhow::Result;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub const OUT_OF_TIME: &str = "it reached its time limit; --time-limit gives it longer";
const USUAL_QUEUE_TIMEOUT: Duration = Duration::from_secs(3600);
/// A fixed schedule has no limit of its own.
const LEAST_FOR_A_FIXED_RUN: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Order {
    pub payload: Payload,
    /// An image's, where its registry tells them, or those that the bundle's would have.
    pub labels: Labels,
    pub spec: RunSpec,
    pub options: JobOptions,
}

#[derive(Clone)]
pub enum Payload {
    Image(Name),
    Bundle(Arc<Parcel>),
}

#[derive(Clone, Default)]
pub struct JobOptions {
    pub gpus: Gpus,
    pub gpu_model: Option<String>,
    pub cpus: Option<usize>,
    pub memory_mb: Option<u64>,
    pub queue_timeout: Option<Duration>,
    pub time_limit: Option<Duration>,
    pub variables: Vec<(String, Secret)>,
    /// In place of our own binary.
    pub runner: Option<PathBuf>,
    pub slurm: Vec<String>,
    pub kubernetes: KubernetesOptions,
}

#[derive(Clone, Default)]
pub struct KubernetesOptions {
    pub gpu_resource: String,
    pub node_labels: Vec<(String, String)>,
    pub tolerations: Vec<String>,
    pub pull_secrets: Vec<String>,
    pub runtime_class: Option<String>,
    pub service_account: Option<String>,
    /// What a bundle runs in.
    pub pod_image: Option<String>,
}

/// As it was typed: `all`, `none`, ids joined by commas, or on a cluster how many.
#[derive(Clone, Default)]
pub struct Gpus(pub Option<String>);

impl Gpus {
    /// For a machine of the user's own. `None` stands for all of them.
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
        self.queue_timeout.unwrap_or(USUAL_QUEUE_TIMEOUT)
    }
}

impl Order {
    /// Asks for that long, unless the user has said how long.
    pub fn hold_for(&mut self, time: Duration) {
        self.options.time_limit.get_or_insert(time);
    }

    /// For a result. The job's own limits normally strike first.
    pub fn longest_wait(&self) -> Duration {
        self.options.queue_timeout() + self.time_limit() + Duration::from_secs(600)
    }

    /// From the job's start.
    pub fn time_limit(&self) -> Duration {
        let RunTime { expected, longest } = RunTime::of(&self.spec, &self.labels);
        let usual = match self.spec.schedule.is_fixed() {
            true => longest.min((4 * expected).max(LEAST_FOR_A_FIXED_RUN)),
            false => longest,
        };
        self.options.time_limit.unwrap_or(usual)
    }
}
