//! Describes a comparison to run on rented vast.ai machines. The same description is used to search
//! for offers, to price them and to create the instances.

use crate::image::registry::{PublishedImageInfo, RegistryPullLogin};
use crate::places::time_estimate::RunTimeEstimate;
use bench_core::model::RunSpec;
use std::time::Duration;

/// What `bench rent` is to run, on which GPU models, and within what budget.
#[derive(Debug, Clone, Default)]
pub struct RentalJob {
    pub image: String,
    pub image_info: PublishedImageInfo,
    /// The login for pulling a private image, and the host name of its registry.
    pub pull_login_and_host: Option<(RegistryPullLogin, String)>,
    pub spec: RunSpec,
    /// The vast.ai API's URL to pass to each instance, if it is not the default one.
    pub vast_api_url: Option<String>,
    /// The GPU models to rent.
    pub gpu_models: Vec<String>,
    /// The number of machines to rent for each model.
    pub replicas: usize,
    /// The number of GPUs in each machine.
    pub gpu_count: u32,
    /// The budget for all machines together, in dollars.
    pub max_cost: f64,
    pub run_time: RunTimeEstimate,
    pub start_timeout: Duration,
}

impl RentalJob {
    pub fn machine_count(&self) -> usize {
        self.gpu_models.len() * self.replicas
    }
}
