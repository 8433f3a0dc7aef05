//! Parses the command line and passes the result to the commands as plain values. This is the only
//! module that uses clap, so the commands can be called and tested without a command line.

mod commands;
mod dispatch;
mod env_args;
mod examples;
#[cfg(feature = "host")]
mod host;
mod output_args;
mod run_args;
mod start;
mod values;

pub use start::main;
