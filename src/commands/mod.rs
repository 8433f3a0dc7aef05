//! The implementation of each of bench's commands. The functions take plain values rather than
//! parsed arguments, so that commands can call each other and tests need no command line. A
//! function that completes a command returns the process's exit code.

mod gate_request;
pub mod list;
mod output;
pub mod report;
pub mod run;
pub mod serve;

#[cfg(feature = "host")]
pub mod clean;
#[cfg(feature = "host")]
pub mod comment;
#[cfg(feature = "host")]
pub mod compare;
#[cfg(feature = "host")]
pub mod demo;
#[cfg(feature = "host")]
pub mod doctor;
#[cfg(feature = "host")]
pub mod elsewhere;
#[cfg(feature = "host")]
pub mod image;
#[cfg(feature = "host")]
pub mod init;
#[cfg(feature = "host")]
pub mod rent;
#[cfg(feature = "host")]
pub mod search;
#[cfg(feature = "host")]
mod search_file;
#[cfg(feature = "host")]
mod set_aside;
#[cfg(feature = "host")]
pub mod trial;

pub use gate_request::GateRequest;
pub use output::Output;
