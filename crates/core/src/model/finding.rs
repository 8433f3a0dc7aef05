//! Warnings and notes, as typed values. The `words` module turns each into English, so the code
//! that detects a condition does not have to word it. Findings are saved under the names that their
//! variants and fields have here, so those names must not change.

use super::check::{Doubt, Retuning};
use super::ids::SideId;
use super::lossless::LosslessFloats;
use super::verdict::Interval;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most outlier launches that a finding lists. It only counts the others.
const MAX_OUTLIERS_LISTED: usize = 3;
/// The most skipped or failed benchmarks that a finding lists. It only counts the others.
const MAX_ROWS_LISTED: usize = 10;
/// The most unused files that a finding lists. It only counts the others.
const MAX_FILES_LISTED: usize = 5;

/// A warning or note about a run, or about one comparison in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Finding {
    // Findings about the sides and the recipe.
    /// A recipe near the working folder differs from the one in use, and was ignored.
    RecipeIgnored { path: String },
    /// The recipe in use is the user's uncommitted version of one that the repository holds.
    RecipeEdited { path: String },
    /// The checkout has uncommitted changes, and no side includes them.
    UncommittedChanges,
    /// The working tree is a side, but is identical to HEAD.
    NothingChanged,
    /// The user's edit of this overlay file was ignored, because every side gets A's version.
    OverlayEditIgnored { path: String },
    /// The recipe has a `[side.KEY]` table, but no side has that name.
    NoSuchSide { key: String },
    /// This pattern in the recipe's `timer_files` matches no file of any side.
    NoTimerFile { pattern: String },
    /// The candidate is the same commit as the baseline.
    SameCommit { side: SideId },
    /// The candidate lacks commits that the baseline has.
    BehindBaseline {
        side: SideId,
        commits: usize,
        merge_base: String,
    },
    /// Some of the side's files are Git LFS pointers without their content.
    LfsPointers {
        side: SideId,
        count: usize,
        example: String,
    },

    // Findings about the whole run.
    /// Another bench process was measuring on the same GPU.
    AnotherBenchOnTheGpu,
    /// The run was also sent to this machine, which returned no complete result.
    MachineResultMissing { name: String },
    /// The Kubernetes node shares its GPUs among pods, by the method that `how` names.
    GpuSliced { how: String },
    /// An earlier run launched only some of the bundle's sides, so their caches may differ.
    UnevenCaches,
    /// This variable led the sides to `path`, outside them, so bench pointed it at each one's own.
    Redirected { variable: String, path: String },
    /// What builds or launches did with files was not seen, or not all of it, so the checks that
    /// need that were not made.
    NotWatched { cause: String },
    /// No build or launch read these files, and `more` others, of the `changed` files in which the
    /// candidate differs from the baseline.
    ChangesUnused {
        side: SideId,
        files: Vec<String>,
        more: usize,
        changed: usize,
    },
    /// The candidate changes these files of the benchmark, and ran the baseline's in their place.
    BenchmarkEditIgnored { side: SideId, files: Vec<String> },
    /// A check found that two sides may not have done the same work.
    Doubt(Doubt),
    /// A difference was measured again on freshly made caches.
    Retuned(Retuning),
    /// The sides keep this file of data between launches, and it was not made afresh.
    NotRetuned { file: String },
    /// The GPU work of the sides' first launches is unknown, so the checks that need it were not
    /// made.
    GpuWorkUnknown { cause: String },
    /// The measured launches were forked from a Python that had loaded this many modules.
    Forked { modules: usize },
    /// A Python program's launches could have been quicker if forked, but were not.
    NotForked { cause: String },
    /// The launches were started together because they are slow to reach the GPU, although no option
    /// asked for that.
    StagedByDefault,
    /// Only these sides printed this line, which may make the comparison unfair.
    LineFromSomeSides { sides: Vec<SideId>, line: String },
    /// Another process used the GPU during this many launches.
    GpuShared { launches: usize },
    /// The GPU slowed itself down for this reason. `is_uneven` means that it did so much more often
    /// for one side than for another.
    GpuThrottled {
        reason: String,
        is_uneven: bool,
        sides: Vec<ThrottleCount>,
    },
    /// This many of the side's readings were 0, infinite or not a number, and were ignored.
    SkippedReadings { side: SideId, count: u64 },
    /// When the side's best cell of a sweep was measured again, its value had moved by more than
    /// its lead over the other cells.
    DriftBetweenCells {
        side: SideId,
        #[serde(with = "LosslessFloats::<f64>")]
        pct: f64,
    },
    /// The side's program skipped these benchmarks or failed in them, and in `more` others.
    RowsNotRun {
        side: SideId,
        how: NotRunKind,
        rows: Vec<RowNotRun>,
        more: usize,
    },
    /// A traced launch failed, so the side has no kernel timings.
    NotTraced { side: SideId, cause: String },
    /// A process ended abruptly, so its last kernel calls may be missing from the trace.
    KernelTraceTruncated { side: SideId },
    /// The journal's last line is incomplete.
    TruncatedJournal,
    /// The packed record in a log could not be read, so the result lines were read instead.
    DamagedRecord { cause: String },
    /// An imported log lacks its header, so the interval cannot include the noise of counting
    /// matches.
    UnknownMatchCount,
    /// An imported log lacks some of the run's results.
    ResultsLost,

    // Findings about one comparison.
    /// These launches, and `more` others, are far from their side's median. `are_kept` says whether
    /// the result includes them.
    OutlierLaunches {
        side: SideId,
        launches: Vec<OutlierLaunch>,
        more: usize,
        are_kept: bool,
    },
    /// Both sides drifted by this percentage over the run.
    Drift {
        #[serde(with = "LosslessFloats::<f64>")]
        pct: f64,
    },
    /// A launch that follows this side differs by `pct` from one that follows A, for example
    /// because of heat. The effect was removed from the result.
    CarryOver {
        side: SideId,
        #[serde(with = "LosslessFloats::<f64>")]
        pct: f64,
    },
    /// The sides' readings dip by different amounts. `delta_pct` is the change computed from the
    /// readings' time-weighted mean instead of their median.
    UnevenStalls {
        #[serde(with = "LosslessFloats::<f64>")]
        delta_pct: f64,
    },
    /// A launch's use of a resource has clearly changed, from the baseline's median `a` to the
    /// candidate's median `b`.
    ResourceUseChanged {
        side: SideId,
        resource: ResourceKind,
        #[serde(with = "LosslessFloats::<f64>")]
        a: f64,
        #[serde(with = "LosslessFloats::<f64>")]
        b: f64,
    },
    /// Every launch gave exactly the same value, which may therefore not be a measurement.
    NeverVaries,
    /// The baseline's count is 0 and the candidate's is not, so the percentage is only a
    /// convention.
    ZeroBaseline,
    /// The difference is no larger than the spread among one side's launches.
    WithinSpread {
        #[serde(with = "LosslessFloats::<f64>")]
        spread_pct: f64,
        may_be_noise: bool,
    },
    /// The time limit came before the interval was as narrow as wanted.
    OutOfTime {
        #[serde(with = "LosslessFloats::<f64>")]
        reached_pct: f64,
        #[serde(with = "LosslessFloats::<f64>")]
        wanted_pct: f64,
    },
    /// The program prints too few digits for the interval to be as narrow as wanted.
    OutOfDigits {
        #[serde(with = "LosslessFloats::<f64>")]
        reached_pct: f64,
        #[serde(with = "LosslessFloats::<f64>")]
        wanted_pct: f64,
    },
    /// The energy efficiency of the baseline (`a`) and the candidate (`b`), in units of `work` per
    /// joule.
    WorkPerJoule {
        side: SideId,
        work: String,
        #[serde(with = "LosslessFloats::<f64>")]
        a: f64,
        #[serde(with = "LosslessFloats::<f64>")]
        b: f64,
    },
    /// The side's readings were still moving within its launches, by the fraction `trend`.
    Unsettled {
        side: SideId,
        #[serde(with = "LosslessFloats::<f64>")]
        trend: f64,
    },
    /// The change as measured by bench's clock instead of the program's timer.
    ByBenchClock {
        #[serde(with = "LosslessFloats::<f64>")]
        delta_pct: f64,
        #[serde(with = "LosslessFloats::<Option<Interval>>")]
        interval: Option<Interval>,
    },
    /// The files that implement the program's timer differ from the baseline's. `is_confirmed` says
    /// whether bench's clock confirms the result anyway.
    TimerDiffers {
        side: SideId,
        files: Vec<String>,
        is_confirmed: bool,
        advice: Option<String>,
    },
    /// Suggests a way of measuring that does not rely on the program's timer.
    TimerAdvice { advice: String },
    /// How many of profanity2's matches were printed and so checked for mask and duplicates, how
    /// many were also checked against the public key, and how many the program only counted.
    MatchesChecked {
        printed: u64,
        checked_against_key: u64,
        only_counted: u64,
    },
    /// The baseline's value was counted from too few of profanity2's matches to be precise.
    FewMatches { matches: u64 },

    /// A finding that is known only by its sentence. The file that it came from was saved either
    /// without typed values, or by a later version with a kind that this one lacks.
    #[serde(skip)]
    Sentence(String),
}

