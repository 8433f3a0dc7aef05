//! Typed indices for sides, cells, metrics and kernels, and the vectors that they index. Each kind
//! has its own type, so that the compiler rejects one used in place of another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use typed_index_collections::TiVec;

pub const MAX_SIDES: usize = 26;
pub const MAX_CELLS: usize = 1000;
/// The most metrics that a run may have, including each one that a pattern's `name` capture adds.
pub const MAX_METRICS: usize = 10_000;

/// Defines a newtype around `usize` for use as a `TiVec` index.
macro_rules! id {
    ($name:ident) => {
        #[derive(
            Debug,
            Clone,
            Copy,
            Default,
            PartialEq,
            Eq,
            PartialOrd,
            Ord,
            Hash,
            Serialize,
            Deserialize,
            JsonSchema,
        )]
        #[serde(transparent)]
        #[schemars(inline)]
        pub struct $name(pub usize);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> usize {
                id.0
            }
        }
    };
}

id!(SideId);
id!(CellId);
id!(MetricId);
id!(KernelId);

pub type PerSide<T> = TiVec<SideId, T>;
pub type PerCell<T> = TiVec<CellId, T>;
pub type PerKernel<T> = TiVec<KernelId, T>;
pub type PerMetric<T> = TiVec<MetricId, T>;

impl SideId {
    /// The baseline.
    pub const A: SideId = SideId(0);
    /// The first candidate.
    pub const B: SideId = SideId(1);

    pub fn is_candidate(self) -> bool {
        self != SideId::A
    }

    /// Returns this side's id after `baseline` and A have swapped ids.
    pub fn with_baseline(self, baseline: SideId) -> SideId {
        match self {
            SideId::A => baseline,
            side if side == baseline => SideId::A,
            side => side,
        }
    }
}

/// Formats the side as its letter: `A`, `B`, `C` and so on.
impl fmt::Display for SideId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ('A'..='Z').nth(self.0).unwrap_or('?').fmt(f)
    }
}

impl CellId {
    pub const FIRST: CellId = CellId(0);
}

impl MetricId {
    /// The first metric, which a report's headline shows and which picks a sweep's best cells.
    pub const FIRST: MetricId = MetricId(0);
}
