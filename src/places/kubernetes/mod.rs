//! A Job in a Kubernetes cluster. An image runs as it is; a bundle goes down the input of a shell in a pod.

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
use crate::regex;
use anyhow::Result;
use async_trait::async_trait;
use cluster::Cluster;
use job::Job;

/// As it was typed.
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

    fn carrier(&self, order: &Order) -> Box<dyn Carrier> {
        Box::new(Job::new(&self.0, order))
    }

    fn place(&self, name: String, order: &Order) -> Box<dyn Place> {
        match order.payload {
            Payload::Image(_) => Box::new(log::FollowedJob::new(name, Job::new(&self.0, order))),
            Payload::Bundle(_) => Box::new(Visit::new(name, self.carrier(order), order.clone())),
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
