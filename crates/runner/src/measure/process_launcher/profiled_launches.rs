//! Runs the launches of `--profile`. Those under perf are plain ones, since it has to start the
//! program. A failure ends the profiling, and leaves the comparison as it is.

use super::ProcessLauncher;
use crate::measure::LaunchRequest;
use crate::profile::{Profiler, Sampler};
use bench_core::model::{HostProfile, LaunchError, LaunchErrorKind};
use bench_core::text;
use bench_read::output::LaunchResult;
use bench_read::readers::WindowMode;
use bench_read::recipe::EndCondition;

/// How far a run's profiling has got.
#[derive(Default)]
pub enum Profiling {
    #[default]
    NotBegun,
    Going(Profiler),
    Failed(String),
}

impl ProcessLauncher<'_> {
    pub(super) async fn run_profiled(
        &mut self,
        request: LaunchRequest<'_>,
    ) -> Result<LaunchResult, LaunchError> {
        let outcome = self.sample(request).await;
        if let Err(error) = &outcome
            && error.kind != LaunchErrorKind::Interrupted
        {
            self.profiling = Profiling::Failed(text::sanitise_line(&error.cause));
        }
        outcome
    }

    async fn sample(&mut self, request: LaunchRequest<'_>) -> Result<LaunchResult, LaunchError> {
        let mut profiler = match std::mem::take(&mut self.profiling) {
            Profiling::Going(profiler) => profiler,
            Profiling::Failed(problem) => return Err(LaunchError::failed(problem)),
            Profiling::NotBegun => {
                // py-spy writes nothing if it is stopped.
                let ends_by_itself = matches!(
                    self.commands.bundle.workload.recipe.run.ends,
                    EndCondition::Exit
                );
                let sampler = match self.first_launches.has_run_python && ends_by_itself {
                    true => Sampler::PySpy,
                    false => Sampler::Perf,
                };
                Profiler::new(sampler, self.longest_busy_seconds).await?
            }
        };
        let mut launch = self.commands.resolve_run_command(request)?;
        profiler.attach_to(&mut launch.command)?;
        let result = match profiler.sampler {
            Sampler::PySpy => self.run_until_it_stands(&mut launch).await,
            Sampler::Perf => self.run_with_retries(&launch).await,
        };
        let result = result.map_err(|error| LaunchError {
            cause: format!("under the profiler, {} {}", request.side, error.cause),
            ..error
        })?;
        let window = match request.window_mode {
            WindowMode::Fixed { length, .. } => Some(length),
            _ => None,
        };
        profiler.collect(request.side, window).await?;
        self.profiling = Profiling::Going(profiler);
        Ok(result)
    }

    /// Returns what the profiled launches have shown, if there were any.
    pub fn take_profile(&mut self) -> Option<HostProfile> {
        match std::mem::take(&mut self.profiling) {
            Profiling::NotBegun => None,
            Profiling::Going(profiler) => Some(profiler.finish()),
            Profiling::Failed(problem) => Some(HostProfile {
                problem: Some(problem),
                ..HostProfile::default()
            }),
        }
    }
}
