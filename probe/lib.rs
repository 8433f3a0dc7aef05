//! The probe: a library that the GPU's driver loads into a measured program. It tells bench how long
//! each kernel ran, and can hold the program before it uses the GPU.
//!
//! `build.rs` compiles it with no crate and no CUDA. It must never print, or unwind into its host.
#![cfg(target_os = "linux")]

mod cuda;
mod cupti;
mod cupti_search;
mod link;
mod opencl;
mod system;
mod tally;
