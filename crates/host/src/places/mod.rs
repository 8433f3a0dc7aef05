//! Sends a run to another machine or cluster (a "place") and collects its result. Only a log comes
//! back from there, so all places share one protocol and one loop that follows the log. Each kind
//! of machine (Docker, ssh, Slurm, Kubernetes, vast.ai) is reached through the `RemoteRun` trait.

pub mod vast;

mod address;
mod dispatch;
mod docker;
mod docker_log;
mod follow;
mod invocation;
mod job_name;
mod job_request;
mod kubernetes;
mod place;
mod progress;
mod runner_log;
mod shell;
mod slurm;
mod ssh;
mod time_estimate;
mod upload;

pub use {
    dispatch::{NamedOnAddress, docker_places, remove_leftover_jobs, run_on_all},
    follow::MachineResult,
    invocation::runner_arguments,
    job_name::JobName,
    job_request::{
        GpuSelection, JobOptions, JobPayload, JobPurpose, JobRequest, KubernetesOptions, PodUser,
    },
    place::{RemoteRun, RemoteRunError},
    shell::ReusableJob,
    time_estimate::RunTimeEstimate,
    upload::BundleUpload,
};
