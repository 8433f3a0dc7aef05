//! Packages a comparison as a Docker image, so that it can run on another machine. Images are built
//! and pushed through a Docker engine. A published image is inspected through its registry, without
//! pulling it.

mod batches;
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
