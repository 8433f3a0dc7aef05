//! Carries out one launch, which is one start of one side's program. This covers starting and
//! stopping the process, reading its output, talking to the probe library inside it, and sampling
//! the GPU's sensors. Which launches to make, and in what order, is decided by the `measure`
//! module.

mod command;
pub mod gpu;
pub mod machine;
mod observe;
pub mod probe;
pub mod process;
pub mod room;
mod started;

pub use command::command_in;
pub use observe::{Beginning, Onlooker, observe};
pub use started::{Progress, Started};
