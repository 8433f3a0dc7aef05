//! One comparison on one machine: what was seen, and what it shows. Every report is drawn from one.

use super::assessment::{Assessment, Outcome, Row};
use super::measurements::{Completion, Ending, Measurements};
use super::plan::Plan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone)]
pub struct Record {
    pub measurements: Measurements,
    pub assessment: Assessment,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Complete,
    /// Interrupted or killed.
    Partial,
    /// The baseline failed, or every candidate did.
    Failed,
}

impl Record {
    pub fn plan(&self) -> &Plan {
        &self.measurements.plan
    }

    /// Whether the candidate lacks this row, or has a heavy kernel that A lacks and that may have
    /// taken over another's work, and the user has not excused it.
    pub fn is_a_gap(&self, row: &Row) -> bool {
        let is_new_work = matches!(row.outcome, Outcome::Added)
            && self.measurements.metrics[row.metric].primary
            && self.measurements.times_kernels();
        if row.rounds_lacking == 0 && !is_new_work {
            return false;
        }
        let names = [
            &self.measurements.metrics[row.metric].name,
            &self.plan().cells[row.cell].name(),
        ];
        !self
            .plan()
            .spec
            .allow_missing
            .iter()
            .any(|allowed| !allowed.is_empty() && names.contains(&allowed))
    }

    /// How many things it should have a result for, and has none. No gate passes with any.
    pub fn gaps(&self) -> usize {
        let measurements = &self.measurements;
        let rows = self.assessment.rows.iter().filter(|row| self.is_a_gap(row));
        let cells = measurements
            .cells
            .iter()
            .filter(|cell| cell.ending == Ending::NotReached);
        rows.count()
            + cells.count()
            + measurements.failures.len()
            + usize::from(measurements.lacks_results)
    }

    pub fn status(&self) -> Status {
        match self.measurements.completion {
            Completion::CutShort => Status::Partial,
            Completion::Finished if self.assessment.compared().next().is_none() => Status::Failed,
            Completion::Finished => Status::Complete,
        }
    }
}