impl Finding {
    /// Whether this finding about a run only informs. All others about a run are warnings.
    pub fn is_a_note(&self) -> bool {
        match self {
            Finding::Doubt(doubt) => doubt.is_accepted,
            _ => matches!(
                self,
                Finding::Redirected { .. }
                    | Finding::NotWatched { .. }
                    | Finding::ChangesUnused { .. }
                    | Finding::BenchmarkEditIgnored { .. }
                    | Finding::Retuned(_)
                    | Finding::NotRetuned { .. }
                    | Finding::GpuWorkUnknown { .. }
                    | Finding::Forked { .. }
                    | Finding::NotForked { .. }
                    | Finding::StagedByDefault
            ),
        }
    }

    /// Lists the first few of `files` and counts the rest, so that the record stays small.
    pub fn changes_unused(side: SideId, mut files: Vec<String>, changed: usize) -> Finding {
        let more = files.len().saturating_sub(MAX_FILES_LISTED);
        files.truncate(MAX_FILES_LISTED);
        Finding::ChangesUnused {
            side,
            files,
            more,
            changed,
        }
    }

    /// Lists the first few of `files`, so that the record stays small.
    pub fn benchmark_edit_ignored(side: SideId, mut files: Vec<String>) -> Finding {
        files.truncate(MAX_FILES_LISTED);
        Finding::BenchmarkEditIgnored { side, files }
    }

