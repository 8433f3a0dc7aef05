//! The raw data of a run, before any analysis. The data changes only through `MeasurementUpdate`s,
//! so that replaying a journal of them restores an interrupted run.

use super::check::Doubt;
use super::finding::Finding;
use super::ids::{CellId, MetricId, PerCell, PerKernel, PerMetric, PerSide, SideId};
use super::kernel::Kernel;
use super::kernel_code::CodeFindings;
use super::launch::{Launch, LaunchPurpose};
use super::launch_error::LaunchError;
use super::machine::Machine;
use super::metric::Metric;
use super::plan::Plan;
use super::profile::HostProfile;
use super::software::Software;
use super::vars::Vars;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With this many metrics or more, a run is a suite, which is judged and reported as a whole.
const MIN_SUITE_METRICS: usize = 5;

/// The raw data of one run: its plan, its machine, and every launch and failure.
#[derive(Debug, Clone)]
pub struct Measurements {
    pub plan: Plan,
    pub machine: Machine,
    pub metrics: PerMetric<Metric>,
    pub kernels: PerKernel<Kernel>,
    /// What is known of the kernels' code, if the run has looked at it.
    pub code: Option<CodeFindings>,
    pub profile: Option<HostProfile>,
    /// What each side used besides the project's code. It is empty until the run has ended.
    pub software: PerSide<Software>,
    pub cells: PerCell<CellState>,
    /// All launches in chronological order, including those that were not measured.
    pub launches: Vec<Launch>,
    pub failures: Vec<SideFailure>,
    /// The warnings and notes that arose while building and measuring.
    pub findings: Vec<Finding>,
    pub seconds: f64,
    pub completion: RunCompletion,
    /// Whether the data was imported from a log that is known to lack some of the run's results.
    pub is_from_incomplete_log: bool,
}

/// Whether a run reached its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunCompletion {
    Finished,
    /// The run was interrupted or killed, or is still going on.
    CutShort,
}

/// The progress of one cell (one combination of swept settings), and what bench chose for it while
/// measuring.
#[derive(Debug, Clone, Default)]
pub struct CellState {
    /// For each side, the cell in which it did best. Only a sweep's final cell has these.
    pub best_cells: PerSide<Option<CellId>>,
    /// The sides that do not support this cell's settings.
    pub unsupported: Vec<SideId>,
    /// The seconds discarded at the start of each launch, or `None` if the whole launch is
    /// measured.
    pub warmup_s: Option<f64>,
    /// The seconds measured after the warm-up, or `None` if the whole launch is measured.
    pub window_s: Option<f64>,
    /// The variables whose values bench chose from the first launches.
    pub tuned_vars: Vars,
    pub ending: CellEnding,
}

/// Whether the measuring of a cell has ended, and why.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Ending")]
pub enum CellEnding {
    /// The run did not get as far as this cell.
    #[default]
    NotReached,
    /// Measuring began, but did not end.
    Unfinished,
    Done,
    OutOfTime,
    /// The program prints too few digits for more launches to help.
    OutOfDigits,
    /// A sweep stopped measuring the cell, because it was clearly behind for every side.
    Dropped,
}

/// An error that left one side without a result, in one cell or in the whole run.
#[derive(Debug, Clone)]
pub struct SideFailure {
    pub side: SideId,
    pub scope: FailureScope,
    pub reason: FailureReason,
}

/// What is known about why a side failed.
#[derive(Debug, Clone, PartialEq)]
pub enum FailureReason {
    Launch(FailedLaunch),
    /// Only the failure's whole message is known. It came from a log, from a record without typed
    /// values, or from a later version with a kind of failure that this one lacks.
    Sentence(String),
}

/// A launch that failed: the cell that it belonged to, and its error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedLaunch {
    pub cell: CellId,
    #[serde(flatten)]
    pub error: LaunchError,
}

/// Whether a side's failure affects the whole run or only one cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureScope {
    Run,
    Cell(CellId),
}

/// One update to a run's `Measurements`. The measuring loop changes them in no other way, and the
/// journal is the list of these updates.
#[derive(Debug, Clone)]
pub enum MeasurementUpdate {
    Machine(Machine),
    /// Replaces the metric with this id, or appends it if the id is new.
    Metric(MetricId, Metric),
    /// Appends these kernels.
    Kernels(Vec<Kernel>),
    Code(CodeFindings),
    Profile(HostProfile),
    Software(PerSide<Software>),
    Cell(CellId, CellState),
    Launch(Launch),
    /// The cell's warm-up proved too short, so its measured launches so far become priming
    /// launches.
    Restart(CellId),
    Failure(SideFailure),
    Finding(Finding),
}

/// One cell's measured launches in order, each with its index among all of the run's launches.
#[derive(Debug, Clone, Default)]
pub struct CellLaunches<'a>(pub Vec<(usize, &'a Launch)>);

