//! The code of GPU kernels: whether it differs between two sides, and how. The runner derives these
//! values from the code that the probe has handed over. The code itself is not kept.

use super::ids::{KernelId, SideId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// All that a run has found out about its kernels' code.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct CodeFindings {
    /// The kernels whose code was found.
    pub kernels: Vec<KernelCode>,
    /// What `--explain` has found for the changed kernels that matter most. It is absent without that
    /// option.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explanations: Option<Vec<KernelExplanation>>,
    /// Why the hardware counters could not be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counters_problem: Option<String>,
}

/// The code of one kernel on one side.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KernelCode {
    pub side: SideId,
    pub kernel: KernelId,
    /// There are several if the program loaded versions that cannot be told apart, as autotuners do.
    pub versions: BTreeSet<CodeDigest>,
}

/// Identifies one version of a kernel's code, whatever its name and its build's path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct CodeDigest {
    /// A digest of the kernel itself. It is empty if that cannot be told from the rest of its module.
    pub own: String,
    /// A digest of what else in its module it may use, such as constants. It is absent if a part of
    /// that is not known.
    pub context: Option<String>,
}

/// Whether a kernel's code differs between two sides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CodeChange {
    Same,
    Changed,
    Unknown,
}

/// How one kernel's machine code differs between the baseline and a candidate.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KernelExplanation {
    pub side: SideId,
    /// The kernel in the baseline and in the candidate.
    pub kernels: [KernelId; 2],
    pub facts: [CodeFacts; 2],
    /// The lines of source whose number of instructions has changed most.
    pub lines: Vec<SourceLineChange>,
    /// The start of a unified diff of the instructions, without addresses and register numbers.
    pub diff: Vec<String>,
}

/// What one version of a kernel's machine code consists of.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct CodeFacts {
    pub instructions: u64,
    /// The number of instructions of each kind. It is empty if the code could not be disassembled.
    pub by_kind: BTreeMap<String, u64>,
    pub occupancy: Option<Occupancy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counters: Option<HardwareCounters>,
}

/// What the GPU has counted during one call of a kernel.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HardwareCounters {
    /// The share of the peak bandwidth of the GPU's memory.
    pub bandwidth_pct: f64,
    /// The bytes that were read from that memory or written to it.
    pub bytes: f64,
    /// The share of the peak throughput of the multiprocessors' busiest unit.
    pub compute_pct: f64,
    /// The instructions that were executed. Each counts once for a whole warp.
    pub instructions: f64,
}

/// The share of a multiprocessor's warps that a kernel can keep in use.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Occupancy {
    pub pct: f64,
    pub limit: OccupancyLimit,
}

/// What keeps more blocks of a kernel from running on one multiprocessor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum OccupancyLimit {
    #[strum(to_string = "block size")]
    BlockSize,
    #[strum(to_string = "registers")]
    Registers,
    #[strum(to_string = "shared memory")]
    SharedMemory,
}

/// One line of source, with the instructions that each side has for it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SourceLineChange {
    /// The file's name, without its folder.
    pub file: String,
    /// The line's number in the candidate, or else in the baseline.
    pub number: u32,
    /// The line itself, if the file could be read.
    pub text: String,
    pub instructions: [u64; 2],
}

impl CodeFindings {
    pub fn versions(&self, side: SideId, kernel: KernelId) -> Option<&BTreeSet<CodeDigest>> {
        let mut kernels = self.kernels.iter();
        Some(
            &kernels
                .find(|it| (it.side, it.kernel) == (side, kernel))?
                .versions,
        )
    }

    pub fn explanation(&self, side: SideId, kernel: KernelId) -> Option<&KernelExplanation> {
        let mut all = self.explanations.iter().flatten();
        all.find(|it| it.side == side && it.kernels[1] == kernel)
    }
}

impl CodeChange {
    /// Compares two sides' versions of a kernel, of which any may be the one that ran.
    pub fn between(a: &BTreeSet<CodeDigest>, b: &BTreeSet<CodeDigest>) -> CodeChange {
        let differ = |a: &CodeDigest, b: &CodeDigest| {
            a.own != b.own && !a.own.is_empty() && !b.own.is_empty()
        };
        if a == b && a.iter().all(|it| it.context.is_some()) {
            CodeChange::Same
        } else if a.iter().all(|a| b.iter().all(|b| differ(a, b))) {
            CodeChange::Changed
        } else {
            CodeChange::Unknown
        }
    }
}

impl CodeFacts {
    /// Counts the instructions whose kind `is_wanted`. Returns `None` if their kinds are not known.
    pub fn count(&self, is_wanted: impl Fn(&str) -> bool) -> Option<u64> {
        let counts = self.by_kind.iter().filter(|(kind, _)| is_wanted(kind));
        (!self.by_kind.is_empty()).then(|| counts.fold(0, |sum, it| it.1.saturating_add(sum)))
    }

    /// Counts the loads and stores of local memory, to which a compiler spills registers.
    pub fn spills(&self) -> Option<u64> {
        self.count(|kind| ["LDL", "STL"].contains(&kind))
    }
}
