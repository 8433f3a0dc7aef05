//! Implements the default reader, which is driven entirely by the recipe's `[[metric]]` tables. It
//! passes each line to every metric, and fails the launch if a required metric got no value.

use super::harness::{self, HarnessMetricReader};
use super::json_documents::MAX_DOCUMENT_BYTES;
use super::launch_values::LaunchValues;
use super::pattern_metric::NonHarnessMetricReader;
use super::reader::{Reader, ReaderKind, ReaderSetup};
use super::series::TimeSeries;
use super::window::{MeasurementWindow, WindowMode};
use crate::recipe::{MetricKind, MetricRule};
use anyhow::Context;
use bench_core::model::{LaunchAdvice, LaunchError, NotRunKind};

use std::time::Duration;

/// The default kind of reader, for recipes that do not select a program-specific one.
pub struct GenericReaderKind;

impl ReaderKind for GenericReaderKind {
    fn name(&self) -> &'static str {
        "patterns"
    }

    fn reader<'r>(&self, setup: ReaderSetup<'r>) -> Box<dyn Reader + 'r> {
        Box::new(RecipeMetricsReader::new(setup))
    }
}

/// Reads one launch's output by the patterns, JSON paths and harness formats of a recipe's metrics.
pub struct RecipeMetricsReader<'r> {
    setup: ReaderSetup<'r>,
    /// A reader for each of the recipe's `[[metric]]` tables, in the same order.
    metrics: Vec<MetricReader<'r>>,
}

/// The reader for a single `[[metric]]` of a recipe.
enum MetricReader<'r> {
    /// The metric is found by a regular expression or a JSON path, or is the launch's wall time.
    Pattern(Box<NonHarnessMetricReader<'r>>),
    /// The metric is parsed from the output of a known benchmark harness.
    Harness(Box<HarnessMetricReader<'r>>),
}

impl<'r> RecipeMetricsReader<'r> {
    pub fn new(setup: ReaderSetup<'r>) -> RecipeMetricsReader<'r> {
        let metric_reader = |(index, rule): (usize, &'r MetricRule)| match &rule.kind {
            MetricKind::Harness(source) => {
                let harness = harness::named(&source.format);
                MetricReader::Harness(Box::new(HarnessMetricReader::new(harness, rule, source)))
            }
            _ => MetricReader::Pattern(Box::new(NonHarnessMetricReader::new(setup, index))),
        };
        RecipeMetricsReader {
            setup,
            metrics: setup
                .recipe
                .metrics
                .iter()
                .enumerate()
                .map(metric_reader)
                .collect(),
        }
    }

    /// Passes a line to each metric that reads the output. Returns whether the line held a reading
    /// of the primary metric.
    pub fn dispatch_line(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<bool, LaunchError> {
        let mut is_status = false;
        for (index, (metric, rule)) in self
            .metrics
            .iter_mut()
            .zip(&self.setup.recipe.metrics)
            .enumerate()
        {
            if rule.reads_output() {
                is_status |= metric.read(at, line, window)? && index == 0;
            }
        }
        Ok(is_status)
    }
}

impl MetricReader<'_> {
    /// Reads one line. Returns whether it held a reading that was found by a pattern or a JSON
    /// path. For a harness it returns false.
    fn read(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<bool, LaunchError> {
        match self {
            MetricReader::Pattern(reader) => reader.read(at, line, window),
            MetricReader::Harness(reader) => {
                if reader.read_line(line)? && window.first_status().is_none() {
                    window.record_status_line(at, true);
                }
                Ok(false)
            }
        }
    }

    fn read_file(&mut self, path: &std::path::Path) -> Result<(), LaunchError> {
        let content =
            bench_core::text::read(path, MAX_DOCUMENT_BYTES).context("left no result file")?;
        let mut window = MeasurementWindow::new(WindowMode::WholeLaunch);
        for line in content.lines() {
            self.read(Duration::ZERO, line, &mut window)?;
        }
        Ok(())
    }
}

/// Whether the metric at `index` is allowed to have no reading. The first metric never is, because
/// a launch without it is worthless.
fn may_be_missing(setup: ReaderSetup, index: usize) -> bool {
    let title = setup.recipe.metrics[index].title();
    index > 0 && setup.allow_missing.iter().any(|name| name == title)
}

/// Whether the metric at `index` is primary. The first metric always is. If it reads a harness's
/// default column, so is every other metric that reads a harness's default column.
fn is_primary(setup: ReaderSetup, index: usize) -> bool {
    let reads_default_column = |rule: &MetricRule| matches!(&rule.kind, MetricKind::Harness(source) if source.column.is_none());
    index == 0
        || (reads_default_column(&setup.recipe.metrics[0])
            && reads_default_column(&setup.recipe.metrics[index]))
}

impl Reader for RecipeMetricsReader<'_> {
    fn read_line(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<(), LaunchError> {
        self.dispatch_line(at, line, window)?;
        Ok(())
    }

    fn time_series(&self) -> Option<Vec<TimeSeries>> {
        let mut all = Vec::new();
        for (index, metric) in self.metrics.iter().enumerate() {
            if let MetricReader::Pattern(reader) = metric {
                let series = reader.time_series();
                if series.is_empty() && !may_be_missing(self.setup, index) {
                    return None;
                }
                all.extend(series);
            }
        }
        Some(all)
    }

    fn finish(
        self: Box<Self>,
        window: &MeasurementWindow,
        wall: Duration,
    ) -> Result<LaunchValues, LaunchError> {
        let setup = self.setup;
        let mut values = LaunchValues::default();
        let mut missing = Vec::new();
        for (index, (mut metric, rule)) in self
            .metrics
            .into_iter()
            .zip(&setup.recipe.metrics)
            .enumerate()
        {
            if let Some(file) = rule.result_file() {
                metric.read_file(&setup.folder.join(file))?;
            }
            let first_new_sample = values.samples.len();
            match metric {
                MetricReader::Pattern(reader) => reader.finish(window, wall, &mut values)?,
                MetricReader::Harness(reader) => reader.finish(&mut values)?,
            }
            for sample in &mut values.samples[first_new_sample..] {
                sample.primary = is_primary(setup, index);
            }
            if values.samples.len() == first_new_sample && !may_be_missing(setup, index) {
                missing.push(rule);
            }
        }
        if missing.is_empty() {
            return values.require_distinct_names();
        }
        Err(no_readings_error(&missing, &values, window))
    }
}

/// Builds the error for a launch that printed no reading for the metrics in `rules`.
fn no_readings_error(
    rules: &[&MetricRule],
    values: &LaunchValues,
    window: &MeasurementWindow,
) -> LaunchError {
    let names = Vec::from_iter(rules.iter().map(|rule| rule.title())).join("`, `");
    let among = if rules.iter().any(|rule| rule.filters_rows()) {
        " among the chosen `rows`"
    } else {
        ""
    };
    let message = format!("printed no reading for `{names}`{among}");
    let printed_none = values.samples.iter().all(|sample| sample.line.is_empty());
    let has_failed = values
        .not_run
        .iter()
        .any(|row| row.how == NotRunKind::Failed);
    let error = if printed_none && !has_failed && window.mode == WindowMode::WholeLaunch {
        LaunchError::unsupported(message)
    } else {
        LaunchError::failed(message)
    };
    let reasons = values
        .not_run
        .iter()
        .take(8)
        .map(|row| format!("{}: {}", row.name, row.reason));
    LaunchError {
        quoted: reasons.collect(),
        ..error.advising(LaunchAdvice::TryRecipe)
    }
}
