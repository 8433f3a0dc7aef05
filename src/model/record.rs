//! One comparison on one machine: what was seen, and what it shows. Every report is drawn from one.

use super::assessment::Assessment;
use super::measurements::{Completion, Measurements};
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

    pub fn status(&self) -> Status {
        match self.measurements.completion {
            Completion::CutShort => Status::Partial,
            Completion::Finished if self.assessment.compared().next().is_none() => Status::Failed,
            Completion::Finished => Status::Complete,
        }
    }
}
