//! Holds the output that `bench init` recorded from the user's command. Draft recipes are tested by
//! replaying it through the same readers that `bench compare` uses, so the command has to run only
//! once.

use super::draft_metric::DraftMetric;
use crate::output::{LaunchEvaluator, LaunchResult};
use crate::output::{OutputHandler, ProcessEnd};
use crate::readers::{ReaderSetup, WindowMode, Workload};
use bench_core::model::{LaunchAdvice, LaunchError, LaunchPurpose, LaunchTimeouts, Vars};
use std::path::PathBuf;
use std::time::Duration;

/// The recorded output of one launch of the user's command, on which `bench init` tests draft
/// recipes.
pub struct CommandTranscript {
    pub lines: Vec<String>,
    pub folder: PathBuf,
    pub elapsed: Duration,
    /// Whether the command was stopped or interrupted rather than exiting by itself.
    pub was_stopped: bool,
}

impl CommandTranscript {
    pub fn replay_through(&self, workload: &Workload) -> Result<LaunchResult, LaunchError> {
        let setup = ReaderSetup {
            recipe: &workload.recipe,
            vars: &Vars::default(),
            folder: &self.folder,
            purpose: LaunchPurpose::Prime,
            allow_missing: &[],
            on_reading: None,
        };
        let mut evaluator = LaunchEvaluator::new(
            workload.reader_kind,
            setup,
            WindowMode::WholeLaunch,
            LaunchTimeouts::default(),
        );
        for (index, line) in self.lines.iter().enumerate() {
            evaluator.on_line(
                self.elapsed.mul_f64(index as f64 / self.lines.len() as f64),
                line,
            );
        }
        evaluator.finish(ProcessEnd::Stopped, self.elapsed)
    }

    pub(super) fn replay_with(
        &self,
        metric: &DraftMetric,
    ) -> Option<Result<LaunchResult, LaunchError>> {
        let ends = if self.was_stopped { "window" } else { "exit" };
        let recipe = format!(
            "run = 'program'\nends = '{ends}'\n{}",
            metric.toml_lines().join("\n")
        );
        Some(self.replay_through(&Workload::parse(&recipe, "").ok()?))
    }

    /// Whether `metric` fails because it gives different results one name.
    pub fn pools_rows(&self, metric: &DraftMetric) -> bool {
        let error = self.replay_with(metric).and_then(Result::err);
        error.is_some_and(|it| it.advice.contains(&LaunchAdvice::CaptureRowNames))
    }

    /// Returns the names of the results that `metric` extracts from this output, or `None` if the
    /// metric is invalid or reading fails.
    pub fn rows_read_by(&self, metric: &DraftMetric) -> Option<Vec<String>> {
        let result = self.replay_with(metric)?.ok()?;
        Some(
            result
                .values
                .samples
                .into_iter()
                .map(|sample| sample.name)
                .collect(),
        )
    }
}
