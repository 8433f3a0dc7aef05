//! Decides what the probe does in each launch, and which launches start together. Launches start
//! together when the user asks for staging, when the first ones were slow to reach the GPU, and for
//! priming launches whose caches are cold. If that fails, they go back to starting one at a time.

use super::reading_check::LogReadings;
use super::staged_launches::StagingOptions;
use crate::interrupt::Interrupt;
use crate::launch::capacity;
use crate::launch::probe::{self, PausePoint, ProbeConfig};
use crate::measure::LaunchRequest;
use bench_core::model::{CellId, LaunchError, LaunchPurpose, Plan, SideId};
use bench_read::output::LaunchResult;
use bench_read::recipe::{EndCondition, GpuApi, Recipe};
use std::collections::HashMap;
use std::time::Duration;

/// The memory assumed for a program whose use has not been measured yet, and which may be
/// compiling.
const ASSUMED_MEMORY_MB: f64 = 2000.0;

const MAX_CONCURRENT_LAUNCHES: usize = 32;
/// Launches are staged unasked if they take this long to reach the GPU, and less time there.
const MIN_STARTUP_TO_STAGE: Duration = Duration::from_secs(2);
/// They are no longer staged if one reads this much unlike its side's first launch, on the log scale.
/// The program's timer may then include the wait.
const MAX_CHANGE_BY_STAGING: f64 = 0.15;

/// Decides whether launches start together, how many at once, and where the probe pauses them. It
/// adapts to how the run's earlier launches went.
pub struct StagingPolicy<'a> {
    recipe: &'a Recipe,
    plan: &'a Plan,
    pub pinned_cpu_count: usize,
    /// Whether starting launches together has failed, so that each now starts alone.
    has_given_up: bool,
    /// Whether the first launches have shown that staging is worth it, and no later one that it harms.
    is_worth_staging: bool,
    first_readings: HashMap<(CellId, SideId), LogReadings>,
    has_measured: bool,
    /// Whether first launches go untraced, because one failed only while it was traced.
    pub avoids_tracing: bool,
    peak_memory_mb: Option<f64>,
}

