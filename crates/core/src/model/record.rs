//! The complete result of one run on one machine. Every report is drawn from a record, so a saved
//! run and a live one are reported by the same code.

use super::assessment::{Assessment, Row, RowOutcome};
use super::finding::Finding;
use super::measurements::{CellEnding, Measurements, RunCompletion};
use super::plan::Plan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The result of one run on one machine: the raw measurements and their analysis.
#[derive(Debug, Clone)]
pub struct Record {
    pub measurements: Measurements,
    pub assessment: Assessment,
}

/// Whether a run completed, was interrupted, or failed to compare anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Status")]
pub enum RecordStatus {
    Complete,
    /// The run was interrupted or killed.
    Partial,
    /// The baseline failed, or every candidate did.
    Failed,
}

impl Record {
    pub fn plan(&self) -> &Plan {
        &self.measurements.plan
    }

    /// Returns the warnings that concern the run as a whole, from both measuring and analysis.
    pub fn run_findings(&self) -> impl Iterator<Item = &Finding> + Clone {
        self.measurements
            .findings
            .iter()
            .chain(&self.assessment.findings)
    }

    /// Whether this row lacks a result, and `--allow-missing` names neither its metric nor its
    /// cell. A row lacks a result if the candidate did not report the metric in some round. It also
    /// does if it is for a costly kernel that only the candidate has, which may have taken over
    /// another kernel's work.
    pub fn is_missing_result(&self, row: &Row) -> bool {
        let is_new_work = matches!(row.outcome, RowOutcome::OnlyInCandidate)
            && self.measurements.metrics[row.metric].primary
            && self.measurements.times_kernels();
        if row.rounds_missing == 0 && !is_new_work {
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

    /// Counts the results that the run should have and does not: missing rows, cells not reached,
    /// failures, and results lost from a log. A gate passes only if there are none.
    pub fn missing_results(&self) -> usize {
        let measurements = &self.measurements;
        let rows = self
            .assessment
            .rows
            .iter()
            .filter(|row| self.is_missing_result(row));
        let cells = measurements
            .cells
            .iter()
            .filter(|cell| cell.ending == CellEnding::NotReached);
        rows.count()
            + cells.count()
            + measurements.failures.len()
            + usize::from(measurements.is_from_incomplete_log)
    }

    pub fn status(&self) -> RecordStatus {
        match self.measurements.completion {
            RunCompletion::CutShort => RecordStatus::Partial,
            RunCompletion::Finished if self.assessment.compared().next().is_none() => {
                RecordStatus::Failed
            }
            RunCompletion::Finished => RecordStatus::Complete,
        }
    }
}
