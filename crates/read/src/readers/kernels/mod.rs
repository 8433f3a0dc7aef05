//! Turns the messages of the probe, the library that bench injects into GPU programs, into the
//! times of GPU kernels. Those times fill the table of kernels, and can also serve as a recipe's
//! metrics.

mod calls;
mod message;
pub mod names;
mod reader;
mod rows;
mod work;

pub use reader::KernelReader;
pub use work::{GpuTrace, GpuWork};