impl<'a> StagingPolicy<'a> {
    pub fn new(recipe: &'a Recipe, plan: &'a Plan, pinned_cpu_count: usize) -> StagingPolicy<'a> {
        StagingPolicy {
            recipe,
            plan,
            pinned_cpu_count,
            has_given_up: false,
            is_worth_staging: false,
            first_readings: HashMap::new(),
            has_measured: false,
            avoids_tracing: false,
            peak_memory_mb: None,
        }
    }

    /// Returns whether the probe may be injected although no option requires it, to start priming
    /// launches together.
    pub fn may_inject_probe_by_default(&self) -> bool {
        self.recipe.run.allows_concurrent_cold_start
            && !self.has_given_up
            && probe::can_be_injected(self.recipe.run.gpu)
    }

    /// Returns whether the launch is of no use unless it is traced.
    pub fn needs_tracing(&self, purpose: LaunchPurpose) -> bool {
        match purpose {
            LaunchPurpose::Trace => true,
            LaunchPurpose::Prime | LaunchPurpose::Measure => self.recipe.times_kernels(),
            LaunchPurpose::Verify | LaunchPurpose::Profile => false,
        }
    }

    pub fn traces_kernels(&self, request: &LaunchRequest) -> bool {
        let may_trace = self.may_offer_probe() && !self.avoids_tracing;
        self.needs_tracing(request.purpose) || (request.wants_gpu_work && may_trace)
    }

    /// Whether a first launch may get the probe. Without a `gpu` in the recipe, it is offered to both
    /// CUDA and OpenCL.
    fn may_offer_probe(&self) -> bool {
        let api = self.recipe.run.gpu.or(Some(GpuApi::Cuda));
        self.recipe.run.allows_concurrent_cold_start && probe::can_be_injected(api)
    }

    pub fn probe_config(&self, request: &LaunchRequest, pause_point: PausePoint) -> ProbeConfig {
        ProbeConfig {
            api: self.recipe.run.gpu,
            traces_kernels: self.traces_kernels(request),
            pause_point,
        }
    }

    /// Returns the probe's configuration for a launch that starts in its own turn, or `None` if it
    /// needs no probe. A priming launch may get the probe just to show when it reaches a GPU.
    pub fn unstaged_probe_config(&self, request: &LaunchRequest) -> Option<ProbeConfig> {
        let is_needed = self.traces_kernels(request)
            || (request.purpose == LaunchPurpose::Prime && self.may_offer_probe());
        is_needed.then(|| self.probe_config(request, PausePoint::Never))
    }

    /// Returns whether launches are staged although nobody has said whether they should be.
    pub fn stages_by_default(&self) -> bool {
        self.is_worth_staging && !self.has_given_up
    }

    /// Returns whether a launch for `purpose` must be paused before its turn even if it starts alone.
    pub fn pauses(&self, purpose: LaunchPurpose) -> bool {
        let is_staged =
            self.plan.is_staged || (self.stages_by_default() && purpose != LaunchPurpose::Prime);
        is_staged && purpose != LaunchPurpose::Profile
    }

    /// Returns how many of the first `requests` to start together and where to pause them, or
    /// `None` if each is to start in its own turn. `is_cold` tells whether a launch's caches are
    /// cold.
    pub fn choose_batch(
        &self,
        requests: &[LaunchRequest],
        is_cold: impl Fn(&LaunchRequest) -> bool,
    ) -> Option<(usize, PausePoint)> {
        let are_priming = requests.iter().all(|it| it.purpose == LaunchPurpose::Prime);
        let cold = requests.iter().filter(|it| are_priming && is_cold(it));
        let pause_point = self.pause_point(cold.count() > 1, requests[0].purpose)?;
        let size = if are_priming {
            self.capacity().min(requests.len())
        } else {
            requests.len()
        };
        (size > 1).then_some((size, pause_point))
    }

    fn pause_point(
        &self,
        are_priming_and_cold: bool,
        purpose: LaunchPurpose,
    ) -> Option<PausePoint> {
        if self.has_given_up {
            None
        } else if are_priming_and_cold && self.may_inject_probe_by_default() {
            let run = &self.recipe.run;
            let can_run_unattended =
                run.gpu == Some(GpuApi::Cuda) && matches!(run.ends, EndCondition::Exit);
            Some(match can_run_unattended {
                true => PausePoint::AtEachGpuUse,
                false => PausePoint::AtFirstGpuWork,
            })
        } else if self.pauses(purpose) {
            Some(PausePoint::AtGpuInit)
        } else {
            None
        }
    }

    /// Returns how many launches may be started together.
    pub fn capacity(&self) -> usize {
        if self.has_given_up {
            return 0;
        }
        capacity::max_concurrent_programs(
            self.peak_memory_mb.unwrap_or(ASSUMED_MEMORY_MB),
            self.pinned_cpu_count,
        )
        .clamp(1, MAX_CONCURRENT_LAUNCHES)
    }

    /// Returns the options for starting a batch. A CUDA driver that passed the GPU check always
    /// loads the probe, but an OpenCL loader may not, so then the first launch may have to show
    /// that it does.
    pub fn staging_options(
        &self,
        pause_point: PausePoint,
        interrupt: &'a Interrupt,
    ) -> StagingOptions<'a> {
        let probe_is_sure_to_load =
            self.recipe.run.gpu == Some(GpuApi::Cuda) && !self.plan.spec.skip_gpu_check;
        StagingOptions {
            recipe: self.recipe,
            waits_for_first_probe: pause_point.lets_programs_meet()
                && !probe_is_sure_to_load
                && !self.plan.is_staged,
            timeout: match pause_point {
                PausePoint::AtEachGpuUse => self.plan.spec.timeouts().launch,
                _ => self.plan.spec.timeouts().startup,
            },
            interrupt,
        }
    }

    /// Reports that launches could not start together, and makes later ones start alone. If
    /// staging was asked for, a failure of cold priming launches alone does not turn it off.
    pub fn give_up(&mut self, pause_point: PausePoint) {
        if pause_point == PausePoint::AtGpuInit && !self.plan.is_staged {
            tracing::info!(
                "the launches could not wait for their turns, so each starts in its own"
            );
        } else if pause_point == PausePoint::AtGpuInit {
            tracing::warn!(
                "the launches could not all start and wait together, so each starts alone; do they share a port, a file or a lock?"
            );
        } else {
            tracing::info!(
                "the sides could not start side by side, so they start in turn; side_by_side = false saves the attempt"
            );
        }
        self.has_given_up |= pause_point == PausePoint::AtGpuInit || !self.plan.is_staged;
    }

    pub fn start_each_alone(&mut self, reason: &str) {
        if !std::mem::replace(&mut self.has_given_up, true) && self.plan.is_staged {
            tracing::warn!("{reason}, so each launch starts alone");
        }
    }

    /// Learns from a launch that was not forked how much memory it uses, and whether staging suits
    /// it. It fails if the launch should have been paused but was not.
    pub fn review_launch(
        &mut self,
        request: &LaunchRequest,
        result: &LaunchResult,
    ) -> Result<(), LaunchError> {
        let used_mb = result.usage.peak_memory_mb.unwrap_or(ASSUMED_MEMORY_MB);
        self.peak_memory_mb = Some(self.peak_memory_mb.unwrap_or(0.0).max(used_mb));
        if self.pauses(request.purpose)
            && result.paused_for.is_none()
            && !result.started_concurrently
        {
            return Err(LaunchError::failed(
                "cannot be staged, since the probe did not hold it before its first reading. It must use CUDA, \
                 or OpenCL through ocl-icd 2.3 or later; otherwise pass --no-staged",
            ));
        }
        let (key, readings) = ((request.cell, request.side), LogReadings::of(result));
        if request.purpose == LaunchPurpose::Prime {
            self.first_readings.insert(key, readings);
            self.is_worth_staging |= !self.has_measured && self.would_gain(result);
        } else if self.stages_by_default() && request.purpose == LaunchPurpose::Measure {
            let first = self
                .first_readings
                .entry(key)
                .or_insert(LogReadings::of(result));
            if !readings.are_near(first, MAX_CHANGE_BY_STAGING) {
                return Err(LaunchError::failed("reads otherwise after waiting"));
            }
        }
        self.has_measured |= request.purpose == LaunchPurpose::Measure;
        Ok(())
    }

    /// Whether staging is left to bench, and a first launch has spent most of its time on start-up.
    fn would_gain(&self, result: &LaunchResult) -> bool {
        let time_to_gpu = result.time_to_gpu_driver.unwrap_or_default();
        let time_on_gpu = match result.paused_for {
            Some(_) => result.duration,
            None => result.duration.saturating_sub(time_to_gpu),
        };
        self.plan
            .spec
            .staged
            .or(self.recipe.run.is_staged)
            .is_none()
            && !self.plan.spec.schedule.is_fixed()
            && !self.recipe.measures_wall_time()
            && time_to_gpu > time_on_gpu.max(MIN_STARTUP_TO_STAGE)
            && self.capacity() >= self.plan.sides.len()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::PausePoint::*;
    use super::*;
    use crate::measure::test_plans::{plan_of, recipe_with};
    use bench_core::model::RunSpec;

    /// Returns where cold priming launches, and then other launches, are paused after a start at
    /// `failed_at` has failed.
    fn pause_points(
        recipe_toml: &str,
        is_staged: bool,
        failed_at: Option<PausePoint>,
    ) -> [Option<PausePoint>; 2] {
        let recipe = recipe_with(&format!("gpu = 'opencl'\n{recipe_toml}"));
        let plan = Plan {
            is_staged,
            ..plan_of(2, RunSpec::default())
        };
        let mut policy = StagingPolicy::new(&recipe, &plan, 0);
        if let Some(pause_point) = failed_at {
            policy.give_up(pause_point);
        }
        [true, false].map(|are_priming_and_cold| {
            policy.pause_point(are_priming_and_cold, LaunchPurpose::Prime)
        })
    }

    #[test]
    fn the_plan_decides_on_staging_whatever_the_recipe_says() {
        assert_eq!(
            pause_points("staged = true", false, None),
            [Some(AtFirstGpuWork), None]
        );
        assert_eq!(
            pause_points("staged = false", true, None),
            [Some(AtFirstGpuWork), Some(AtGpuInit)]
        );
        assert_eq!(
            pause_points("side_by_side = false", true, None),
            [Some(AtGpuInit); 2]
        );
    }

    #[test]
    fn a_failed_start_ends_starting_together_unless_it_only_primed_a_staged_run() {
        assert_eq!(pause_points("", false, Some(AtFirstGpuWork)), [None; 2]);
        assert_eq!(pause_points("", true, Some(AtGpuInit)), [None; 2]);
        assert_eq!(
            pause_points("", true, Some(AtFirstGpuWork))[1],
            Some(AtGpuInit)
        );
    }
}
