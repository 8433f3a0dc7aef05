//! The one measuring loop. It takes its launches through [`Launcher`], so it can run without processes or sleeping.

mod cell;
mod evidence;
mod intake;
mod sweep;

pub use sweep::{MAX_CELLS, grid};

use crate::reading::{Fault, Observed, Timing};
use crate::recipe::{Recipe, Vars};
use crate::record::{Cell, Change, Record, Status};
use crate::stats::Interval;
use crate::workload::Tuning;
use std::collections::HashMap;
use std::time::Duration;

const FIXED_SECONDS: Duration = Duration::from_secs(120);
const FIXED_WARMUP: Duration = Duration::from_secs(30);
pub const DEFAULT_MAX_TIME: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub side: usize,
    /// The cell's variables, over those of the whole run.
    pub vars: &'a Vars,
    pub timing: Timing,
    /// Fills caches, and is not measured.
    pub priming: bool,
}

#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait Launcher {
    /// The time since measuring began.
    fn now(&self) -> Duration;

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault>;

    async fn verify(&mut self, _side: usize, _vars: &Vars) -> Result<(), Fault> {
        Ok(())
    }

    fn tune(&self, _vars: &Vars, _speed: f64, _precision_pct: f64) -> Tuning {
        Tuning::default()
    }
}

/// What the record's settings leave unsaid about a schedule.
#[derive(Debug, Clone, Default)]
pub struct Schedule {
    pub seconds: Option<Duration>,
    pub warmup: Option<Duration>,
    /// Bounds the whole run. Without it each cell gets [`DEFAULT_MAX_TIME`].
    pub max_time: Option<Duration>,
    /// A gate stops at its decision unless the user also asked for a precision.
    pub precision_given: bool,
}

impl Schedule {
    /// The warm-up and window of the fixed schedule.
    pub fn fixed_timing(&self) -> (Duration, Duration) {
        (self.warmup.unwrap_or(FIXED_WARMUP), self.seconds.unwrap_or(FIXED_SECONDS))
    }
}

#[derive(Debug)]
pub enum Event<'a> {
    /// Already applied to the record.
    Changed(&'a Change),
    /// The round is absent for a launch that is not measured.
    Launching {
        cell: usize,
        side: usize,
        round: Option<usize>,
    },
    Standing(Standing),
    /// From the first cell's pace: the least and the most that the sweep's other cells will take.
    Forecast(Duration, Duration),
}

/// Where the first candidate stands after a round.
#[derive(Debug, Clone, Copy)]
pub struct Standing {
    pub side: usize,
    pub delta_pct: f64,
    pub interval: Interval,
    pub time_left: Duration,
}

struct Session<'a, L> {
    recipe: &'a Recipe,
    schedule: &'a Schedule,
    launcher: &'a mut L,
    record: Record,
    listener: &'a mut dyn FnMut(&Record, Event),
    metric_by_name: HashMap<String, usize>,
}

struct Interrupted;

/// Measures `record`'s sides in each of its cells, and concludes it.
pub async fn measure(
    record: Record,
    recipe: &Recipe,
    schedule: &Schedule,
    launcher: &mut impl Launcher,
    listener: &mut dyn FnMut(&Record, Event),
) -> Record {
    let mut session = Session { recipe, schedule, launcher, record, listener, metric_by_name: HashMap::new() };
    let finished = session.all_cells().await.is_ok();
    let mut record = session.record;
    record.seconds = milliseconds(session.launcher.now());
    record.status = if finished { Status::Complete } else { Status::Partial };
    crate::analysis::conclude(&mut record);
    if finished && record.results.is_empty() {
        record.status = Status::Failed;
    }
    record
}

impl<L> Session<'_, L> {
    fn change(&mut self, change: Change) {
        self.record.apply(change.clone());
        self.tell(Event::Changed(&change));
    }

    fn tell(&mut self, event: Event) {
        (self.listener)(&self.record, event);
    }

    fn change_cell(&mut self, index: usize, edit: impl FnOnce(&mut Cell)) {
        let mut cell = self.record.cells[index].clone();
        edit(&mut cell);
        self.change(Change::Cell(index, cell));
    }

    fn warn(&mut self, warning: String) {
        if !self.record.warnings.contains(&warning) {
            self.change(Change::Warning(warning));
        }
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}
