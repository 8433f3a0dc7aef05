//! Carries the options of the pass/fail gate separately from a run's other options. This lets a command
//! apply a gate to records that were measured earlier or on another machine.

use bench_core::model::{Gate, Record, RunSpec};

/// The gate's options, to be applied to results that have already been measured.
#[derive(Debug, Clone, Default)]
pub struct GateOverrides {
    pub fail_if_slower_pct: Option<f64>,
    pub require_faster_pct: Option<f64>,
    pub allow_missing: Vec<String>,
}

impl GateOverrides {
    pub fn from_spec(spec: &RunSpec) -> GateOverrides {
        GateOverrides {
            fail_if_slower_pct: spec.fail_if_slower_pct,
            require_faster_pct: spec.require_faster_pct,
            allow_missing: spec.allow_missing.clone(),
        }
    }

    pub fn gate(&self) -> Option<Gate> {
        Gate::new(self.fail_if_slower_pct, self.require_faster_pct)
    }

    /// Writes these options into the record. A gate given here replaces the record's own, and the
    /// `allow_missing` names are added to its list.
    pub fn apply(&self, record: &mut Record) {
        let spec = &mut record.measurements.plan.spec;
        if self.gate().is_some() {
            spec.fail_if_slower_pct = self.fail_if_slower_pct;
            spec.require_faster_pct = self.require_faster_pct;
        }
        for name in &self.allow_missing {
            if !spec.allow_missing.contains(name) {
                spec.allow_missing.push(name.clone());
            }
        }
    }
}
