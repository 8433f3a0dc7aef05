//! Starts the process of each launch, either in its turn or ahead of it together with others. It
//! carries out what the `StagingPolicy` decides, and keeps the launches that wait for their turns.

use super::commands::ResolvedLaunch;
use super::staged_launches::{LaunchToStage, StagedLaunches};
use super::staging_policy::StagingPolicy;
use crate::interrupt::Interrupt;
use crate::launch::LaunchStart;
use crate::launch::probe::PausePoint;
use bench_core::model::{CellId, LaunchError, LaunchPurpose};

/// Provides each launch with its process: one that was started ahead and is paused, or a new one.
pub struct LaunchStarter<'a> {
    pub policy: StagingPolicy<'a>,
    waiting: StagedLaunches,
}

impl<'a> LaunchStarter<'a> {
    pub fn new(policy: StagingPolicy<'a>) -> LaunchStarter<'a> {
        LaunchStarter {
            policy,
            waiting: StagedLaunches::default(),
        }
    }

    /// Starts `launches` together, and waits until they are paused at `pause_point`. Returns
    /// whether they were kept for their turns.
    pub async fn start_ahead(
        &mut self,
        launches: &[ResolvedLaunch<'_>],
        pause_point: PausePoint,
        interrupt: &Interrupt,
    ) -> Result<bool, LaunchError> {
        let to_stage = launches.iter().map(|launch| LaunchToStage {
            cell: launch.request.cell,
            command: launch.command.clone(),
            watch: launch.watch.clone(),
            probe_config: self.policy.probe_config(&launch.request, pause_point),
        });
        let options = self.policy.staging_options(pause_point, interrupt);
        self.waiting
            .start_and_pause(to_stage.collect(), &options)
            .await
    }

    /// Returns the process that was started ahead for `launch`, or says how to start one now. In a
    /// staged run, a launch that was not started ahead is started and paused here, so that it is
    /// treated like the others.
    pub async fn start(
        &mut self,
        launch: &ResolvedLaunch<'_>,
        interrupt: &Interrupt,
    ) -> Result<LaunchStart, LaunchError> {
        if launch.request.purpose == LaunchPurpose::Verify {
            return Ok(LaunchStart::Now(None, launch.watch.clone()));
        }
        let (cell, traces_kernels) = (
            launch.request.cell,
            self.policy.traces_kernels(&launch.request),
        );
        let mut started = self.waiting.take(cell, &launch.command, traces_kernels);
        if started.is_none() && self.policy.pauses(launch.request.purpose) {
            let alone = std::slice::from_ref(launch);
            self.start_ahead(alone, PausePoint::AtGpuInit, interrupt)
                .await?;
            started = self.waiting.take(cell, &launch.command, traces_kernels);
        }
        Ok(match started {
            Some(started) => LaunchStart::AlreadyStarted(Box::new(started)),
            None => LaunchStart::Now(
                self.policy.unstaged_probe_config(&launch.request),
                launch.watch.clone(),
            ),
        })
    }

    /// Returns whether `launch` was started ahead, and was allowed to initialise the GPU at the
    /// same time as others.
    pub fn started_concurrently(&self, launch: &ResolvedLaunch) -> bool {
        let traces_kernels = self.policy.traces_kernels(&launch.request);
        self.waiting
            .started_concurrently(launch.request.cell, &launch.command, traces_kernels)
    }

    /// Returns whether `launch` was started ahead, and waits for its turn.
    pub fn has_started(&self, launch: &ResolvedLaunch) -> bool {
        let traces_kernels = self.policy.traces_kernels(&launch.request);
        (self
            .waiting
            .index_of(launch.request.cell, &launch.command, traces_kernels))
        .is_some()
    }

    /// Kills all waiting launches, and makes each later one start alone. `reason` says why, and is
    /// logged if the user asked for staging.
    pub fn start_each_alone(&mut self, reason: &str) {
        self.discard_all_waiting();
        self.policy.start_each_alone(reason);
    }

    pub fn discard_all_waiting(&mut self) {
        self.waiting = StagedLaunches::default();
    }

    /// Kills the launches of `cell` that wait for their turns.
    pub fn discard_waiting(&mut self, cell: CellId) {
        self.waiting.discard_cell(cell);
    }
}
