//! A record grows by changes. The measuring loop emits them, and the journal is their list.

use super::{Cell, Failure, Launch, Machine, Metric, Record};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Machine(Machine),
    /// Adds or replaces the metric with this index.
    Metric(usize, Metric),
    Cell(usize, Cell),
    Launch(Launch),
    Failure(Failure),
    Warning(String),
}

impl Record {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Machine(machine) => self.machine = machine,
            Change::Metric(index, metric) => put(&mut self.metrics, index, metric),
            Change::Cell(index, cell) => put(&mut self.cells, index, cell),
            Change::Launch(launch) => {
                self.seconds = launch.start_s + launch.seconds;
                self.launches.push(launch);
            }
            Change::Failure(failure) => self.failures.push(failure),
            Change::Warning(warning) => self.warnings.push(warning),
        }
    }
}

fn put<T>(list: &mut Vec<T>, index: usize, item: T) {
    match list.get_mut(index) {
        Some(old) => *old = item,
        None => list.push(item),
    }
}
