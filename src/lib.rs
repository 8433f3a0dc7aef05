//! The command line of `bench`, and the commands behind it. Each command joins the steps that the
//! crates under `crates/` provide. This is a library only so that the tests can call the commands;
//! the `bench` program is the interface.
#![doc(hidden)]

pub mod cli;
pub mod commands;
