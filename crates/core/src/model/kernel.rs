//! GPU kernels and memory copies: their identity, their timings, and their comparison between
//! sides. The timings come from the probe, the library that bench injects into GPU programs. They
//! show which kernel is responsible for a change.

use super::ids::{KernelId, SideId};
use super::kernel_code::CodeChange;
use super::timeline::TimelineShare;
use super::verdict::{Interval, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A GPU kernel with one launch configuration, or a memory copy of one size.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    /// The name, which the reader demangles before it reports the kernel. The name of a memory copy
    /// is in brackets.
    pub name: String,
    /// The parameter list, which distinguishes overloads.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub parameters: String,
    pub shape: KernelShape,
    /// The kernel's use of registers and memory. Only CUDA reports it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<KernelResources>,
}

/// The size of a GPU operation: a kernel's launch dimensions, or a copy's length.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Shape")]
pub enum KernelShape {
    /// A CUDA launch: the grid's size in blocks, and each block's size in threads.
    Grid { blocks: [u64; 3], threads: [u64; 3] },
    /// An OpenCL launch: the global and local work sizes. `local` starts with 0 if the driver chose
    /// it.
    Range { global: [u64; 3], local: [u64; 3] },
    /// The length of a memory copy.
    Bytes(u64),
    /// Stands for a kernel that ran in too many shapes to list. Its time is the mean over the
    /// shapes, each counted once. Two mixes with the same `digest` hold the same shapes.
    Mix { shapes: usize, digest: String },
}

/// The registers and memory that a CUDA kernel uses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Resources")]
pub struct KernelResources {
    /// Registers per thread.
    pub registers: u64,
    /// Shared memory per block.
    pub shared_bytes: u64,
    /// Local memory per thread.
    pub local_bytes: u64,
}

/// The number of calls and the GPU time of one kernel during one launch of the program.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct KernelTime {
    pub kernel: KernelId,
    pub calls: u64,
    /// The typical duration of one call: the interquartile mean.
    pub seconds: f64,
    /// The total duration of all calls, in seconds.
    pub total_s: f64,
    /// Whether it ran only a few times, and before the bulk of the launch's work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_start_up: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeline: Option<TimelineShare>,
}

/// The comparison of one of a candidate's GPU kernels (`b`) with its counterpart in the baseline
/// (`a`).
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KernelRow {
    pub side: SideId,
    /// The kernel's name, with its shape if it ran in several.
    pub name: String,
    pub a: Option<KernelSummary>,
    pub b: Option<KernelSummary>,
    pub delta_pct: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: KernelVerdict,
    /// Whether the mean of all calls changed differently from the typical call. If so, the interval
    /// covers both changes.
    pub is_uneven: bool,
    /// Whether the kernel's code differs. It is absent if the run did not look at the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeChange>,
    /// Whether the kernel belongs to the start-up of every launch that ran it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_start_up: bool,
}

/// One kernel's timings on one side, as medians over that side's launches.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct KernelSummary {
    pub kernel: KernelId,
    pub seconds: f64,
    pub calls: f64,
    /// The kernel's share of the GPU's total time in kernels and copies.
    pub share_pct: f64,
}

/// The verdict on one kernel: only the candidate runs it, only the baseline does, or its times were
/// compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum KernelVerdict {
    Added,
    Removed,
    #[serde(untagged)]
    #[strum(to_string = "{0}")]
    Compared(Verdict),
}

impl KernelTime {
    /// Returns the mean duration of a call, including the slowest and fastest calls.
    pub fn mean_s(&self) -> f64 {
        self.total_s / self.calls as f64
    }
}

impl Kernel {
    /// Whether this is a copy or a fill, which has no code.
    pub fn is_a_copy(&self) -> bool {
        self.name.starts_with('(')
    }

