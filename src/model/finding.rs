//! What we have to say besides figures. `words/` gives each its sentence.

use super::ids::SideId;

use super::verdict::Interval;

#[derive(Debug, Clone, PartialEq)]
pub enum Finding {
    // About what is compared.
    RecipePassedOver {
        path: String,
    },
    UncommittedChanges,
    NothingChanged,
    OverlayPassedOver {
        path: String,
    },
    /// The recipe has commands for a side of that name.
    NoSuchSide {
        key: String,
    },
    NoTimerFile {
        pattern: String,
    },
    SameCommit {
        side: SideId,
    },
    BehindBaseline {
        side: SideId,
        commits: usize,
        merge_base: String,
    },
    LfsPointers {
        side: SideId,
        count: usize,
        example: String,
    },

    // About the whole run.
    AnotherBenchOnTheGpu,
    MachineLacksAResult {
        name: String,
    },
    GpuSliced {
        how: String,
    },
    UnevenCaches,
    UnevenRemark {
        sides: Vec<SideId>,
        line: String,
    },
    GpuShared {
        launches: usize,
    },
    GpuThrottled {
        reason: String,
        is_uneven: bool,
        sides: Vec<Throttling>,
    },
    SkippedReadings {
        side: SideId,
        count: u64,
    },
    /// The winner's figure moved by more than its lead between the sweep and its end.
    DriftBetweenCells {
        side: SideId,
        pct: f64,
    },
    RowsNotRun {
        side: SideId,
        how: NotRun,
        rows: Vec<RowNotRun>,
    },
    /// A traced launch failed, so the side has no table of kernels.
    NotTraced {
        side: SideId,
        cause: String,
    },
    KernelsCut {
        side: SideId,
    },
    TornJournal,
    DamagedRecord {
        cause: String,
    },
    UnknownMatchCount,
    ResultsLost,

    // About one comparison.
    OddLaunches {
        side: SideId,
        launches: Vec<OddLaunch>,
        are_kept: bool,
    },
    Drift {
        pct: f64,
    },
    CarryOver {
        side: SideId,
        pct: f64,
    },
    /// The change by the readings' mean over time.
    OverTime {
        delta_pct: f64,
    },
    /// What a launch uses has clearly changed, from the median `a` to `b`.
    Uses {
        side: SideId,
        resource: Resource,
        a: f64,
        b: f64,
    },
    NeverVaries,
    /// A's count is 0, and the candidate's is not.
    FromZero,
    WithinSpread {
        spread_pct: f64,
        may_be_noise: bool,
    },
    OutOfTime {
        reached_pct: f64,
        wanted_pct: f64,
    },
    OutOfDigits {
        reached_pct: f64,
        wanted_pct: f64,
    },
    WorkPerJoule {
        side: SideId,
        work: String,
        a: f64,
        b: f64,
    },
    Unsettled {
        side: SideId,
        trend: f64,
    },
    ByOurClock {
        delta_pct: f64,
        interval: Option<Interval>,
    },
    TimerDiffers {
        side: SideId,
        files: Vec<String>,
        is_confirmed: bool,
        advice: Option<String>,
    },
    TimerAdvice {
        advice: String,
    },

    /// In the words of the program's own reader.
    FromReader(String),
    /// In the words that a file was saved with.
    Stored(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    CpuSeconds,
    Megabytes,
    GpuMegabytes,
}

/// A row that a program names, and has no figure for.
#[derive(Debug, Clone, PartialEq)]
pub struct RowNotRun {
    pub name: String,
    pub how: NotRun,
    /// In the program's words; it may be empty.
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotRun {
    Skipped,
    Failed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Throttling {
    pub side: SideId,
    pub throttled: usize,
    pub launches: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct OddLaunch {
    /// Among its side's launches, from 1.
    pub number: usize,
    pub from_median_pct: f64,
}

/// The ground of a comparison's verdict.
#[derive(Debug, Clone, PartialEq)]
pub enum Conclusion {
    Differs(Interval, Sight),
    WithinMargin(Interval, Sight),
    CannotTell(Remedy),
    TooFewLaunches {
        needed: usize,
        more_seconds: f64,
    },
    CutShort,
    Unsettled {
        side: SideId,
        trend: f64,
    },
    ClockDisagrees {
        clock_pct: f64,
        is_timer_changed: bool,
    },
    TimerUnconfirmed,
    /// The change by the readings' mean over time is another than by their medians.
    HiddenWork {
        delta_pct: f64,
    },
    /// No launches survive. Its percentages were printed with so many decimals.
    FromResultLine {
        decimals: usize,
    },
    /// As a file was saved.
    Stored {
        sentence: String,
        decimals: usize,
    },
}

/// What a verdict has seen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sight {
    /// Of each launch; 0 if that is not known.
    pub seconds: f64,
    /// The launches were stopped by us, and `seconds` count from their first reading.
    pub were_stopped: bool,
    /// Odd launches were left out.
    pub is_of_typical_launches: bool,
}

/// What would settle a comparison that is inconclusive.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Remedy {
    MoreLaunches { per_side: usize, seconds: f64 },
    MoreDigits,
}
