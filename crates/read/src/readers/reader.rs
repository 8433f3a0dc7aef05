//! Defines the two traits behind every reader. A `Reader` parses the output of one launch. A
//! `ReaderKind` creates readers and supplies what else is particular to a program, so that the rest
//! of bench need not know any program by name.

use super::extract::ParsedReading;
use super::launch_values::LaunchValues;
use super::series::TimeSeries;
use super::window::MeasurementWindow;
use crate::recipe::Recipe;
use bench_core::model::{LaunchError, LaunchPurpose, ProgramDescription, ResultLineStyle, Vars};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// Parses the output of one launch of a measured program, line by line, into measured values.
pub trait Reader {
    /// Reads one line of output, which arrived `at` that time after the launch started. The reader
    /// tells `window` about each line that reports the primary metric.
    fn read_line(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<(), LaunchError>;

    /// Reads one line sent by the probe, the library that bench injects into GPU programs. `began`
    /// is when the launch started, and `process` identifies which of its processes sent the line.
    fn read_probe_line(
        &mut self,
        _began: SystemTime,
        _process: usize,
        _line: &str,
        _window: &mut MeasurementWindow,
    ) -> Result<(), LaunchError> {
        Ok(())
    }

    /// Returns each row's readings so far, the primary metric's first, for calibrating the warm-up.
    /// Returns `None` while a required metric has no reading.
    fn time_series(&self) -> Option<Vec<TimeSeries>>;

    /// Returns the likely reason why the program exited early, if its output suggests one.
    fn explain_exit(&self) -> Option<String> {
        None
    }

    /// Computes the launch's values once the program has ended. `wall` is how long it ran.
    fn finish(
        self: Box<Self>,
        window: &MeasurementWindow,
        wall: Duration,
    ) -> Result<LaunchValues, LaunchError>;
}

/// Everything that a reader needs to know about the launch whose output it will parse.
#[derive(Clone, Copy)]
pub struct ReaderSetup<'r> {
    pub recipe: &'r Recipe,
    /// The values of the recipe's variables for this launch.
    pub vars: &'r Vars,
    /// The directory in which the program runs and writes its result files.
    pub folder: &'r Path,
    /// Why the program is launched. Too few results are an error only in a measured launch.
    pub purpose: LaunchPurpose,
    /// The names of metrics that the program is allowed not to print.
    pub allow_missing: &'r [String],
    /// A callback that receives each number as it is read, so that `bench try` can show it.
    pub on_reading: Option<&'r dyn Fn(MatchedReading)>,
}

/// A number that a recipe's metric matched in a program's output, with the line that it came from.
pub struct MatchedReading<'a> {
    /// The index of the recipe's `[[metric]]` that matched.
    pub rule_index: usize,
    pub line: &'a str,
    pub reading: &'a ParsedReading<'a>,
}

/// Creates the readers for one kind of program, and supplies what bench knows about that program
/// beyond its recipe. Only `name` and `reader` must be implemented.
pub trait ReaderKind: Sync {
    /// Returns the value of a recipe's `workload` key that selects this kind of reader.
    fn name(&self) -> &'static str;

    fn reader<'r>(&self, setup: ReaderSetup<'r>) -> Box<dyn Reader + 'r>;

    /// Checks and normalises the variables, and fills in those that follow from the others.
    fn complete_vars(&self, _vars: &mut Vars) -> anyhow::Result<()> {
        Ok(())
    }

    /// Returns a short description of the program's settings, which the report's header shows in
    /// place of the whole command.
    fn describe(&self, _vars: &Vars) -> Option<ProgramDescription> {
        None
    }

    /// Returns the precision to aim for, in percent, when the user gives none. `None` leaves
    /// bench's general default.
    fn default_precision_pct(&self, _vars: &Vars) -> Option<f64> {
        None
    }

    /// Chooses settings that suit the `speed` seen in the first launches. `given` holds the
    /// variables that the user set explicitly.
    fn tune(&self, _vars: &Vars, _given: &Vars, _speed: f64, _precision_pct: f64) -> TunedSettings {
        TunedSettings::default()
    }

    /// Whether standard output may be read in batches, because only standard error carries lines
    /// whose arrival time matters.
    fn may_batch_stdout(&self) -> bool {
        false
    }

    /// Returns the options to recommend when the program's own timer cannot be trusted.
    fn timer_advice(&self) -> Option<&'static str> {
        None
    }

    /// Chooses which fields the machine-readable result line has for this program.
    fn result_line_style(&self) -> ResultLineStyle {
        ResultLineStyle::Values
    }
}

/// The settings that a `ReaderKind` chose to suit the speed of a program's first launches.
#[derive(Debug, Clone, Default)]
pub struct TunedSettings {
    /// New values for some of the recipe's variables.
    pub vars: Vars,
    /// The minimum length of the measurement window.
    pub min_window: Duration,
}
