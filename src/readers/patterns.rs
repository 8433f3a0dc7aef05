//! The usual reader: it goes by the recipe's metrics alone.

use super::documents::MAX_DOCUMENT;
use super::fault::Fault;
use super::figures::Figures;
use super::harness::{self, HarnessRows};
use super::reader::{Reader, ReaderKind, Setup};
use super::rows::Rows;
use super::series::Trace;
use super::window::{Timing, Window};
use crate::model::NotRun;
use crate::recipe::{MetricKind, MetricRule};
use anyhow::Context;

use std::time::Duration;

pub struct Patterns;

impl ReaderKind for Patterns {
    fn name(&self) -> &'static str {
        "patterns"
    }

    fn reader<'r>(&self, setup: Setup<'r>) -> Box<dyn Reader + 'r> {
        Box::new(PatternReader::new(setup))
    }
}

pub struct PatternReader<'r> {
    setup: Setup<'r>,
    /// One for each `[[metric]]`.
    metrics: Vec<Metric<'r>>,
}

enum Metric<'r> {
    Found(Box<Rows<'r>>),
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

    /// Returns whether the line held the primary metric.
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
        let content = crate::text::read(path, MAX_DOCUMENT).context("left no result file")?;
        let mut whole = Window::new(Timing::Whole);
        for line in content.lines() {
            self.read(Duration::ZERO, line, &mut whole)?;
        }
        Ok(())
    }
}

/// The first never may: without it there is no launch to speak of.
fn may_be_missing(setup: Setup, index: usize) -> bool {
    let title = setup.recipe.metrics[index].title();
    index > 0 && setup.allow_missing.iter().any(|name| name == title)
}

/// The first metric is, and so are the usual columns of harnesses that run beside it.
fn is_primary(setup: Setup, index: usize) -> bool {
    let is_usual = |rule: &MetricRule| matches!(&rule.kind, MetricKind::Harness(source) if source.column.is_none());
    index == 0 || (is_usual(&setup.recipe.metrics[0]) && is_usual(&setup.recipe.metrics[index]))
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
                let traces = rows.traces();
                (!traces.is_empty() || may_be_missing(self.setup, index)).then_some(())?;
                all.extend(traces);
            }
        }
        Some(all)
    }

    fn finish(self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault> {
        let setup = self.setup;
        let mut figures = Figures::default();
        let mut silent = Vec::new();
        for (index, (mut metric, rule)) in self
            .metrics
            .into_iter()
            .zip(&setup.recipe.metrics)
            .enumerate()
        {
            if let Some(file) = rule.result_file() {
                metric.read_file(&setup.folder.join(file))?;
            }
            let earlier = figures.readings.len();
            match metric {
                Metric::Found(rows) => rows.finish(window, wall, &mut figures)?,
                Metric::OfAHarness(rows) => rows.finish(&mut figures)?,
            }
            for reading in &mut figures.readings[earlier..] {
                reading.primary = is_primary(setup, index);
            }
            if figures.readings.len() == earlier && !may_be_missing(setup, index) {
                silent.push(rule);
            }
        }
        if silent.is_empty() {
            return figures.with_distinct_names();
        }
        Err(silence(&silent, &figures, window))
    }
}

/// For a launch that gave nothing for these `rules`.
fn silence(rules: &[&MetricRule], figures: &Figures, window: &Window) -> Fault {
    let names = Vec::from_iter(rules.iter().map(|rule| rule.title())).join("`, `");
    let among = if rules.iter().any(|rule| rule.chooses_rows()) {
        " among the chosen `rows`"
    } else {
        ""
    };
    let message =
        format!("printed no reading for `{names}`{among}; `bench try` shows what the recipe reads");
    let printed_none = figures
        .readings
        .iter()
        .all(|reading| reading.line.is_empty());
    let has_failed = figures.not_run.iter().any(|row| row.how == NotRun::Failed);
    let fault = if printed_none && !has_failed && window.timing == Timing::Whole {
        Fault::unsupported(message)
    } else {
        Fault::failed(message)
    };
    let reasons = figures
        .not_run
        .iter()
        .take(8)
        .map(|row| format!("{}: {}", row.name, row.reason));
    Fault {
        quoted: reasons.collect(),
        ..fault
    }
}
