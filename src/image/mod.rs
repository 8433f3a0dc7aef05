//! Images: built and pushed through a Docker engine, and looked at through a registry.

pub mod build;
pub mod contents;
mod context;
pub mod dockerfile;
pub mod engine;
pub mod labels;
pub mod name;
pub mod publish;
pub mod registry;
mod runner;
