//! Reads what users and their programs write: the recipe (`bench.toml`), and the output of a
//! launch. Everything that is particular to one program or harness is here. This crate is given
//! lines and their arrival times, and never starts a process, so it can be tested on recorded
//! output.

pub mod arrays;
pub mod infer;
pub mod output;
pub mod printed;
pub mod readers;
pub mod recipe;
pub mod requirements;
