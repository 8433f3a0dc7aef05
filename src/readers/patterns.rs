//! The usual reader: it goes by the recipe's metrics alone.

use super::extract::{Extractor, Found};
use super::fault::Fault;
use super::figures::{Figures, Reading};
use super::reader::{Reader, ReaderKind, Setup, Taken};
use super::series::{Series, Trace};
use super::window::{Timing, Window};
use crate::model::{Clock, MAX_METRICS, Sample, secret};
use crate::recipe::{MetricKind, MetricRule};
use anyhow::Context;
use indexmap::IndexMap;
use std::time::Duration;

const MAX_RESULT_FILE: usize = 16 << 20;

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
    metrics: Vec<Rows<'r>>,
}

/// What one `[[metric]]` has read, by the name of each row.
struct Rows<'r> {
    setup: Setup<'r>,
    index: usize,
    rule: &'r MetricRule,
    /// Absent for wall time.
    extractor: Option<Extractor<'r>>,
    series: IndexMap<String, Series>,
}

impl<'r> PatternReader<'r> {
    pub fn new(setup: Setup<'r>) -> PatternReader<'r> {
        let rules = setup.recipe.metrics.iter().enumerate();
        let metrics = rules.map(|(index, rule)| Rows {
            setup,
            index,
            rule,
            extractor: rule.source().map(Extractor::new),
            series: IndexMap::new(),
        });
        PatternReader {
            metrics: metrics.collect(),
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
        for rows in self
            .metrics
            .iter_mut()
            .filter(|rows| rows.rule.reads_the_output())
        {
            is_status |= rows.read(at, line, window)? && rows.is_primary();
        }
        Ok(is_status)
    }
}

impl Reader for PatternReader<'_> {
    fn line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<(), Fault> {
        self.take_line(at, line, window)?;
        Ok(())
    }

    fn traces(&self) -> Option<Vec<Trace>> {
        if self
            .metrics
            .iter()
            .any(|rows| rows.series.is_empty() && !rows.may_be_missing())
        {
            return None;
        }
        let all = self.metrics.iter().flat_map(|rows| rows.series.values());
        Some(all.map(Series::trace).collect())
    }

    fn finish(self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault> {
        let mut figures = Figures::default();
        let mut silent = Vec::new();
        for mut rows in self.metrics {
            rows.read_result_file()?;
            let readings = rows.readings(window, wall)?;
            if readings.is_empty() && !rows.may_be_missing() {
                silent.push(rows.rule.title());
            }
            figures.readings.extend(readings);
            figures.skipped += rows.series.values().map(|series| series.bad).sum::<u64>();
        }
        if silent.is_empty() {
            return Ok(figures);
        }
        let names = silent.join("`, `");
        let message =
            format!("printed no reading for `{names}`; `bench try` shows what the recipe reads");
        let printed_none = figures
            .readings
            .iter()
            .all(|reading| reading.line.is_empty());
        if printed_none && window.timing == Timing::Whole {
            return Err(Fault::unsupported(message));
        }
        Err(Fault::failed(message))
    }
}

impl Rows<'_> {
    /// Its readings are the status lines that time the launch.
    fn is_primary(&self) -> bool {
        self.index == 0
    }

    /// The primary one never may: without it there is no launch to speak of.
    fn may_be_missing(&self) -> bool {
        !self.is_primary()
            && self
                .setup
                .allow_missing
                .iter()
                .any(|name| name == self.rule.title())
    }

    /// Returns whether the line held a reading.
    fn read(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<bool, Fault> {
        let is_primary = self.is_primary();
        let Some(extractor) = &mut self.extractor else {
            return Ok(false);
        };
        let mut matched = false;
        let outcome = extractor.read(line, |found| {
            matched = true;
            if let Some(tracer) = self.setup.tracer {
                tracer(Taken {
                    rule: self.index,
                    line,
                    found,
                });
            }
            let series = series_for(&mut self.series, found, self.rule)?;
            if is_primary {
                window.status(at, series.shows_work(found));
            }
            series.push(at, found, line, window.contains(at))
        });
        match outcome {
            Ok(()) => Ok(matched),
            Err(problem) => {
                // The problem quotes a piece of the line.
                let message = format!(
                    "cannot read `{}`: {}",
                    self.rule.title(),
                    secret::redact(&problem)
                );
                Err(Fault::failed(message).quoting(line))
            }
        }
    }

    fn read_result_file(&mut self) -> Result<(), Fault> {
        let Some(file) = self.rule.result_file() else {
            return Ok(());
        };
        let content = crate::text::read(&self.setup.folder.join(file), MAX_RESULT_FILE)
            .context("left no result file")?;
        let mut whole = Window::new(Timing::Whole);
        for line in content.lines() {
            self.read(Duration::ZERO, line, &mut whole)?;
        }
        Ok(())
    }

    fn readings(&self, window: &Window, wall: Duration) -> Result<Vec<Reading>, Fault> {
        let common = Reading {
            better: self.rule.better,
            clock: match self.rule.kind {
                MetricKind::Reading(..) => Clock::Program,
                MetricKind::Counter(_) | MetricKind::Wall => Clock::Ours,
            },
            primary: self.is_primary(),
            ..Reading::default()
        };
        if matches!(self.rule.kind, MetricKind::Wall) {
            return Ok(vec![Reading {
                name: self.rule.title().to_owned(),
                unit: "s".to_owned(),
                sample: Sample {
                    value: wall.as_secs_f64(),
                    ..Sample::default()
                },
                ..common
            }]);
        }
        let mut readings = Vec::new();
        for (row, series) in &self.series {
            let name = match (&self.rule.name, row.as_str()) {
                (_, "") => self.rule.title().to_owned(),
                (None, row) => row.to_owned(),
                (Some(name), row) => format!("{name}/{row}"),
            };
            readings.push(Reading {
                sample: self.sample(&name, series)?,
                name,
                unit: series.unit_of_sample(),
                flipped: series.flipped,
                stalled_for: window
                    .last_report()
                    .and_then(|end| series.pulse.stalled_for(end)),
                line: series.line.clone(),
                ..common.clone()
            });
        }

        Ok(readings)
    }

    fn sample(&self, name: &str, series: &Series) -> Result<Sample, Fault> {
        if series.bad > 0 && series.bad >= series.good {
            let (bad, all) = (series.bad, series.bad + series.good);
            let message =
                format!("{bad} of its {all} readings of `{name}` are 0, inf or not a number");
            return Err(Fault::failed(message).quoting(&series.bad_line));
        }
        if let Some(sample) = series.sample() {
            return Ok(sample);
        }
        if self.rule.is_counter() {
            return Err(Fault::failed(format!(
                "the counter `{name}` was not seen to grow; \
                 raise --seconds, or set terminal = true if the output is buffered"
            )));
        }
        match series.sole_reading() {
            Some(sample) if !self.is_primary() => Ok(sample),
            _ => Err(Fault::failed(format!(
                "no reading of `{name}` fell inside the window; raise --seconds or lower --warmup"
            ))),
        }
    }
}

fn series_for<'s>(
    all: &'s mut IndexMap<String, Series>,
    found: &Found,
    rule: &MetricRule,
) -> Result<&'s mut Series, String> {
    // Comparing two empty strings is oddly slow, and most metrics have one row with no name.
    if found.row.is_empty() && all.first().is_some_and(|(row, _)| row.is_empty()) {
        return Ok(&mut all[0]);
    }
    if let Some(index) = all.get_index_of(found.row) {
        return Ok(&mut all[index]);
    }
    if all.len() == MAX_METRICS {
        return Err(format!(
            "more than the limit of {MAX_METRICS} rows; does `name` capture something that changes?"
        ));
    }
    Ok(all
        .entry(found.row.to_owned())
        .or_insert(Series::new(&rule.kind)))
}
