//! The seam between the schedule and whatever runs the program.

use crate::interrupt::Interrupted;
use crate::launch::Observed;
use crate::model::{CellId, Purpose, SideId, Vars};
use crate::readers::{Fault, Timing, Tuning};
use std::time::Duration;

#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    pub cell: CellId,
    pub side: SideId,
    pub seed: u32,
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

    /// How many launches can wait for their turn at once. 0 where each starts in its turn.
    fn room(&self) -> usize {
        0
    }

    /// These launches of one cell will be asked for next, in any order, and may start now.
    async fn stage(&mut self, _requests: &[Request<'_>]) -> Result<(), Interrupted> {
        Ok(())
    }

    /// No more of the cell's will be asked for.
    fn unstage(&mut self, _cell: CellId) {}

    async fn verify(&mut self, _request: Request<'_>) -> Result<Verification, Fault> {
        Ok(Verification::NotNeeded)
    }

    fn tune(&self, _vars: &Vars, _speed: f64, _precision_pct: f64) -> Tuning {
        Tuning::default()
    }
}
