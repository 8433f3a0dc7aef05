//! What the probe saw of the GPU's work, and what that shows.

use super::ids::{KernelId, SideId};
use super::verdict::{Interval, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A kernel in one shape, or a copy of one size.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    /// Demangled. A copy's is in brackets.
    pub name: String,
    /// They tell overloads apart.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub parameters: String,
    pub shape: Shape,
    /// CUDA's alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Grid {
        blocks: [u64; 3],
        threads: [u64; 3],
    },
    /// `local` starts with 0 where the driver chose it.
    Range {
        global: [u64; 3],
        local: [u64; 3],
    },
    Bytes(u64),
    /// Too many to list, and timed by their mean, each counted once. Two mixes with one `digest` hold the same shapes.
    Mix {
        shapes: usize,
        digest: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Resources {
    /// For each thread.
    pub registers: u64,
    /// For each block.
    pub shared_bytes: u64,
    /// For each thread.
    pub local_bytes: u64,
}

/// One kernel in one launch.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct KernelTime {
    pub kernel: KernelId,
    pub calls: u64,
    /// Of one call: the mean of the middle half.
    pub seconds: f64,
    /// Of all calls.
    pub total_s: f64,
}

/// One kernel of a candidate against its counterpart in A.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KernelRow {
    pub side: SideId,
    /// With its shape, where it has several.
    pub name: String,
    pub a: Option<KernelSummary>,
    pub b: Option<KernelSummary>,
    pub delta_pct: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: KernelVerdict,
    /// The mean of all calls changed otherwise than the usual call, and the interval covers both.
    pub is_uneven: bool,
}

/// Medians over one side's launches.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct KernelSummary {
    pub kernel: KernelId,
    pub seconds: f64,
    pub calls: f64,
    /// Of the GPU's time in kernels and copies.
    pub share_pct: f64,
}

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
    /// Of one call, with the slowest and the fastest counted too.
    pub fn mean_s(&self) -> f64 {
        self.total_s / self.calls as f64
    }
}

impl Kernel {
    /// What tells it from the others of its name, which are all in `namesakes`, as it is itself.
    pub fn name_among(&self, namesakes: &[&Kernel]) -> String {
        let Kernel {
            name,
            parameters,
            shape,
            resources,
        } = self;
        let own = Vec::from_iter(namesakes.iter().filter(|it| it.parameters == *parameters));
        let name = if own.len() < namesakes.len() {
            format!("{name}{parameters}")
        } else {
            name.clone()
        };
        let of_its_shape = own.iter().filter(|it| it.shape == *shape).count();
        match resources {
            _ if own.len() == 1 => name,
            Some(it) if of_its_shape > 1 => {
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

impl Shape {
    /// Threads, or bytes. It stays when only the width of a block is tuned.
    pub fn items(&self) -> Option<u64> {
        match self {
            Shape::Grid { blocks, threads } => {
                Some(product(blocks).saturating_mul(product(threads)))
            }
            Shape::Range { global, .. } => Some(product(global)),
            Shape::Bytes(bytes) => Some(*bytes),
            Shape::Mix { .. } => None,
        }
    }

    /// It stays when a block of the same work gets more threads.
    pub fn blocks(&self) -> Option<[u64; 3]> {
        match self {
            Shape::Grid { blocks, .. } => Some(*blocks),
            _ => None,
        }
    }

    /// Whether a call in each may be taken for the same work.
    pub fn is_as_large_as(&self, other: &Shape) -> bool {
        self == other
            || (self.items().is_some() && self.items() == other.items())
            || (self.blocks().is_some() && self.blocks() == other.blocks())
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = |sizes: &[u64; 3]| {
            let axes = sizes.iter().rposition(|size| *size > 1).unwrap_or(0);
            Vec::from_iter(sizes[..=axes].iter().map(u64::to_string)).join("x")
        };
        match self {
            Shape::Grid { blocks, threads } => {
                write!(f, "{} blocks of {}", sizes(blocks), sizes(threads))
            }
            Shape::Range {
                global,
                local: [0, ..],
            } => write!(f, "{} items", sizes(global)),
            Shape::Range { global, local } => {
                write!(f, "{} items by {}", sizes(global), sizes(local))
            }
            Shape::Bytes(bytes) => write!(f, "{bytes} B"),
            Shape::Mix { shapes, .. } => write!(f, "{shapes} shapes"),
        }
    }
}

impl KernelRow {
    /// The larger of its two.
    pub fn share_pct(&self) -> f64 {
        [self.a, self.b]
            .iter()
            .flatten()
            .fold(0.0, |most, it| it.share_pct.max(most))
    }

    /// Whether it has changed by more than the margin, or is new or gone.
    pub fn exceeds(&self, margin_pct: f64) -> bool {
        match self.verdict {
            KernelVerdict::Added | KernelVerdict::Removed => true,
            KernelVerdict::Compared(verdict) => {
                verdict.is_a_change() && self.delta_pct.is_some_and(|it| it.abs() > margin_pct)
            }
        }
    }
}
