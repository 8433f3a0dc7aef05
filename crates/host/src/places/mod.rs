//! Sends a run to another machine or cluster (a "place") and collects its result. Only a log comes
//! back from there, so all places share one protocol and one loop that follows the log. Each kind
//! of machine (Docker, ssh, Slurm, Kubernetes, vast.ai) is reached through the `Place` trait.

pub mod vast;

mod address;
mod docker;
mod docker_log;
mod follow;
mod job_name;
mod kinds;
mod kubernetes;
mod order;
mod parcel;
mod place;
mod progress;
mod run_time;
mod shell;
mod slurm;
mod ssh;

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
