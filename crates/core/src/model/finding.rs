//! Warnings, notes and the reasons for verdicts, as typed values. The `words` module turns each
//! into English, so the code that detects a condition does not have to word it.

use super::ids::SideId;

use super::verdict::Interval;

/// A warning or note about a run, or about one comparison in it.
#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    // Findings about the sides and the recipe.
    /// A recipe near the working folder differs from the one in use, and was ignored.
    RecipeIgnored {
        path: String,
    },
    /// The checkout has uncommitted changes, and no side includes them.
    UncommittedChanges,
    /// The working tree is a side, but is identical to HEAD.
    NothingChanged,
    /// The user's edit of this overlay file was ignored, because every side gets A's version.
    OverlayEditIgnored {
        path: String,
    },
    /// The recipe has a `[side.KEY]` table, but no side has that name.
    NoSuchSide {
        key: String,
    },
    /// This pattern in the recipe's `timer_files` matches no file of any side.
    NoTimerFile {
        pattern: String,
    },
    SameCommit {
        side: SideId,
    },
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
    AnotherBenchOnTheGpu,
    /// The run was also sent to this machine, which returned no complete result.
    MachineResultMissing {
        name: String,
    },
    /// The Kubernetes node shares its GPUs among pods, by the method that `how` names.
    GpuSliced {
        how: String,
    },
    /// An earlier run launched only some of the bundle's sides, so their caches may differ.
    UnevenCaches,
    /// Only these sides printed this line, which may make the comparison unfair.
    LineFromSomeSides {
        sides: Vec<SideId>,
        line: String,
    },
    /// Another process used the GPU during this many launches.
    GpuShared {
        launches: usize,
    },
    GpuThrottled {
        reason: String,
        is_uneven: bool,
        sides: Vec<ThrottleCount>,
    },
    /// This many of the side's readings were 0, infinite or not a number, and were ignored.
    SkippedReadings {
        side: SideId,
        count: u64,
    },
    /// When the side's best cell of a sweep was measured again, its value had moved by more than
    /// its lead over the other cells.
    DriftBetweenCells {
        side: SideId,
        pct: f64,
    },
    RowsNotRun {
        side: SideId,
        how: NotRunKind,
        rows: Vec<RowNotRun>,
    },
    /// A traced launch failed, so the side has no kernel timings.
    NotTraced {
        side: SideId,
        cause: String,
    },
    /// A process ended abruptly, so its last kernel calls may be missing from the trace.
    KernelTraceTruncated {
        side: SideId,
    },
    /// The journal's last line is incomplete.
    TruncatedJournal,
    DamagedRecord {
        cause: String,
    },
    /// An imported log lacks its header, so the interval cannot include the noise of counting
    /// matches.
    UnknownMatchCount,
    /// An imported log lacks some of the run's results.
    ResultsLost,

    // Findings about one comparison.
    OutlierLaunches {
        side: SideId,
        launches: Vec<OutlierLaunch>,
        are_kept: bool,
    },
    /// Both sides drifted by this percentage over the run.
    Drift {
        pct: f64,
    },
    /// A launch that follows this side differs by `pct` from one that follows A, for example
    /// because of heat. The effect was removed from the result.
    CarryOver {
        side: SideId,
        pct: f64,
    },
    /// The sides' readings dip by different amounts. `delta_pct` is the change computed from the
    /// readings' time-weighted mean instead of their median.
    UnevenStalls {
        delta_pct: f64,
    },
    /// A launch's use of a resource has clearly changed, from the baseline's median `a` to the
    /// candidate's median `b`.
    ResourceUseChanged {
        side: SideId,
        resource: ResourceKind,
        a: f64,
        b: f64,
    },
    /// Every launch gave exactly the same value, which may therefore not be a measurement.
    NeverVaries,
    /// The baseline's count is 0 and the candidate's is not, so the percentage is only a
    /// convention.
    ZeroBaseline,
    /// The difference is no larger than the spread among one side's launches.
    WithinSpread {
        spread_pct: f64,
        may_be_noise: bool,
    },
    /// The time limit came before the interval was as narrow as wanted.
    OutOfTime {
        reached_pct: f64,
        wanted_pct: f64,
    },
    /// The program prints too few digits for the interval to be as narrow as wanted.
    OutOfDigits {
        reached_pct: f64,
        wanted_pct: f64,
    },
    /// The energy efficiency of the baseline (`a`) and the candidate (`b`), in units of `work` per
    /// joule.
    WorkPerJoule {
        side: SideId,
        work: String,
        a: f64,
        b: f64,
    },
    /// The side's readings were still moving within its launches, by the fraction `trend`.
    Unsettled {
        side: SideId,
        trend: f64,
    },
    /// The change as measured by bench's clock instead of the program's timer.
    ByBenchClock {
        delta_pct: f64,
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
    TimerAdvice {
        advice: String,
    },

    /// A note that the program's reader has already worded.
    FromReader(String),
    /// A finding loaded from a saved file, which holds only its text.
    Stored(String),
}

