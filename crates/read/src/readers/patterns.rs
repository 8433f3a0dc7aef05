//! Implements the default reader, which is driven entirely by the recipe's `[[metric]]` tables. It
//! passes each line to every metric, and fails the launch if a required metric got no value.

use super::documents::MAX_DOCUMENT;
use super::fault::Fault;
use super::figures::Figures;
use super::harness::{self, HarnessRows};
use super::reader::{Reader, ReaderKind, Setup};
use super::rows::Rows;
use super::series::Trace;
use super::window::{Timing, Window};
use crate::recipe::{MetricKind, MetricRule};
use anyhow::Context;
use bench_core::model::NotRun;

use std::time::Duration;

/// The default kind of reader, for recipes that do not select a program-specific one.
pub struct Patterns;

impl ReaderKind for Patterns {
    fn name(&self) -> &'static str {
        "patterns"
    }

    fn reader<'r>(&self, setup: Setup<'r>) -> Box<dyn Reader + 'r> {
        Box::new(PatternReader::new(setup))
    }
}

/// Reads one launch's output by the patterns, JSON paths and harness formats of a recipe's metrics.
pub struct PatternReader<'r> {
    setup: Setup<'r>,
    /// A reader for each of the recipe's `[[metric]]` tables, in the same order.
    metrics: Vec<Metric<'r>>,
}

/// The reader for a single `[[metric]]` of a recipe.
enum Metric<'r> {
    /// The metric is found by a regular expression or a JSON path, or is the launch's wall time.
    Found(Box<Rows<'r>>),
    /// The metric is parsed from the output of a known benchmark harness.
    OfAHarness(Box<HarnessRows<'r>>),
}

impl<'r> PatternReader<'r> {
    pub fn new(setup: Setup<'r>) -> PatternReader<'r> {
        let metric = |(index, rule): (usize, &'r MetricRule)| match &rule.kind {
            MetricKind::Harness(source) => {
                let harness = harness::named(&source.format);
                Metric::OfAHarness(Box::new(HarnessRows::new(harness, rule, source)))
            }
            _ => Metric::Found(Box::new(Rows::new(setup, index))),
        };
        PatternReader {
            setup,
            metrics: setup
                .recipe
                .metrics
                .iter()
                .enumerate()
                .map(metric)
                .collect(),
        }
    }

    /// Passes a line to each metric that reads the output. Returns whether the line held a reading
    /// of the primary metric.
    pub fn take_line(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut Window,
    ) -> Result<bool, Fault> {
        let mut is_status = false;
        for (index, (metric, rule)) in self
            .metrics
            .iter_mut()
            .zip(&self.setup.recipe.metrics)
            .enumerate()
        {
            if rule.reads_the_output() {
                is_status |= metric.read(at, line, window)? && index == 0;
            }
        }
        Ok(is_status)
    }
}

impl Metric<'_> {
    fn read(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<bool, Fault> {
        match self {
            Metric::Found(rows) => rows.read(at, line, window),
            Metric::OfAHarness(rows) => {
                if rows.line(line)? && window.first_status().is_none() {
                    window.status(at, true);
                }
                Ok(false)
            }
        }
    }

    fn read_file(&mut self, path: &std::path::Path) -> Result<(), Fault> {
        let content = bench_core::text::read(path, MAX_DOCUMENT).context("left no result file")?;
        let mut whole = Window::new(Timing::Whole);
        for line in content.lines() {
            self.read(Duration::ZERO, line, &mut whole)?;
        }
        Ok(())
    }
}

/// Whether the metric at `index` is allowed to have no reading. The first metric never is, because
/// a launch without it is worthless.
fn may_be_missing(setup: Setup, index: usize) -> bool {
    let title = setup.recipe.metrics[index].title();
    index > 0 && setup.allow_missing.iter().any(|name| name == title)
}

/// Whether the metric at `index` is primary. The first metric always is. If it reads a harness's
/// default column, so is every other metric that reads a harness's default column.
fn is_primary(setup: Setup, index: usize) -> bool {
    let reads_default_column = |rule: &MetricRule| matches!(&rule.kind, MetricKind::Harness(source) if source.column.is_none());
    index == 0
        || (reads_default_column(&setup.recipe.metrics[0])
            && reads_default_column(&setup.recipe.metrics[index]))
}

impl Reader for PatternReader<'_> {
    fn line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<(), Fault> {
        self.take_line(at, line, window)?;
        Ok(())
    }

    fn traces(&self) -> Option<Vec<Trace>> {
        let mut all = Vec::new();
        for (index, metric) in self.metrics.iter().enumerate() {
            if let Metric::Found(rows) = metric {
                let series = rows.traces();
                if series.is_empty() && !may_be_missing(self.setup, index) {
                    return None;
                }
                all.extend(series);
            }
        }
        Some(all)
    }

    fn finish(self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault> {
        let setup = self.setup;
        let mut values = Figures::default();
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
            let earlier = values.readings.len();
            match metric {
                Metric::Found(rows) => rows.finish(window, wall, &mut values)?,
                Metric::OfAHarness(rows) => rows.finish(&mut values)?,
            }
            for sample in &mut values.readings[earlier..] {
                sample.primary = is_primary(setup, index);
            }
            if values.readings.len() == earlier && !may_be_missing(setup, index) {
                missing.push(rule);
            }
        }
        if missing.is_empty() {
            return values.with_distinct_names();
        }
        Err(silence(&missing, &values, window))
    }
}

/// Builds the error for a launch that printed no reading for the metrics in `rules`.
fn silence(rules: &[&MetricRule], values: &Figures, window: &Window) -> Fault {
    let names = Vec::from_iter(rules.iter().map(|rule| rule.title())).join("`, `");
    let among = if rules.iter().any(|rule| rule.chooses_rows()) {
        " among the chosen `rows`"
    } else {
        ""
    };
    let message =
        format!("printed no reading for `{names}`{among}; `bench try` shows what the recipe reads");
    let printed_none = values.readings.iter().all(|sample| sample.line.is_empty());
    let has_failed = values.not_run.iter().any(|row| row.how == NotRun::Failed);
    let error = if printed_none && !has_failed && window.timing == Timing::Whole {
        Fault::unsupported(message)
    } else {
        Fault::failed(message)
    };
    let reasons = values
        .not_run
        .iter()
        .take(8)
        .map(|row| format!("{}: {}", row.name, row.reason));
    Fault {
        quoted: reasons.collect(),
        ..error
    }
}
