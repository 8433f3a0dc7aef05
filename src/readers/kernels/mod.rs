//! The probe's lines to the times of kernels.

mod calls;
mod message;
mod names;
mod reader;
mod rows;

pub use reader::KernelReader;
