//! How the time on the GPU divides into kernels, copies and waiting for the host, and how that differs
//! between the sides.

use super::ids::{KernelId, SideId};
use super::verdict::{Interval, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The part of a launch's timeline that is credited to one kernel or copy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimelineShare {
    /// The seconds in which it ran and no earlier kernel or copy did.
    pub active_s: f64,
    /// The seconds in which it ran and no earlier kernel did. It is 0 for a copy.
    pub computing_s: f64,
    /// The seconds in which the GPU was idle before its calls, but for the first.
    pub waited_s: f64,
    /// How often the host has started it, alone or as the first kernel of a graph.
    pub launches: u64,
    /// How often the host has waited for the GPU after it.
    pub syncs: u64,
}

impl std::ops::Add for TimelineShare {
    type Output = TimelineShare;

    fn add(self, other: TimelineShare) -> TimelineShare {
        TimelineShare {
            active_s: self.active_s + other.active_s,
            computing_s: self.computing_s + other.computing_s,
            waited_s: self.waited_s + other.waited_s,
            launches: self.launches.saturating_add(other.launches),
            syncs: self.syncs.saturating_add(other.syncs),
        }
    }
}

/// The baseline's timeline beside a candidate's. Each pair of values holds the baseline's first.
#[derive(Debug, Clone)]
pub struct TimelineComparison {
    pub side: SideId,
    /// The kernel for one call of which all values are given. Without one, they are for a whole launch.
    pub for_each_call_of: Option<KernelId>,
    /// The time in which any kernel ran.
    pub busy: TimelinePart,
    /// The time in which only copies ran.
    pub copying: TimelinePart,
    pub waiting: TimelinePart,
    pub launches: [f64; 2],
    pub syncs: [f64; 2],
}

#[derive(Debug, Clone, Copy)]
pub struct TimelinePart {
    pub seconds: [f64; 2],
    pub delta_pct: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: Verdict,
}

impl TimelinePart {
    /// Returns how many seconds longer the candidate takes, or 0 if no change has been shown.
    pub fn clear_change_s(&self) -> f64 {
        match self.verdict.is_a_change() {
            true => self.seconds[1] - self.seconds[0],
            false => 0.0,
        }
    }
}
