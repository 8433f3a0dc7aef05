//! Defines the trait for a destination that `--on` can name. An address creates the `Place` for a
//! run, and lets `bench clean` find and remove jobs that were left there.

use super::job_name::JobName;
use super::order::{JobOptions, Order};
use super::place::Place;
use super::shell::{Carrier, Visit};
use anyhow::Result;
use async_trait::async_trait;

/// A parsed `--on` destination: an ssh host, a Slurm partition or a Kubernetes namespace.
#[async_trait(?Send)]
pub trait Address {
    /// Refuses options that cannot work at this destination. It is called before anything is built.
    fn check(&self, options: &JobOptions) -> Result<()>;

    /// Creates the transport that opens a shell at this destination.
    fn carrier(&self, request: &Order) -> Box<dyn Carrier>;

    /// Creates the `Place` for one run. `name` identifies the machine in the report.
    fn place(&self, name: String, request: &Order) -> Box<dyn Place> {
        Box::new(Visit::new(name, self.carrier(request), request.clone()))
    }

    /// Whether to build the revisions into an image rather than a bundle, if the user has given a
    /// registry.
    fn prefers_an_image(&self) -> bool {
        false
    }

    /// Lists the names of jobs at this destination. The list may include jobs that this user did
    /// not start.
    async fn jobs(&self) -> Result<Vec<String>>;

    /// Stops and removes a job. It is not an error if the job is already gone.
    async fn remove(&self, job: &JobName) -> Result<()>;

    /// Deletes the uploaded files that are cached at this destination. Returns whether a cache was
    /// deleted.
    async fn empty_the_cache(&self) -> Result<bool> {
        Ok(false)
    }
}