    /// Lists the first few of `rows` and counts the rest, so that the record stays small.
    pub fn rows_not_run(side: SideId, how: NotRunKind, mut rows: Vec<RowNotRun>) -> Finding {
        let more = rows.len().saturating_sub(MAX_ROWS_LISTED);
        rows.truncate(MAX_ROWS_LISTED);
        Finding::RowsNotRun {
            side,
            how,
            rows,
            more,
        }
    }

    /// Lists the first few of `launches` and counts the rest, so that the record stays small.
    pub fn outlier_launches(
        side: SideId,
        mut launches: Vec<OutlierLaunch>,
        are_kept: bool,
    ) -> Finding {
        let more = launches.len().saturating_sub(MAX_OUTLIERS_LISTED);
        launches.truncate(MAX_OUTLIERS_LISTED);
        Finding::OutlierLaunches {
            side,
            launches,
            more,
            are_kept,
        }
    }
}

/// A resource whose use by a launch is compared between the sides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ResourceKind {
    CpuSeconds,
    PeakMemoryMb,
    PeakGpuMemoryMb,
}

/// A benchmark that the program listed but gave no value for, because it was skipped or failed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RowNotRun {
    pub name: String,
    pub how: NotRunKind,
    /// The reason that the program gave. It may be empty.
    pub reason: String,
}

/// Whether a benchmark that gave no value was skipped or failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum NotRunKind {
    Skipped,
    Failed,
}

/// In how many of one side's launches the GPU was throttled.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ThrottleCount {
    pub side: SideId,
    pub throttled: usize,
    pub launches: usize,
}

/// A launch whose value is far from the median of its side.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OutlierLaunch {
    /// The launch's number among its side's launches, counted from 1.
    pub number: usize,
    #[serde(with = "LosslessFloats::<f64>")]
    pub from_median_pct: f64,
}
