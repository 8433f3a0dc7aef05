//! A type for each kind of index, so that a side cannot be taken for a cell or a metric.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use typed_index_collections::TiVec;

pub const MAX_SIDES: usize = 26;
pub const MAX_CELLS: usize = 1000;
/// Counts each row that a `name` capture adds.
pub const MAX_METRICS: usize = 10_000;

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

    /// What it is called once `baseline` and A have changed places.
    pub fn against(self, baseline: SideId) -> SideId {
        match self {
            SideId::A => baseline,
            side if side == baseline => SideId::A,
            side => side,
        }
    }
}

/// `A`, `B`, `C`…
impl fmt::Display for SideId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ('A'..='Z').nth(self.0).unwrap_or('?').fmt(f)
    }
}

impl CellId {
    pub const FIRST: CellId = CellId(0);
}

impl MetricId {
    /// The one that makes a headline, and picks a sweep's winners.
    pub const FIRST: MetricId = MetricId(0);
}
