//! Runs a comparison as a Job in a Kubernetes cluster. An image runs directly, and is followed
//! through its pod's log. A bundle is uploaded through the standard input of a shell in the pod.

mod cluster;
mod job;
mod log;
mod manifest;
mod sight;

use super::address::Address;
use super::job_name::JobName;
use super::order::{JobOptions, Order, Payload};
use super::place::Place;
use super::shell::{Carrier, Visit};
use anyhow::Result;
use async_trait::async_trait;
use bench_core::regex;
use cluster::Cluster;
use job::Job;

/// A `k8s[:CONTEXT[/NAMESPACE]]` address, as the user typed it.
struct Target(String);

pub fn parse(address: &str) -> Option<Box<dyn Address>> {
    regex!(r"^k8s(:.+)?$")
        .is_match(address)
        .then(|| Box::new(Target(address.to_owned())) as _)
}

#[async_trait(?Send)]
impl Address for Target {
    fn check(&self, options: &JobOptions) -> Result<()> {
        options.gpus.count()?;
        options
            .kubernetes
            .tolerations
            .iter()
            .try_for_each(|it| manifest::toleration(it).map(drop))?;
        cluster::choose(&self.0).map(drop)
    }

    fn carrier(&self, request: &Order) -> Box<dyn Carrier> {
        Box::new(Job::new(&self.0, request))
    }

    fn place(&self, name: String, request: &Order) -> Box<dyn Place> {
        match request.payload {
            Payload::Image(_) => Box::new(log::FollowedJob::new(name, Job::new(&self.0, request))),
            Payload::Bundle(_) => {
                Box::new(Visit::new(name, self.carrier(request), request.clone()))
            }
        }
    }

    fn prefers_an_image(&self) -> bool {
        true
    }

    async fn jobs(&self) -> Result<Vec<String>> {
        Cluster::at(&self.0).await?.our_jobs().await
    }

    async fn remove(&self, job: &JobName) -> Result<()> {
        Cluster::at(&self.0).await?.delete(job).await
    }
}