impl<'a> CellLaunches<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a Launch> {
        self.0.iter().map(|(_, launch)| *launch)
    }

    pub fn values(&self, side: SideId, metric: MetricId) -> Vec<f64> {
        let side_launches = self.iter().filter(|launch| launch.side == side);
        side_launches
            .filter_map(|launch| Some(launch.sample(metric)?.value))
            .collect()
    }
}

impl Measurements {
    /// Returns the empty measurements of a run that has not launched anything yet.
    pub fn new(plan: Plan) -> Measurements {
        Measurements {
            cells: vec![CellState::default(); plan.cells.len()].into(),
            plan,
            machine: Machine::default(),
            metrics: PerMetric::new(),
            kernels: PerKernel::new(),
            code: None,
            profile: None,
            software: PerSide::new(),
            launches: Vec::new(),
            failures: Vec::new(),
            findings: Vec::new(),
            seconds: 0.0,
            completion: RunCompletion::CutShort,
            is_from_incomplete_log: false,
        }
    }

    pub fn apply(&mut self, update: MeasurementUpdate) {
        match update {
            MeasurementUpdate::Machine(machine) => self.machine = machine,
            MeasurementUpdate::Metric(id, metric) => match self.metrics.get_mut(id) {
                Some(old) => *old = metric,
                None => self.metrics.push(metric),
            },
            MeasurementUpdate::Kernels(new) => self.kernels.extend(new),
            MeasurementUpdate::Code(code) => self.code = Some(code),
            MeasurementUpdate::Profile(profile) => self.profile = Some(profile),
            MeasurementUpdate::Software(software) => self.software = software,
            MeasurementUpdate::Cell(id, state) => self.cells[id] = state,
            MeasurementUpdate::Launch(launch) => {
                self.seconds = launch.start_s + launch.seconds;
                self.launches.push(launch);
            }
            MeasurementUpdate::Restart(cell) => {
                let cell_launches = self.launches.iter_mut().filter(|it| it.cell == cell);
                for launch in
                    cell_launches.filter(|launch| launch.purpose == LaunchPurpose::Measure)
                {
                    *launch = Launch {
                        cell,
                        side: launch.side,
                        purpose: LaunchPurpose::Prime,
                        start_s: launch.start_s,
                        seconds: launch.seconds,
                        ..Launch::default()
                    };
                }
            }
            MeasurementUpdate::Failure(failure) => self.failures.push(failure),
            MeasurementUpdate::Finding(finding) => self.findings.push(finding),
        }
    }

    pub fn is_a_suite(&self) -> bool {
        self.metrics.len() >= MIN_SUITE_METRICS
    }

    /// Whether the run's metrics are GPU kernel times.
    pub fn times_kernels(&self) -> bool {
        self.measured()
            .next()
            .is_some_and(|launch| !launch.kernels.is_empty())
    }

    /// Returns the measured launches, leaving out those that verified, primed or traced.
    pub fn measured(&self) -> impl DoubleEndedIterator<Item = &Launch> + Clone {
        self.launches
            .iter()
            .filter(|launch| launch.purpose == LaunchPurpose::Measure)
    }

    pub fn ran_out_of_time(&self) -> bool {
        self.cells
            .iter()
            .any(|it| it.ending == CellEnding::OutOfTime)
    }

    pub fn by_cell(&self) -> PerCell<CellLaunches<'_>> {
        let mut cells = PerCell::from(vec![CellLaunches::default(); self.cells.len()]);
        for (position, launch) in self.launches.iter().enumerate() {
            if launch.purpose == LaunchPurpose::Measure {
                cells[launch.cell].0.push((position, launch));
            }
        }
        cells
    }

    /// Returns what the checks found against comparing `sides` in `cell`, accepted or not. A sweep's
    /// final cell shares the doubts about the cells that won.
    pub fn doubts(&self, cell: CellId, sides: [SideId; 2]) -> impl Iterator<Item = &Doubt> {
        let winners = sides.map(|side| self.cells[cell].best_cells.get(side).copied().flatten());
        self.findings
            .iter()
            .filter_map(move |finding| match finding {
                Finding::Doubt(doubt)
                    if doubt.sides == sides
                        && (doubt.cell == cell || winners.contains(&Some(doubt.cell))) =>
                {
                    Some(doubt)
                }
                _ => None,
            })
    }

    pub fn has_failed(&self, side: SideId, cell: CellId) -> bool {
        let mut side_failures = self.failures.iter().filter(|failure| failure.side == side);
        side_failures
            .any(|failure| [FailureScope::Run, FailureScope::Cell(cell)].contains(&failure.scope))
    }

    pub fn has_failed_everywhere(&self, side: SideId) -> bool {
        self.failures
            .iter()
            .any(|failure| failure.side == side && failure.scope == FailureScope::Run)
    }

    /// Returns the compiler flag that tests whether code layout explains a difference, unless the program
    /// has turned out to use a GPU.
    pub fn layout_test_flag(&self) -> Option<&str> {
        (self.plan.function_alignment_flag.as_deref()).filter(|_| self.machine.gpus.is_empty())
    }
}
