//! Images: built and pushed through a Docker engine, and looked at through a registry.

pub mod build;
mod context;
mod dockerfile;
pub mod engine;
pub mod name;
pub mod publish;
pub mod registry;
mod runner;

/// A side's commit is under this prefix, then its letter, then `.commit`.
pub const LABELS: &str = "bench.";
/// The recipe's `mode` variable, where it has one.
pub const MODE_LABEL: &str = "bench.mode";
/// `window` for a program that runs until stopped, else `exit`.
pub const ENDS_LABEL: &str = "bench.ends";

pub fn commit_label(side: usize) -> String {
    format!("{LABELS}{}.commit", crate::bundle::side_folder(side))
}
