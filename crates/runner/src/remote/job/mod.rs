//! Implements the runner's end of a job that the host starts through a remote shell. It defines the
//! messages, caches the uploaded files, and runs images with Apptainer. The host's end is the
//! `places::shell` module of the host crate.

pub mod apptainer;
mod upload_cache;
pub mod wire;

pub use upload_cache::{JobFolder, ReceivedUploadCache};