/// A resource whose use by a launch is compared between the sides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResourceKind {
    CpuSeconds,
    PeakMemoryMb,
    PeakGpuMemoryMb,
}

/// A benchmark that the program listed but gave no value for, because it was skipped or failed.
#[derive(Debug, Clone, PartialEq)]
pub struct RowNotRun {
    pub name: String,
    pub how: NotRunKind,
    /// The reason that the program gave. It may be empty.
    pub reason: String,
}

/// Whether a benchmark that gave no value was skipped or failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotRunKind {
    Skipped,
    Failed,
}

/// In how many of one side's launches the GPU was throttled.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ThrottleCount {
    pub side: SideId,
    pub throttled: usize,
    pub launches: usize,
}

/// A launch whose value is far from the median of its side.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OutlierLaunch {
    /// The launch's number among its side's launches, counted from 1.
    pub number: usize,
    pub from_median_pct: f64,
}

/// The reason for a comparison's verdict, with the data needed to explain it in a sentence.
#[derive(Debug, Clone, PartialEq)]
pub enum Conclusion {
    /// The interval excludes zero.
    Differs(Interval, VerdictCoverage),
    /// The interval includes zero, and lies within the margin inside which sides count as the same.
    WithinMargin(Interval, VerdictCoverage),
    /// The interval includes zero, but extends beyond the margin.
    CannotTell(Remedy),
    /// There are too few launches to compute an interval. `needed` is the total for each side.
    TooFewLaunches { needed: usize, more_seconds: f64 },
    /// The run was interrupted, so its values are provisional.
    CutShort,
    /// The side's readings were still moving within its launches, by the fraction `trend`.
    Unsettled { side: SideId, trend: f64 },
    /// bench's clock measured a change of `clock_pct`, which contradicts the program's timer.
    ClockDisagrees {
        clock_pct: f64,
        is_timer_changed: bool,
    },
    /// The program's timer code differs between the sides, and bench has no timing of its own to
    /// check it against.
    TimerUnconfirmed,
    /// The readings' medians hide stalls: their time-weighted mean gives a different change,
    /// `delta_pct`.
    HiddenStalls { delta_pct: f64 },
    /// The comparison was read from a result line, without its launches. The line's percentages had
    /// `decimals` decimal places.
    FromResultLine { decimals: usize },
    /// The conclusion was loaded from a saved file, which holds only its text.
    Stored { sentence: String, decimals: usize },
}

/// How much of the program's behaviour a verdict is based on: how long each launch was observed,
/// and whether outliers were excluded.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct VerdictCoverage {
    /// How long each launch was observed, or 0 if that is unknown.
    pub seconds: f64,
    /// Whether bench stopped the launches itself. If so, `seconds` counts from their first reading.
    pub were_stopped: bool,
    /// Whether outlier launches were left out of the estimate.
    pub excludes_outliers: bool,
}

/// What it would take to turn an inconclusive comparison into a verdict.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Remedy {
    MoreLaunches {
        per_side: usize,
        seconds: f64,
    },
    /// The program must print its values with more digits.
    MoreDigits,
}
