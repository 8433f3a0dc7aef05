//! Implements the runner's end of a job that the host starts through a remote shell. It defines the
//! messages, caches the uploaded files, and runs images with Apptainer. The `shell` module is the
//! host's end.

pub mod apptainer;
mod upload_cache;
pub mod wire;

pub use upload_cache::{JobFolder, UploadCache};