    /// Returns the kernel's name with enough detail to distinguish it from the other kernels of
    /// that name. `namesakes` holds all of them, including this one.
    pub fn distinct_name(&self, namesakes: &[&Kernel]) -> String {
        let Kernel {
            name,
            parameters,
            shape,
            resources,
        } = self;
        let same_overload =
            Vec::from_iter(namesakes.iter().filter(|it| it.parameters == *parameters));
        let name = if same_overload.len() < namesakes.len() {
            format!("{name}{parameters}")
        } else {
            name.clone()
        };
        let same_shape_count = same_overload.iter().filter(|it| it.shape == *shape).count();
        match resources {
            _ if same_overload.len() == 1 => name,
            Some(it) if same_shape_count > 1 => {
                format!(
                    "{name} [{shape}; {}, {}, {}]",
                    it.registers, it.shared_bytes, it.local_bytes
                )
            }
            _ => format!("{name} [{shape}]"),
        }
    }
}

fn product(sizes: &[u64; 3]) -> u64 {
    sizes.iter().fold(1, |all, size| all.saturating_mul(*size))
}

impl KernelShape {
    /// Returns the total number of threads, or the bytes of a copy. Tuning only the block size
    /// leaves it unchanged.
    pub fn work_size(&self) -> Option<u64> {
        match self {
            KernelShape::Grid { blocks, threads } => {
                Some(product(blocks).saturating_mul(product(threads)))
            }
            KernelShape::Range { global, .. } => Some(product(global)),
            KernelShape::Bytes(bytes) => Some(*bytes),
            KernelShape::Mix { .. } => None,
        }
    }

    /// Returns a CUDA grid's size in blocks. Giving each block more threads for the same work
    /// leaves it unchanged.
    pub fn blocks(&self) -> Option<[u64; 3]> {
        match self {
            KernelShape::Grid { blocks, .. } => Some(*blocks),
            _ => None,
        }
    }

    /// Returns the number of threads in a block, or of items in a work group.
    pub fn block_size(&self) -> Option<[u64; 3]> {
        match self {
            KernelShape::Grid { threads, .. } => Some(*threads),
            KernelShape::Range { local, .. } => Some(*local),
            KernelShape::Bytes(_) | KernelShape::Mix { .. } => None,
        }
    }

    /// Whether a call in either shape can be assumed to do the same amount of work.
    pub fn is_same_work_as(&self, other: &KernelShape) -> bool {
        self == other
            || (self.work_size().is_some() && self.work_size() == other.work_size())
            || (self.blocks().is_some() && self.blocks() == other.blocks())
    }
}

impl fmt::Display for KernelShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = |sizes: &[u64; 3]| {
            let last_axis = sizes.iter().rposition(|size| *size > 1).unwrap_or(0);
            Vec::from_iter(sizes[..=last_axis].iter().map(u64::to_string)).join("x")
        };
        match self {
            KernelShape::Grid { blocks, threads } => {
                write!(f, "{} blocks of {}", sizes(blocks), sizes(threads))
            }
            KernelShape::Range {
                global,
                local: [0, ..],
            } => write!(f, "{} items", sizes(global)),
            KernelShape::Range { global, local } => {
                write!(f, "{} items by {}", sizes(global), sizes(local))
            }
            KernelShape::Bytes(bytes) => write!(f, "{bytes} B"),
            KernelShape::Mix { shapes, .. } => write!(f, "{shapes} shapes"),
        }
    }
}

impl KernelRow {
    /// Returns the heaviest kernel among `rows` that both sides run after their start-up, as it is on each.
    pub fn heaviest_shared(rows: &[KernelRow]) -> Option<(KernelSummary, KernelSummary)> {
        let steady = rows.iter().filter(|it| !it.is_start_up);
        let shared = steady.filter_map(|it| it.a.zip(it.b));
        shared.max_by(|one, other| one.0.share_pct.total_cmp(&other.0.share_pct))
    }

    /// Returns the larger of the kernel's shares of GPU time on the two sides.
    pub fn share_pct(&self) -> f64 {
        [self.a, self.b]
            .iter()
            .flatten()
            .fold(0.0, |most, it| it.share_pct.max(most))
    }

    /// Whether the kernel's time changed by more than the margin, or the kernel was added or
    /// removed.
    pub fn exceeds_margin(&self, margin_pct: f64) -> bool {
        match self.verdict {
            KernelVerdict::Added | KernelVerdict::Removed => true,
            KernelVerdict::Compared(verdict) => {
                verdict.is_a_change() && self.delta_pct.is_some_and(|it| it.abs() > margin_pct)
            }
        }
    }
}
