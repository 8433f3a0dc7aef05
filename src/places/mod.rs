//! Running on another machine, of which only a log comes back: one protocol, one loop that follows
//! it, and a `Place` for each kind of machine.

pub mod container;
#[cfg(feature = "host")]
mod docker;
#[cfg(feature = "host")]
mod docker_log;
#[cfg(feature = "host")]
mod follow;
#[cfg(feature = "host")]
mod kinds;
#[cfg(feature = "host")]
mod place;
#[cfg(feature = "host")]
mod progress;
pub mod protocol;
pub mod vast;

#[cfg(feature = "host")]
pub use {
    docker::remove_containers,
    follow::MachineResult,
    kinds::run_on_all,
    place::{Failed, Order},
};
