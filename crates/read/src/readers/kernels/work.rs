//! Sums up all that one launch had the GPU do, for the checks that compare the sides' work.

use bench_core::model::{Kernel, KernelTime};

/// The kernels and copies of one whole launch.
#[derive(Debug, Clone, Default)]
pub struct GpuWork {
    /// Each kernel or copy in each of its shapes, under its readable name, the heaviest first.
    pub calls: Vec<(Kernel, KernelTime)>,
    /// The share of their time during which an earlier call was still running.
    pub overlap_share: f64,
}

/// What tracing a launch has shown of its work on the GPU.
#[derive(Debug, Clone, Default)]
pub enum GpuTrace {
    /// The launch was not traced, or it never started a GPU's driver.
    #[default]
    None,
    Whole(GpuWork),
    /// The launch used a GPU, but the trace is incomplete. The text completes "The launch …".
    Failed(String),
}
