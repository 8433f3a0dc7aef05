//! The plain values that the steps of a run pass to each other: `RunSpec` → `Plan` → `Measurements`
//! → `Assessment`. They contain no file formats and no report text, and depend on no other module,
//! so that every other module can use them.

mod aim;
mod assessment;
mod event;
mod finding;
mod ids;
mod kernel;
mod launch;
mod link;
mod machine;
mod manifest;
mod measurements;
mod metric;
mod plan;
mod record;
mod search;
pub mod secret;
mod spec;
pub mod units;
mod vars;
mod verdict;

pub use aim::{Aim, Question};
pub use assessment::{Assessment, Comparison, Mean, Outcome, Row, Skip, Summary};
pub use event::{Event, Standing};
pub use finding::{
    Conclusion, Finding, NotRun, OddLaunch, Remedy, Resource, RowNotRun, Sight, Throttling,
};
pub use ids::{
    CellId, KernelId, MAX_CELLS, MAX_METRICS, MAX_SIDES, MetricId, PerCell, PerKernel, PerMetric,
    PerSide, SideId,
};
pub use kernel::{Kernel, KernelRow, KernelSummary, KernelTime, KernelVerdict, Resources, Shape};
pub use launch::{GpuReadings, Launch, Purpose, Round, Sample, Tallies, Usage};
pub use link::{Doubt, Link};
pub use machine::{Machine, Rental};
pub use manifest::Manifest;
pub use measurements::{
    CellLaunches, CellState, Change, Completion, Ending, Failure, Measurements, Scope,
};
pub use metric::{Better, Clock, Metric};
pub use plan::{Cell, Description, LineFields, Plan, Side, Subject, Turns};
pub use record::{Record, Status};
pub use search::{
    Attempt, Broken, Commit, Course, Followed, Profile, Search, SearchKind, Stretch, Trial,
    Waypoint,
};
pub use secret::{Secret, UserText};
pub use spec::{DEFAULT_MAX_TIME, Order, RunSpec, Schedule, Timeouts};
pub use vars::{Axis, Vars};
pub use verdict::{Gate, Interval, ROUNDS_BEFORE_A_PASS, Verdict};
