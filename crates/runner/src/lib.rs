//! Measures a bundle of built sides on the machine that it runs on. It starts and stops the
//! programs, decides which launch comes next, and reports to a host that follows it from another
//! machine. This crate is what runs inside an image, so it needs neither git nor Docker.

pub mod bundle;
pub mod cache;
pub mod cleanup;
pub mod console;
pub mod image_build;
pub mod interrupt;
pub mod isolation;
mod kernel_code;
pub mod launch;
pub mod lock;
pub mod measure;
pub mod packages;
mod profile;
pub mod progress;
pub mod remote;
pub mod run;
pub mod saving;
pub mod software;
pub mod watch;
