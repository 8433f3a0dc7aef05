//! What a reader makes of one launch.

use super::fault::Fault;
use crate::model::{Better, Clock, Kernel, KernelTime, NotRun, RowNotRun, Sample, Tallies};
use std::collections::{BTreeSet, HashMap};

#[derive(Debug, Clone, Default)]
pub struct Figures {
    pub readings: Vec<Reading>,
    /// The program's own figure, from a reader that may put a count of ours in the first reading.
    pub printed_speed: Option<f64>,
    /// Readings such as `0` or `inf` that were left out.
    pub skipped: u64,
    pub tallies: Option<Box<Tallies>>,
    pub not_run: Vec<RowNotRun>,
    /// What a harness says of its work and devices. Launches that differ in it cannot be compared.
    pub conditions: BTreeSet<String>,
    /// Of a traced launch. They have no ids yet.
    pub kernels: Vec<(Kernel, KernelTime)>,
    /// One of its processes ended with no word from the probe.
    pub lacks_last_calls: bool,
}

impl Figures {
    pub(super) fn with_distinct_names(self) -> Result<Figures, Fault> {
        let mut lines = HashMap::new();
        for reading in &self.readings {
            if let Some(earlier) = lines.insert(&reading.name, &reading.line) {
                let message = format!(
                    "has two metrics with a row called `{}`; give each [[metric]] a `name`",
                    reading.name
                );
                return Err(Fault::failed(message)
                    .quoting(earlier)
                    .quoting(&reading.line));
            }
        }
        Ok(self)
    }

    /// The rows that have no figure, for each way of not running that there is any of.
    pub fn rows_not_run(
        &self,
        shown: impl Fn(&RowNotRun) -> RowNotRun,
    ) -> Vec<(NotRun, Vec<RowNotRun>)> {
        let of_a_kind = |how| {
            (
                how,
                Vec::from_iter(self.not_run.iter().filter(|row| row.how == how).map(&shown)),
            )
        };
        let kinds = [NotRun::Failed, NotRun::Skipped].into_iter().map(of_a_kind);
        kinds.filter(|(_, rows)| !rows.is_empty()).collect()
    }
}

/// One launch's figure for one metric, or for one of its rows.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// Exactly as it was printed, since it tells rows apart.
    pub name: String,
    /// Any of them pairs it with an earlier launch's row of another name.
    pub aliases: Vec<String>,
    /// The name by which its harness can be asked for it.
    pub selector: Option<String>,
    pub unit: String,
    /// It is a count.
    pub may_be_zero: bool,
    /// What the recipe says, if anything.
    pub better: Option<Better>,
    pub clock: Clock,
    pub primary: bool,
    /// The unit turned into its reciprocal within the launch.
    pub flipped: bool,
    /// It fell silent for this long, while the program went on reporting.
    pub stalled_for: Option<std::time::Duration>,
    /// A line that it was read from.
    pub line: String,
    pub sample: Sample,
}
