//! Decides what the probe does in each launch, and which launches start together. Launches start
//! together when the user asks for staging, and for priming launches whose caches are cold. If that
//! fails, they go back to starting one at a time.

use super::stage::Rules;
use crate::interrupt::Interrupt;
use crate::launch::probe::{self, Errand, Hold};
use crate::launch::room;
use bench_core::model::{Purpose, RunSpec};
use bench_core::text;
use bench_read::output::Observed;
use bench_read::readers::Fault;
use bench_read::recipe::{Gpu, Recipe};
use std::time::Duration;

/// The memory assumed for a program whose use has not been measured yet, and which may be
/// compiling.
const UNKNOWN_MB: f64 = 2000.0;

const MOST_AT_ONCE: usize = 32;
const START_UP_WORTH_STAGING: Duration = Duration::from_secs(2);

/// Decides whether launches start together, how many at once, and where the probe pauses them. It
/// adapts to how the run's earlier launches went.
pub struct Staging<'a> {
    recipe: &'a Recipe,
    spec: &'a RunSpec,
    pinned_cpus: usize,
    /// Whether the user or the recipe asked for every launch to be staged.
    pub is_staged: bool,
    /// Whether starting launches together has failed, so that each now starts alone.
    has_given_up: bool,
    has_suggested: bool,
    largest_mb: Option<f64>,
}

impl<'a> Staging<'a> {
    pub fn new(recipe: &'a Recipe, spec: &'a RunSpec, pinned_cpus: usize) -> Staging<'a> {
        Staging {
            recipe,
            spec,
            pinned_cpus,
            is_staged: spec.staged.unwrap_or(recipe.run.is_staged),
            has_given_up: false,
            has_suggested: false,
            largest_mb: None,
        }
    }

    /// Returns whether the probe may be injected although no option requires it, to start priming
    /// launches together or to time their start-up.
    fn may_enter_unasked(&self) -> bool {
        self.recipe.run.starts_side_by_side
            && !self.has_given_up
            && probe::has_a_free_way_in(self.recipe.run.gpu)
    }

    pub fn traces(&self, purpose: Purpose) -> bool {
        purpose == Purpose::Trace || (purpose != Purpose::Verify && self.recipe.times_kernels())
    }

    pub fn errand(&self, purpose: Purpose, pause_point: Hold) -> Errand {
        Errand {
            api: self.recipe.run.gpu,
            traces: self.traces(purpose),
            hold: pause_point,
        }
    }

    /// Returns the probe's configuration for a launch that starts in its own turn, or `None` if it
    /// needs no probe. A priming launch may get the probe just to time its start-up.
    pub fn errand_in_turn(&self, purpose: Purpose) -> Option<Errand> {
        let is_needed =
            self.traces(purpose) || (purpose == Purpose::Prime && self.may_enter_unasked());
        is_needed.then(|| self.errand(purpose, Hold::Never))
    }

    /// Returns where to pause launches that start together, or `None` if each is to start in its
    /// own turn.
    pub fn hold(&self, are_priming_and_cold: bool) -> Option<Hold> {
        match (
            are_priming_and_cold && self.may_enter_unasked(),
            self.is_staged,
        ) {
            _ if self.has_given_up => None,
            (true, _) => Some(Hold::AtTheFirstWork),
            (false, true) => Some(Hold::AtTheStart),
            (false, false) => None,
        }
    }

    /// Returns how many launches may be started together.
    pub fn room(&self) -> usize {
        if self.has_given_up {
            return 0;
        }
        room::for_programs(self.largest_mb.unwrap_or(UNKNOWN_MB), self.pinned_cpus)
            .clamp(1, MOST_AT_ONCE)
    }

    /// Returns the options for starting a batch. A CUDA driver that passed the GPU check always
    /// loads the probe, but an OpenCL loader may not, so then the first launch may have to show
    /// that it does.
    pub fn rules(&self, pause_point: Hold, interrupt: &'a Interrupt) -> Rules<'a> {
        let probe_is_sure_to_load =
            self.recipe.run.gpu == Some(Gpu::Cuda) && !self.spec.skip_gpu_check;
        Rules {
            recipe: self.recipe,
            is_wary: pause_point == Hold::AtTheFirstWork
                && !probe_is_sure_to_load
                && !self.is_staged,
            timeout: self.spec.timeouts().startup,
            interrupt,
        }
    }

    /// Reports that launches could not start together, and makes later ones start alone. If
    /// staging was asked for, a failure of cold priming launches alone does not turn it off.
    pub fn give_up(&mut self, pause_point: Hold) {
        if pause_point == Hold::AtTheStart {
            tracing::warn!(
                "the launches could not all start and wait together, so each starts alone; do they share a port, a file or a lock?"
            );
        } else {
            tracing::info!(
                "the sides could not start side by side, so they start in turn; side_by_side = false saves the attempt"
            );
        }
        self.has_given_up |= pause_point == Hold::AtTheStart || !self.is_staged;
    }

    /// Learns a finished launch's memory use, and suggests `--staged` once if start-up took most of
    /// its time. It fails if the launch should have been paused but was not.
    pub fn take_in(&mut self, result: &Observed, elapsed: Duration) -> Result<(), Fault> {
        let used_mb = result.usage.memory_mb.unwrap_or(UNKNOWN_MB);
        self.largest_mb = Some(self.largest_mb.unwrap_or(0.0).max(used_mb));
        if self.is_staged && result.held_for.is_none() && !result.had_company {
            return Err(Fault::failed(
                "cannot be staged, since the probe did not hold it before its first reading. It must use CUDA, \
                 or OpenCL through ocl-icd 2.3 or later; otherwise pass --no-staged",
            ));
        }
        let Some(time_to_gpu) = result.before_the_gpu else {
            return Ok(());
        };
        let time_on_gpu = if result.had_company {
            elapsed
        } else {
            elapsed.saturating_sub(time_to_gpu)
        };
        let could_gain =
            !self.recipe.takes_wall_time() && time_to_gpu > time_on_gpu.max(START_UP_WORTH_STAGING);
        if could_gain
            && !self.is_staged
            && self.spec.staged.is_none()
            && !std::mem::replace(&mut self.has_suggested, true)
        {
            tracing::info!(
                "a launch takes {} to reach the GPU, and {} there; --staged would start many at once",
                text::duration(time_to_gpu),
                text::duration(time_on_gpu)
            );
        }
        Ok(())
    }
}
