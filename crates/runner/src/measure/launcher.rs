//! Defines `Launcher`, the interface between the measuring schedule and whatever runs the program.
//! The real implementation starts processes. Tests substitute a simulation with its own clock, so
//! that the schedule runs without processes or sleeping.

use bench_core::exit::Interrupted;
use bench_core::model::{CellId, LaunchError, LaunchPurpose, SideId, Vars};
use bench_read::output::LaunchResult;
use bench_read::readers::{TunedSettings, WindowMode};
use std::time::Duration;

/// Describes one launch that the schedule wants: which side to run, with which settings, and for
/// what purpose.
#[derive(Debug, Clone, Copy)]
pub struct LaunchRequest<'a> {
    pub cell: CellId,
    pub side: SideId,
    pub seed: u32,
    /// The cell's variables, which override those of the whole run.
    pub cell_vars: &'a Vars,
    pub window_mode: WindowMode,
    pub purpose: LaunchPurpose,
    /// The names of the harness's benchmarks to run. If this is empty, all of them run.
    pub row_filter: &'a [String],
}

/// The outcome of a request to run a side's `verify` command, when that did not fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VerifyOutcome {
    Passed,
    /// The recipe has no `verify` command, or an identical command has already passed.
    NotNeeded,
}

/// What follows from watching the first launches of a cell.
pub enum FirstLaunchReview {
    /// Measuring can begin, without these sides, which did not keep to their own code.
    Done(Vec<(SideId, LaunchError)>),
    /// The launcher has changed how it starts the sides, so all must be launched again first.
    Repeat,
}

/// Runs launches for the measuring schedule, and provides its clock.
#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait Launcher {
    /// Returns the time since measuring began.
    fn now(&self) -> Duration;

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError>;

    /// Whether each side must get a priming launch in `cell`, for the launcher to watch, even if the
    /// schedule needs none.
    fn needs_first_launches(&self, _cell: CellId) -> bool {
        false
    }

    /// Judges what the priming launches of `cell` did. Call this before its first round.
    fn review_first_launches(&mut self, _cell: CellId) -> FirstLaunchReview {
        FirstLaunchReview::Done(Vec::new())
    }

    /// Returns how many launches can be started ahead and wait for their turns at once. It is 0 if
    /// launches cannot start together.
    fn staging_capacity(&self) -> usize {
        0
    }

    /// Announces that these launches of one cell will be requested next, in any order, so that they
    /// can be started now.
    async fn stage(&mut self, _requests: &[LaunchRequest<'_>]) -> Result<(), Interrupted> {
        Ok(())
    }

    /// Discards the cell's launches that were started ahead, since no more will be requested.
    fn unstage(&mut self, _cell: CellId) {}

    async fn verify(&mut self, _request: LaunchRequest<'_>) -> Result<VerifyOutcome, LaunchError> {
        Ok(VerifyOutcome::NotNeeded)
    }

    /// Lets the program's reader choose variables and a minimum window that suit the observed
    /// `speed`.
    fn tune(&self, _vars: &Vars, _speed: f64, _precision_pct: f64) -> TunedSettings {
        TunedSettings::default()
    }
}
