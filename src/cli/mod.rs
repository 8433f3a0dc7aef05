//! The command line: parsing only. Nothing outside this folder knows clap.

#[cfg(feature = "host")]
mod build_args;
mod commands;
mod dispatch;
mod examples;
#[cfg(feature = "host")]
mod host;
mod output_args;
#[cfg(feature = "host")]
mod place_args;
#[cfg(feature = "host")]
mod rent_args;
mod run_args;
#[cfg(feature = "host")]
mod search_args;
mod start;
mod values;

pub use start::main;
