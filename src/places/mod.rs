//! Sends a run to another machine or cluster (a "place") and collects its result. Only a log comes
//! back from there, so all places share one protocol and one loop that follows the log. Each kind
//! of machine (Docker, ssh, Slurm, Kubernetes, vast.ai) is reached through the `Place` trait.

pub mod container;
pub mod guest;
pub mod protocol;
pub mod vast;

#[cfg(feature = "host")]
mod address;
#[cfg(feature = "host")]
mod docker;
#[cfg(feature = "host")]
mod docker_log;
#[cfg(feature = "host")]
mod follow;
#[cfg(feature = "host")]
mod job_name;
#[cfg(feature = "host")]
mod kinds;
#[cfg(feature = "host")]
mod kubernetes;
#[cfg(feature = "host")]
mod order;
#[cfg(feature = "host")]
mod parcel;
#[cfg(feature = "host")]
mod place;
#[cfg(feature = "host")]
mod progress;
#[cfg(feature = "host")]
mod run_time;
#[cfg(feature = "host")]
mod shell;
#[cfg(feature = "host")]
mod slurm;
#[cfg(feature = "host")]
mod ssh;

#[cfg(feature = "host")]
pub use {
    follow::MachineResult,
    job_name::JobName,
    kinds::{Named, end_what_is_left, on_engines, run_on_all},
    order::{Gpus, JobOptions, KubernetesOptions, Order, Payload},
    parcel::Parcel,
    place::{Failed, Place},
    run_time::RunTime,
    shell::Stay,
};
