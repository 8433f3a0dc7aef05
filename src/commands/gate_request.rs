//! A gate for records that were measured elsewhere, or earlier.

use crate::model::{Record, RunSpec};

#[derive(Debug, Clone, Default)]
pub struct GateRequest {
    pub fail_if_slower_pct: Option<f64>,
    pub allow_missing: Vec<String>,
}

impl GateRequest {
    pub fn of(spec: &RunSpec) -> GateRequest {
        GateRequest {
            fail_if_slower_pct: spec.fail_if_slower_pct,
            allow_missing: spec.allow_missing.clone(),
        }
    }

    /// Over whatever the run itself was given.
    pub fn apply(&self, record: &mut Record) {
        let spec = &mut record.measurements.plan.spec;
        spec.fail_if_slower_pct = self.fail_if_slower_pct.or(spec.fail_if_slower_pct);
        for name in &self.allow_missing {
            if !spec.allow_missing.contains(name) {
                spec.allow_missing.push(name.clone());
            }
        }
    }
}
