//! One launch: its process, the reading of its output, and the GPU's own readings.

mod command;
pub mod gpu;
pub mod machine;
mod observe;
mod observer;
pub mod probe;
pub mod process;
pub mod room;
mod started;

pub use command::command_in;
pub use observe::{Beginning, Onlooker, observe};
pub use observer::{Observed, Observer};
pub use started::{Progress, Started};
