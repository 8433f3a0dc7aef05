//! Holds the output that `bench init` recorded from the user's command. Draft recipes are tested by
//! replaying it through the same readers that `bench compare` uses, so the command has to run only
//! once.

use super::metric::Metric;
use crate::output::{End, Watcher};
use crate::output::{Observed, Observer};
use crate::readers::{Fault, Setup, Timing, Workload};
use bench_core::model::{Purpose, Timeouts, Vars};
use std::path::PathBuf;
use std::time::Duration;

/// The recorded output of one run of the user's command, on which `bench init` tests draft recipes.
pub struct Transcript {
    pub lines: Vec<String>,
    pub folder: PathBuf,
    pub elapsed: Duration,
    /// Whether the command was stopped or interrupted rather than exiting by itself.
    pub was_stopped: bool,
}

impl Transcript {
    pub fn read_by(&self, workload: &Workload) -> Result<Observed, Fault> {
        let setup = Setup {
            recipe: &workload.recipe,
            values: &Vars::default(),
            folder: &self.folder,
            purpose: Purpose::Prime,
            allow_missing: &[],
            tracer: None,
        };
        let mut observer = Observer::new(workload.kind, setup, Timing::Whole, Timeouts::default());
        for (index, line) in self.lines.iter().enumerate() {
            observer.line(
                self.elapsed.mul_f64(index as f64 / self.lines.len() as f64),
                line,
            );
        }
        observer.finish(End::Stopped, self.elapsed)
    }

    /// Returns the names of the results that `metric` extracts from this output, or `None` if the
    /// metric is invalid or reading fails.
    pub fn reads(&self, metric: &Metric) -> Option<Vec<String>> {
        let ends = if self.was_stopped { "window" } else { "exit" };
        let recipe = format!(
            "run = 'program'\nends = '{ends}'\n{}",
            metric.lines().join("\n")
        );
        let observed = self.read_by(&Workload::parse(&recipe, "").ok()?).ok()?;
        Some(
            observed
                .figures
                .readings
                .into_iter()
                .map(|reading| reading.name)
                .collect(),
        )
    }
}
