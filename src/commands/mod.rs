//! The implementation of each of bench's commands. The functions take plain values rather than
//! parsed arguments, so that commands can call each other and tests need no command line. A
//! function that completes a command returns the process's exit code.

mod gate_overrides;
#[cfg(feature = "host")]
pub mod host;
pub mod list;
mod output;
mod own_outputs;
pub mod report;
pub mod run;
pub mod serve;

pub use gate_overrides::GateOverrides;
pub use output::OutputOptions;
