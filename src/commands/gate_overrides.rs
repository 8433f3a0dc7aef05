//! Carries the options of the pass/fail gate (`--fail-if-slower`) separately from a run's other
//! options. This lets a command apply a gate to records that were measured earlier or on another
//! machine.

use bench_core::model::{Record, RunSpec};

/// The `--fail-if-slower` and `--allow-missing` options, to be applied to results that have already
/// been measured.
#[derive(Debug, Clone, Default)]
pub struct GateOverrides {
    pub fail_if_slower_pct: Option<f64>,
    pub allow_missing: Vec<String>,
}

impl GateOverrides {
    pub fn from_spec(spec: &RunSpec) -> GateOverrides {
        GateOverrides {
            fail_if_slower_pct: spec.fail_if_slower_pct,
            allow_missing: spec.allow_missing.clone(),
        }
    }

    /// Writes these options into the record. A threshold given here replaces the record's own, and
    /// the `allow_missing` names are added to its list.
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
