//! Defines the trait for a destination that `--on` can name. An address creates the `RemoteRun` for
//! a run, and lets `bench clean` find and remove jobs that were left there.

use super::job_name::JobName;
use super::job_request::{JobOptions, JobRequest};
use super::place::RemoteRun;
use super::shell::{ShellJob, ShellTransport};
use anyhow::Result;
use async_trait::async_trait;

/// A parsed `--on` destination: an ssh host, a Slurm partition or a Kubernetes namespace.
#[async_trait(?Send)]
pub trait PlaceAddress {
    /// Refuses options that cannot work at this destination. It is called before anything is built.
    fn check(&self, options: &JobOptions) -> Result<()>;

    /// Creates the transport that opens a shell at this destination.
    fn transport(&self, request: &JobRequest) -> Box<dyn ShellTransport>;

    /// Creates the `RemoteRun` for one run. `name` identifies the machine in the report.
    fn place(&self, name: String, request: &JobRequest) -> Box<dyn RemoteRun> {
        Box::new(ShellJob::new(
            name,
            self.transport(request),
            request.clone(),
        ))
    }

    /// Whether to build the revisions into an image rather than a bundle, if the user has given a
    /// registry.
    fn prefers_an_image(&self) -> bool {
        false
    }

    /// Lists the names of jobs at this destination. The list may include jobs that this user did
    /// not start.
    async fn list_jobs(&self) -> Result<Vec<String>>;

    /// Stops and removes a job. It is not an error if the job is already gone.
    async fn remove_job(&self, job: &JobName) -> Result<()>;

    /// Deletes the uploaded files that are cached at this destination. Returns whether a cache was
    /// deleted.
    async fn clear_cache(&self) -> Result<bool> {
        Ok(false)
    }
}
