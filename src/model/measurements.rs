//! All that a run saw, before anything is concluded from it.

use super::finding::Finding;
use super::ids::{CellId, MetricId, PerCell, PerKernel, PerMetric, PerSide, SideId};
use super::kernel::Kernel;
use super::launch::{Launch, Purpose};
use super::machine::Machine;
use super::metric::Metric;
use super::plan::Plan;
use super::vars::Vars;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// So many metrics are judged and reported as a whole.
const FEWEST_IN_A_SUITE: usize = 5;

#[derive(Debug, Clone)]
pub struct Measurements {
    pub plan: Plan,
    pub machine: Machine,
    pub metrics: PerMetric<Metric>,
    pub kernels: PerKernel<Kernel>,
    pub cells: PerCell<CellState>,
    /// In order, whatever their purpose.
    pub launches: Vec<Launch>,
    pub failures: Vec<Failure>,
    /// What was noticed while building and measuring.
    pub findings: Vec<Finding>,
    pub seconds: f64,
    pub completion: Completion,
    /// They come from a log that is known to lack some of the run's results.
    pub lacks_results: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    Finished,
    /// Interrupted, killed, or still going on.
    CutShort,
}

/// How one of the plan's cells went.
#[derive(Debug, Clone, Default)]
pub struct CellState {
    /// In a sweep's best cell: where each side was best.
    pub winners: PerSide<Option<CellId>>,
    /// Sides that declined this cell's settings.
    pub unsupported: Vec<SideId>,
    /// These two are absent where the whole launch is the sample.
    pub warmup_s: Option<f64>,
    pub window_s: Option<f64>,
    /// Variables that bench chose from the first launches.
    pub tuned: Vars,
    pub ending: Ending,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    NotReached,
    Unfinished,
    Done,
    OutOfTime,
    /// The program prints too few digits for more launches to help.
    OutOfDigits,
    /// A sweep's cell that was clearly behind, for every side.
    Dropped,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub side: SideId,
    pub scope: Scope,
    pub message: String,
}

/// Where a failed side gets no result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Run,
    Cell(CellId),
}

/// Measurements grow only by these. The measuring loop makes them, and the journal is their list.
#[derive(Debug, Clone)]
pub enum Change {
    Machine(Machine),
    /// Replaces this metric, or adds it if it is the next.
    Metric(MetricId, Metric),
    /// Adds these.
    Kernels(Vec<Kernel>),
    Cell(CellId, CellState),
    Launch(Launch),
    /// The cell's warm-up proved too short, so its launches so far only filled caches.
    Restart(CellId),
    Failure(Failure),
    Finding(Finding),
}

/// One cell's measured launches, in order, each with its place among all launches.
#[derive(Debug, Clone, Default)]
pub struct CellLaunches<'a>(pub Vec<(usize, &'a Launch)>);

impl<'a> CellLaunches<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a Launch> {
        self.0.iter().map(|(_, launch)| *launch)
    }
    pub fn values(&self, side: SideId, metric: MetricId) -> Vec<f64> {
        let own = self.iter().filter(|launch| launch.side == side);
        own.filter_map(|launch| Some(launch.sample(metric)?.value))
            .collect()
    }
}

impl Measurements {
    /// As they stand before the first launch.
    pub fn new(plan: Plan) -> Measurements {
        Measurements {
            cells: vec![CellState::default(); plan.cells.len()].into(),
            plan,
            machine: Machine::default(),
            metrics: PerMetric::new(),
            kernels: PerKernel::new(),
            launches: Vec::new(),
            failures: Vec::new(),
            findings: Vec::new(),
            seconds: 0.0,
            completion: Completion::CutShort,
            lacks_results: false,
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Machine(machine) => self.machine = machine,
            Change::Metric(id, metric) => match self.metrics.get_mut(id) {
                Some(old) => *old = metric,
                None => self.metrics.push(metric),
            },
            Change::Kernels(new) => self.kernels.extend(new),
            Change::Cell(id, state) => self.cells[id] = state,
            Change::Launch(launch) => {
                self.seconds = launch.start_s + launch.seconds;
                self.launches.push(launch);
            }
            Change::Restart(cell) => {
                let own = self.launches.iter_mut().filter(|it| it.cell == cell);
                for launch in own.filter(|launch| launch.purpose == Purpose::Measure) {
                    *launch = Launch {
                        cell,
                        side: launch.side,
                        purpose: Purpose::Prime,
                        start_s: launch.start_s,
                        seconds: launch.seconds,
                        ..Launch::default()
                    };
                }
            }
            Change::Failure(failure) => self.failures.push(failure),
            Change::Finding(finding) => self.findings.push(finding),
        }
    }

    pub fn is_a_suite(&self) -> bool {
        self.metrics.len() >= FEWEST_IN_A_SUITE
    }

    /// Whether its metrics are the times of kernels.
    pub fn times_kernels(&self) -> bool {
        self.measured()
            .next()
            .is_some_and(|launch| !launch.kernels.is_empty())
    }

    /// The launches that figures come from.
    pub fn measured(&self) -> impl DoubleEndedIterator<Item = &Launch> + Clone {
        self.launches
            .iter()
            .filter(|launch| launch.purpose == Purpose::Measure)
    }

    pub fn ran_out_of_time(&self) -> bool {
        self.cells.iter().any(|it| it.ending == Ending::OutOfTime)
    }

    pub fn by_cell(&self) -> PerCell<CellLaunches<'_>> {
        let mut cells = PerCell::from(vec![CellLaunches::default(); self.cells.len()]);
        for (position, launch) in self.launches.iter().enumerate() {
            if launch.purpose == Purpose::Measure {
                cells[launch.cell].0.push((position, launch));
            }
        }
        cells
    }

    pub fn has_failed(&self, side: SideId, cell: CellId) -> bool {
        let mut own = self.failures.iter().filter(|failure| failure.side == side);
        own.any(|failure| [Scope::Run, Scope::Cell(cell)].contains(&failure.scope))
    }

    pub fn has_failed_everywhere(&self, side: SideId) -> bool {
        self.failures
            .iter()
            .any(|failure| failure.side == side && failure.scope == Scope::Run)
    }
}
