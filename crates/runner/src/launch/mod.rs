//! Carries out one launch, which is one start of one side's program. This covers starting and
//! stopping the process, reading its output, talking to the probe library inside it, and sampling
//! the GPU's sensors. Which launches to make, and in what order, is decided by the `measure`
//! module.

pub mod capacity;
mod command;
mod execute;
pub mod fork;
pub mod gpu;
pub mod machine;
pub mod probe;
pub mod process;
mod started;

pub use command::resolve_command;
pub use execute::{LaunchHooks, LaunchStart, execute};
pub use started::{StartedLaunch, StartupState};
