//! Runs a comparison as a Job in a Kubernetes cluster. An image runs directly, and is followed
//! through its pod's log. A bundle is uploaded through the standard input of a shell in the pod.

mod cluster;
mod image_job;
mod job;
mod manifest;
mod pod_state;

use super::address::PlaceAddress;
use super::job_name::JobName;
use super::job_request::{JobOptions, JobPayload, JobRequest};
use super::place::RemoteRun;
use super::shell::{ShellJob, ShellTransport};
use anyhow::Result;
use async_trait::async_trait;
use bench_core::regex;
use cluster::KubernetesClient;
use job::KubernetesJob;

/// A `k8s[:CONTEXT[/NAMESPACE]]` address, as the user typed it.
struct KubernetesAddress(String);

pub fn parse(address: &str) -> Option<Box<dyn PlaceAddress>> {
    regex!(r"^k8s(:.+)?$")
        .is_match(address)
        .then(|| Box::new(KubernetesAddress(address.to_owned())) as _)
}

#[async_trait(?Send)]
impl PlaceAddress for KubernetesAddress {
    fn check(&self, options: &JobOptions) -> Result<()> {
        options.gpus.count()?;
        options
            .kubernetes
            .tolerations
            .iter()
            .try_for_each(|it| manifest::toleration(it).map(drop))?;
        cluster::select_cluster(&self.0).map(drop)
    }

    fn transport(&self, request: &JobRequest) -> Box<dyn ShellTransport> {
        Box::new(KubernetesJob::new(&self.0, request))
    }

    fn place(&self, name: String, request: &JobRequest) -> Box<dyn RemoteRun> {
        match request.payload {
            JobPayload::Image(_) => Box::new(image_job::KubernetesImageRun::new(
                name,
                KubernetesJob::new(&self.0, request),
            )),
            JobPayload::Bundle(_) => Box::new(ShellJob::new(
                name,
                self.transport(request),
                request.clone(),
            )),
        }
    }

    fn prefers_an_image(&self) -> bool {
        true
    }

    async fn list_jobs(&self) -> Result<Vec<String>> {
        KubernetesClient::connect(&self.0)
            .await?
            .bench_job_names()
            .await
    }

    async fn remove_job(&self, job: &JobName) -> Result<()> {
        KubernetesClient::connect(&self.0).await?.delete(job).await
    }
}
