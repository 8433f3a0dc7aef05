//! The seam between the schedule and whatever runs the program.

use crate::launch::Observed;
use crate::model::{Purpose, SideId, Vars};
use crate::readers::{Fault, Timing, Tuning};
use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub side: SideId,
    /// The cell's variables, over those of the whole run.
    pub vars: &'a Vars,
    pub timing: Timing,
    pub purpose: Purpose,
    /// Only these rows of a harness are wanted. Empty for all.
    pub rows: &'a [String],
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verification {
    Passed,
    /// The recipe has no such command, or the very same one has passed.
    NotNeeded,
}

#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait Launcher {
    /// The time since measuring began.
    fn now(&self) -> Duration;

    async fn launch(&mut self, request: Request<'_>) -> Result<Observed, Fault>;

    async fn verify(&mut self, _side: SideId, _vars: &Vars) -> Result<Verification, Fault> {
        Ok(Verification::NotNeeded)
    }

    fn tune(&self, _vars: &Vars, _speed: f64, _precision_pct: f64) -> Tuning {
        Tuning::default()
    }
}
