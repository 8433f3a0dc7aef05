//! What to run on rented machines.

use crate::image::registry::{Facts, PullLogin};
use crate::model::RunSpec;
use crate::places::protocol::Invocation;
use crate::places::run_time::RunTime;
use std::time::Duration;

#[derive(Debug, Clone, Default)]
pub struct RentalJob {
    pub image: String,
    pub facts: Facts,
    /// For a private image, with its registry's host.
    pub login: Option<(PullLogin, String)>,
    pub spec: RunSpec,
    /// The service's address as an instance must know it, unless it is the usual one.
    pub service_url: Option<String>,
    pub models: Vec<String>,
    pub replicas: usize,
    pub gpu_count: u32,
    pub max_cost: f64,
    pub run_time: RunTime,
    pub start_timeout: Duration,
}

impl RentalJob {
    pub fn invocation(&self) -> Invocation {
        Invocation::of(&self.spec, self.facts.labels.spec_format)
    }

    pub fn machines(&self) -> usize {
        self.models.len() * self.replicas
    }
}
