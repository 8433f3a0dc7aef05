//! Starts several launches together, and keeps them while the probe has them paused before their
//! turn on the GPU. Their slow start-up, such as imports or compilation, then overlaps. Nothing is
//! still starting while a launch is measured. Launches that take turns at the GPU are kept once they
//! have ended.

use super::gpu_turns::GpuTurns;
use crate::interrupt::Interrupt;
use crate::launch::probe::ProbeConfig;
use crate::launch::process::ProcessCommand;
use crate::launch::{StartedLaunch, StartupState};
use crate::watch::Watch;
use bench_core::model::{CellId, LaunchError};
use bench_core::text;
use bench_read::recipe::Recipe;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// If no launch shows any activity for this long while one is paused, the others are probably
/// waiting for a lock that the paused one holds.
const STUCK_AFTER: Duration = Duration::from_secs(3);
const WAIT_MESSAGE_INTERVAL: Duration = Duration::from_secs(60);

/// A launch that is to be started ahead of its turn, and paused by the probe.
pub struct LaunchToStage {
    pub cell: CellId,
    pub command: ProcessCommand,
    pub probe_config: ProbeConfig,
    pub watch: Option<Watch>,
}

/// The launches that were started ahead of their turns, and are waiting to be measured.
#[derive(Default)]
pub struct StagedLaunches(Vec<(LaunchToStage, StartedLaunch)>);

/// The settings for starting a batch of launches together.
pub struct StagingOptions<'a> {
    pub recipe: &'a Recipe,
    /// Whether the other launches start only once the probe has connected from the first.
    pub waits_for_first_probe: bool,
    /// How long a launch may run until it is paused or, if it takes turns at the GPU, has ended.
    pub timeout: Duration,
    pub interrupt: &'a Interrupt,
}

impl StagedLaunches {
    pub fn index_of(
        &self,
        cell: CellId,
        command: &ProcessCommand,
        traces_kernels: bool,
    ) -> Option<usize> {
        self.0.iter().position(|(launch, _)| {
            launch.cell == cell
                && launch.command == *command
                && launch.probe_config.traces_kernels == traces_kernels
        })
    }

    /// Returns whether the waiting launch of this cell and command, if there is one, was allowed to
    /// initialise the GPU at the same time as others.
    pub fn started_concurrently(
        &self,
        cell: CellId,
        command: &ProcessCommand,
        traces_kernels: bool,
    ) -> bool {
        self.index_of(cell, command, traces_kernels)
            .is_some_and(|index| {
                self.0[index]
                    .0
                    .probe_config
                    .pause_point
                    .lets_programs_meet()
            })
    }

    pub fn take(
        &mut self,
        cell: CellId,
        command: &ProcessCommand,
        traces_kernels: bool,
    ) -> Option<StartedLaunch> {
        Some(
            self.0
                .remove(self.index_of(cell, command, traces_kernels)?)
                .1,
        )
    }

    /// Kills and discards the waiting launches of `cell`.
    pub fn discard_cell(&mut self, cell: CellId) {
        self.0.retain(|(to_stage, _)| to_stage.cell != cell);
    }

    /// Starts the launches, and waits until none is still starting. Returns whether they were kept
    /// for their turns. They are kept if all were paused. A launch that missed its pause is kept
    /// too if it was the only one started, since running it to its end shows what went wrong.
    pub async fn start_and_pause(
        &mut self,
        pending: Vec<LaunchToStage>,
        options: &StagingOptions<'_>,
    ) -> Result<bool, LaunchError> {
        let (began, count) = (Instant::now(), pending.len());
        let mut pending = pending.into_iter();
        let mut started: Vec<(LaunchToStage, StartedLaunch)> = Vec::new();
        let (mut may_all_start, mut any_missed_pause) = (!options.waits_for_first_probe, false);
        let mut last_activity = (0, began);
        let mut turns = GpuTurns::new();
        let mut next_message = WAIT_MESSAGE_INTERVAL;
        loop {
            while !any_missed_pause
                && (may_all_start || started.is_empty())
                && let Some(to_stage) = pending.next()
            {
                let launch = StartedLaunch::new(
                    &to_stage.command,
                    Some(to_stage.probe_config),
                    to_stage.watch.as_ref(),
                )?;
                started.push((to_stage, launch));
                if started.len() == 2 {
                    tracing::info!("starting {count} launches side by side");
                }
            }
            options
                .interrupt
                .sleep(POLL_INTERVAL)
                .await
                .map_err(|_| LaunchError::interrupted())?;
            let (mut starting, mut paused) = (0, 0);
            let is_alone = pending.len() + 1 == count;
            // If one launch misses its pause, the others still run on to theirs, because a compiler
            // that is killed can leave a lock behind.
            started.retain_mut(|(_, launch)| {
                let state = launch.poll(options.recipe);
                may_all_start |=
                    ![StartupState::Starting, StartupState::MissedPause].contains(&state);
                match state {
                    StartupState::Starting | StartupState::ProbeLoaded => starting += 1,
                    StartupState::Paused => paused += 1,
                    StartupState::Ended => {}
                    StartupState::MissedPause => any_missed_pause = true,
                }
                state != StartupState::MissedPause || is_alone
            });
            if starting == 0 && (any_missed_pause || pending.len() == 0) {
                let are_kept = !any_missed_pause || is_alone;
                if are_kept {
                    self.0.extend(started);
                }
                return Ok(are_kept);
            }
            turns.pass_on(started.iter_mut().map(|it| &mut it.1).collect());
            if paused == 0 {
                last_activity = (u64::MAX, Instant::now());
            } else if last_activity.1.elapsed() > STUCK_AFTER {
                let activity = started
                    .iter()
                    .map(|(_, launch)| launch.activity_count())
                    .sum();
                if activity == last_activity.0 {
                    return Ok(false);
                }
                last_activity = (activity, Instant::now());
            }
            if started
                .iter()
                .any(|it| it.1.running_time() > options.timeout)
            {
                let waited = text::duration(options.timeout);
                return Err(LaunchError::failed(format!(
                    "did not reach the GPU within {waited} (--startup-timeout)"
                )));
            }
            if began.elapsed() > next_message {
                tracing::info!(
                    "waiting for {starting} of the launches that started together ({} so far)",
                    text::duration(next_message)
                );
                next_message += WAIT_MESSAGE_INTERVAL;
            }
        }
    }
}
