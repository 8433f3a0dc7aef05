//! Where a program's time goes on the host, as a sampling profiler has seen it for `--profile`, and
//! the comparison of its functions between the sides.

use super::ids::SideId;
use super::kernel::KernelVerdict;
use super::verdict::Interval;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The samples of a run's profiled launches.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct HostProfile {
    /// The profiler's name.
    pub sampler: String,
    pub samples_per_second: u32,
    /// The launches in order. A side's nth launch belongs to round n.
    pub launches: Vec<ProfiledLaunch>,
    /// The commonest call stacks, each with its functions from the outermost, joined by `;`. Each has
    /// its number of samples in all launches of each side.
    pub stacks: BTreeMap<String, Vec<u64>>,
    /// Why launches could not be sampled, with the fix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// The samples of one launch.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ProfiledLaunch {
    pub side: SideId,
    pub total: u64,
    /// The samples in each of the heaviest functions itself, without those in functions that it called.
    pub by_function: BTreeMap<String, u64>,
}

/// The comparison of one host function between the baseline and a candidate.
#[derive(Debug, Clone)]
pub struct FunctionRow {
    pub side: SideId,
    pub name: String,
    /// Its mean seconds in a launch, in the baseline and in the candidate.
    pub seconds: [f64; 2],
    pub share_pct: [f64; 2],
    /// The change is absent if one side has no samples.
    pub delta_pct: Option<f64>,
    pub interval: Option<Interval>,
    pub verdict: KernelVerdict,
}

impl FunctionRow {
    pub fn change_in_seconds(&self) -> f64 {
        self.seconds[1] - self.seconds[0]
    }

    pub fn has_changed(&self) -> bool {
        match self.verdict {
            KernelVerdict::Compared(verdict) => verdict.is_a_change(),
            KernelVerdict::Added | KernelVerdict::Removed => true,
        }
    }
}
