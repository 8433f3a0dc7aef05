//! Defines `Launcher`, the interface between the measuring schedule and whatever runs the program.
//! The real implementation starts processes. Tests substitute a simulation with its own clock, so
//! that the schedule runs without processes or sleeping.

use bench_core::exit::Interrupted;
use bench_core::model::{
    CellId, Evidence, LaunchError, LaunchPurpose, Machine, Plan, SideId, Vars,
};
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
    /// Whether the result should hold all of the launch's GPU work, if it can be traced.
    pub wants_gpu_work: bool,
}

/// A file that a side's launch has made and later ones may use, which is not compiled code.
#[derive(Debug, Clone)]
pub struct KeptFile {
    /// Its path as the user would know it.
    pub path: String,
    /// Whether there are signs that it holds an autotuner's picks. Otherwise it only might.
    pub holds_picks: bool,
    /// Whether a launch has read it since it was made, as far as can be told.
    pub was_read: bool,
    /// How long it takes all sides together to make their caches from nothing, if that is known.
    pub time_to_make: Duration,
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

/// How measured launches start. All rounds of a cell must use the same way.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartMethod {
    Plain,
    /// Many start together, and each waits for its turn at the GPU.
    Staged,
    /// Each is forked from a Python that has loaded the program's slow modules.
    Forked,
}

/// Runs launches for the measuring schedule, and provides its clock.
#[allow(async_fn_in_trait)] // Everything runs on one thread.
pub trait Launcher {
    /// Returns the time since measuring began.
    fn now(&self) -> Duration;

    async fn launch(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError>;

    /// Whether each side must get a priming launch in `cell`, even if the schedule needs none: for
    /// the launcher to watch, or because only some sides' caches are full.
    fn needs_first_launches(&self, _cell: CellId) -> bool {
        false
    }

    /// Whether the requested launch would find its side's caches full.
    fn is_warm(&self, _request: LaunchRequest<'_>) -> bool {
        false
    }

    /// Judges what the priming launches of `cell` did. Call this before its first round.
    fn review_first_launches(&mut self, _cell: CellId) -> FirstLaunchReview {
        FirstLaunchReview::Done(Vec::new())
    }

    /// Sets the machine up for what the first launches have shown, and returns it if it has changed.
    async fn adapt_machine(&mut self, _machine: &Machine) -> Option<Machine> {
        None
    }

    /// Returns the machine without the pinning that `adapt_machine` chose, if that slowed the first round.
    fn undo_harmful_pinning(&mut self, _machine: &Machine) -> Option<Machine> {
        None
    }

    /// Returns how the next measured launch will start. It changes if a quick way has to be given up.
    fn start_method(&self, plan: &Plan) -> StartMethod {
        match plan.is_staged {
            true => StartMethod::Staged,
            false => StartMethod::Plain,
        }
    }

    /// Holds the forked launches of `sides` in `cell` to plain ones. Returns a side that needs an unmeasured
    /// launch first, which will be plain. `is_final` means that no more rounds will come.
    fn review_forked_readings(
        &mut self,
        _cell: CellId,
        _sides: &[SideId],
        _is_final: bool,
    ) -> Option<SideId> {
        None
    }

    /// Returns the largest change, as a share, that may only be due to what forked launches share.
    fn shared_seed_effect(&self) -> f64 {
        0.0
    }

    fn stop_forking(&mut self, _cause: String) {}

    /// Returns what the first launches' files have shown against comparing these two sides.
    fn evidence_from_files(&self, _sides: [SideId; 2]) -> Vec<Evidence> {
        Vec::new()
    }

    /// Returns the kept file that is most likely to hold an autotuner's picks, if there is any.
    fn kept_file(&self) -> Option<KeptFile> {
        None
    }

    /// Removes from all sides the caches that hold such files, so that they are made afresh.
    fn remove_kept_files(&mut self) -> anyhow::Result<()> {
        Ok(())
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
