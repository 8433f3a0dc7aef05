//! The runner's side of a job that came down a shell's input. `shell/` is the other end.

pub mod apptainer;
mod store;
pub mod wire;

pub use store::{JobFolder, Received};
