//! What the command printed, on which each draft is tried as `compare` would read it.

use super::draft::Metric;
use crate::launch::process::{End, Watcher};
use crate::launch::{Observed, Observer};
use crate::model::{Purpose, Timeouts, Vars};
use crate::readers::{Fault, Setup, Timing, Workload};
use std::path::PathBuf;
use std::time::Duration;

pub struct Transcript {
    pub lines: Vec<String>,
    pub folder: PathBuf,
    pub elapsed: Duration,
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

    /// The names of the rows that it gives, if it reads without a fault.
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
