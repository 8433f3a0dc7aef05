//! The plain values that the steps of a run pass to each other: `RunSpec` → `Plan` → `Measurements`
//! → `Assessment`. They hold data only. The `analysis` module judges them, `words` describes them,
//! and `store` saves them.

mod assessment;
mod check;
mod commit_delta;
mod conclusion;
mod event;
mod finding;
mod ids;
mod kernel;
mod kernel_code;
mod launch;
mod launch_error;
mod lossless;
mod machine;
mod manifest;
mod measurements;
mod metric;
mod plan;
mod profile;
mod record;
mod search;
mod search_goal;
pub mod secret;
mod software;
mod spec;
mod timeline;
pub mod units;
mod vars;
mod verdict;

pub use assessment::{
    Assessment, Comparison, GeometricMean, Row, RowOutcome, SideSummary, SkipReason,
};
pub use check::{Check, Doubt, Evidence, MetricRange, Retuning};
pub use commit_delta::{CommitDelta, UndecidedReason};
pub use conclusion::{Conclusion, InconclusiveRemedy, VerdictCoverage};
pub use event::{ProvisionalResult, RunEvent};
pub use finding::{Finding, NotRunKind, OutlierLaunch, ResourceKind, RowNotRun, ThrottleCount};
pub use ids::{
    CellId, KernelId, MAX_CELLS, MAX_METRICS, MAX_SIDES, MetricId, PerCell, PerKernel, PerMetric,
    PerSide, SideId,
};
pub use kernel::{
    Kernel, KernelResources, KernelRow, KernelShape, KernelSummary, KernelTime, KernelVerdict,
};
pub use kernel_code::{
    CodeChange, CodeDigest, CodeFacts, CodeFindings, HardwareCounters, KernelCode,
    KernelExplanation, Occupancy, OccupancyLimit, SourceLineChange,
};
pub use launch::{GpuReadings, Launch, LaunchPurpose, ReaderCounts, ResourceUsage, Round, Sample};
pub use launch_error::{LaunchAdvice, LaunchError, LaunchErrorKind};
pub use machine::{Machine, Rental};
pub use manifest::{BundleManifest, MAX_CHANGED_FILES};
pub use measurements::{
    CellEnding, CellLaunches, CellState, FailedLaunch, FailureReason, FailureScope,
    MeasurementUpdate, Measurements, RunCompletion, SideFailure,
};
pub use metric::{BetterDirection, Metric, TimerSource};
pub use plan::{
    Cell, MeasuredProgram, OrderAndSeed, Plan, ProgramDescription, ResultLineStyle, Side,
};
pub use profile::{FunctionRow, HostProfile, ProfiledLaunch};
pub use record::{Record, RecordStatus};
pub use search::{
    BrokenCommit, ChangePattern, Commit, CommitFailure, CommitSpan, CommitTimeline, MeasuredCommit,
    PackageShare, Search, SearchComparison, SearchComparisonOutcome, SearchKind, SearchWarning,
    TrackedMetric,
};
pub use search_goal::{GEOMETRIC_MEAN, SearchQuestion, SearchStepGoal};
pub use secret::{Secret, UserText};
pub use software::{PackageVersions, Software};
pub use spec::{DEFAULT_MAX_TIME, LaunchTimeouts, RunSpec, Schedule, SideOrder};
pub use timeline::{TimelineComparison, TimelinePart, TimelineShare};
pub use vars::{VariableAxis, Vars};
pub use verdict::{Gate, GateOutcome, Interval, MIN_ROUNDS_TO_PASS, Verdict};
