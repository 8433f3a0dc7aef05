//! The probe is a library that the GPU driver loads into a measured program. It tells bench how
//! long each kernel ran, and can pause the program before it uses the GPU.
//!
//! It is compiled without any dependency, and without CUDA. It must never print, or unwind into the
//! program that loaded it.
#![cfg(target_os = "linux")]

mod call_totals;
mod code;
mod connection;
mod cuda;
mod cupti;
mod cupti_search;
mod gpu_turn;
mod opencl;
mod opencl_code;
mod system;
mod timeline;
