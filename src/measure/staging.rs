//! What the probe does in each launch, and which launches start together.

use super::stage::Rules;
use crate::interrupt::Interrupt;
use crate::launch::probe::{self, Errand, Hold};
use crate::launch::{Observed, room};
use crate::model::{Purpose, RunSpec};
use crate::readers::Fault;
use crate::recipe::{Gpu, Recipe};
use crate::text;
use std::time::Duration;

/// For a program that has not been seen yet, and may be compiling.
const UNKNOWN_MB: f64 = 2000.0;

const MOST_AT_ONCE: usize = 32;
const START_UP_WORTH_STAGING: Duration = Duration::from_secs(2);

pub struct Staging<'a> {
    recipe: &'a Recipe,
    spec: &'a RunSpec,
    pinned_cpus: usize,
    pub is_staged: bool,
    /// Launches that started together went wrong, so from now on each starts alone.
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

    fn may_enter_unasked(&self) -> bool {
        self.recipe.run.starts_side_by_side
            && !self.has_given_up
            && probe::has_a_free_way_in(self.recipe.run.gpu)
    }

    pub fn traces(&self, purpose: Purpose) -> bool {
        purpose == Purpose::Trace || (purpose != Purpose::Verify && self.recipe.times_kernels())
    }

    pub fn errand(&self, purpose: Purpose, hold: Hold) -> Errand {
        Errand {
            api: self.recipe.run.gpu,
            traces: self.traces(purpose),
            hold,
        }
    }

    /// For a launch that starts in its turn. In a first launch the probe only times the start-up.
    pub fn errand_in_turn(&self, purpose: Purpose) -> Option<Errand> {
        let is_needed =
            self.traces(purpose) || (purpose == Purpose::Prime && self.may_enter_unasked());
        is_needed.then(|| self.errand(purpose, Hold::Never))
    }

    /// `None` if the launches are to start in turn.
    pub fn hold(&self, are_first_and_cold: bool) -> Option<Hold> {
        match (
            are_first_and_cold && self.may_enter_unasked(),
            self.is_staged,
        ) {
            _ if self.has_given_up => None,
            (true, _) => Some(Hold::AtTheFirstWork),
            (false, true) => Some(Hold::AtTheStart),
            (false, false) => None,
        }
    }

    pub fn room(&self) -> usize {
        if self.has_given_up {
            return 0;
        }
        room::for_programs(self.largest_mb.unwrap_or(UNKNOWN_MB), self.pinned_cpus)
            .clamp(1, MOST_AT_ONCE)
    }

    /// A CUDA driver that has been seen always lets the probe in. An OpenCL loader may not.
    pub fn rules(&self, hold: Hold, interrupt: &'a Interrupt) -> Rules<'a> {
        let is_sure = self.recipe.run.gpu == Some(Gpu::Cuda) && !self.spec.skip_gpu_check;
        Rules {
            recipe: self.recipe,
            is_wary: hold == Hold::AtTheFirstWork && !is_sure && !self.is_staged,
            timeout: self.spec.timeouts().startup,
            interrupt,
        }
    }

    pub fn give_up(&mut self, hold: Hold) {
        if hold == Hold::AtTheStart {
            tracing::warn!(
                "the launches could not all start and wait together, so each starts alone; do they share a port, a file or a lock?"
            );
        } else {
            tracing::info!(
                "the sides could not start side by side, so they start in turn; side_by_side = false saves the attempt"
            );
        }
        self.has_given_up |= hold == Hold::AtTheStart || !self.is_staged;
    }

    pub fn take_in(&mut self, observed: &Observed, elapsed: Duration) -> Result<(), Fault> {
        let used_mb = observed.usage.memory_mb.unwrap_or(UNKNOWN_MB);
        self.largest_mb = Some(self.largest_mb.unwrap_or(0.0).max(used_mb));
        if self.is_staged && observed.held_for.is_none() && !observed.had_company {
            return Err(Fault::failed(
                "cannot be staged, since the probe did not hold it before its first reading. It must use CUDA, \
                 or OpenCL through ocl-icd 2.3 or later; otherwise pass --no-staged",
            ));
        }
        let Some(start_up) = observed.before_the_gpu else {
            return Ok(());
        };
        let rest = if observed.had_company {
            elapsed
        } else {
            elapsed.saturating_sub(start_up)
        };
        let could_gain =
            !self.recipe.takes_wall_time() && start_up > rest.max(START_UP_WORTH_STAGING);
        if could_gain
            && !self.is_staged
            && self.spec.staged.is_none()
            && !std::mem::replace(&mut self.has_suggested, true)
        {
            tracing::info!(
                "a launch takes {} to reach the GPU, and {} there; --staged would start many at once",
                text::duration(start_up),
                text::duration(rest)
            );
        }
        Ok(())
    }
}
