//! What a reader must do, and what else it may know about its program.

use super::extract::Found;
use super::fault::Fault;
use super::figures::Figures;
use super::series::Trace;
use super::window::Window;
use crate::model::{Launch, LineFields, MetricId, Purpose, Vars};
use crate::recipe::Recipe;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Turns one launch's lines into figures.
pub trait Reader {
    fn line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<(), Fault>;

    /// From the probe in one `process` of a launch that `began` then.
    fn probe_line(
        &mut self,
        _began: SystemTime,
        _process: usize,
        _line: &str,
        _window: &mut Window,
    ) -> Result<(), Fault> {
        Ok(())
    }

    /// Each series' readings so far, the primary one first; `None` while a metric has none.
    fn traces(&self) -> Option<Vec<Trace>>;

    /// The likely cause of an early exit.
    fn explain_exit(&self) -> Option<String> {
        None
    }

    fn finish(self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault>;
}

/// The launch that a reader is made for.
#[derive(Clone, Copy)]
pub struct Setup<'r> {
    pub recipe: &'r Recipe,
    pub values: &'r Vars,
    /// Where the program runs, and writes its result files.
    pub folder: &'r Path,
    /// Too few results are a fault only in a launch that is measured.
    pub purpose: Purpose,
    /// Metrics that the program need not print.
    pub allow_missing: &'r [String],
    /// Is shown each number as it is read.
    pub tracer: Option<&'r dyn Fn(Taken)>,
}

pub struct Taken<'a> {
    /// Which of the recipe's `[[metric]]`s took it.
    pub rule: usize,
    pub line: &'a str,
    pub found: &'a Found<'a>,
}

/// All that bench knows of a program beyond its recipe. Only `name` and `reader` must be given.
pub trait ReaderKind: Sync {
    /// What a recipe's `workload` key calls it.
    fn name(&self) -> &'static str;

    fn reader<'r>(&self, setup: Setup<'r>) -> Box<dyn Reader + 'r>;

    /// Checks and normalises the variables, and fills in those that follow from the others.
    fn complete(&self, _values: &mut Vars) -> anyhow::Result<()> {
        Ok(())
    }

    /// For the header, in place of the whole command.
    fn describe(&self, _values: &Vars) -> Option<Description> {
        None
    }

    fn usual_precision_pct(&self, _values: &Vars) -> Option<f64> {
        None
    }

    /// Settings that suit the `speed` of the first launches. `given` are those that the user chose.
    fn tune(&self, _values: &Vars, _given: &Vars, _speed: f64, _precision_pct: f64) -> Tuning {
        Tuning::default()
    }

    /// Whether only standard error carries lines whose time matters.
    fn may_batch_stdout(&self) -> bool {
        false
    }

    /// What to use when the program's own timer is in doubt.
    fn timer_advice(&self) -> Option<&'static str> {
        None
    }

    fn line_fields(&self) -> LineFields {
        LineFields::Values
    }

    /// What its tallies add to a comparison, given the launches of A and of one candidate.
    fn notes(&self, _launches: &[&Launch], _metric: MetricId) -> Vec<String> {
        Vec::new()
    }
}

pub struct Description {
    pub arguments: String,
    /// Further lines of the header, as label and text.
    pub lines: Vec<(&'static str, String)>,
}

#[derive(Debug, Clone, Default)]
pub struct Tuning {
    pub vars: Vars,
    pub shortest_window: Duration,
}
