//! Reads a launch by the recipe's metrics.

use super::series::Series;
use super::{Extractor, Fault, Figures, Reader, Reading, Timing, Trace, Window};
use crate::recipe::{Kind, MAX_METRICS, Metric, Recipe};
use crate::record::Sample;
use anyhow::Context;
use indexmap::IndexMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_RESULT_FILE: usize = 16 << 20;

pub struct MetricReader<'r> {
    metrics: Vec<Rows<'r>>,
    /// Where the program runs, and writes its result files.
    folder: PathBuf,
}

struct Rows<'r> {
    metric: &'r Metric,
    extractor: Extractor<'r>,
    rows: IndexMap<String, Series>,
    /// Its readings are the status lines that time the launch.
    primary: bool,
}

impl<'r> MetricReader<'r> {
    pub fn new(recipe: &'r Recipe, folder: &Path) -> MetricReader<'r> {
        let rows = |(index, metric)| Rows {
            metric,
            extractor: Extractor::new(metric, recipe.decimal),
            rows: IndexMap::new(),
            primary: index == 0,
        };
        MetricReader { metrics: recipe.metrics.iter().enumerate().map(rows).collect(), folder: folder.to_owned() }
    }

    /// Returns whether the line held the primary metric.
    pub fn take_line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<bool, Fault> {
        let mut is_status = false;
        for rows in self.metrics.iter_mut().filter(|rows| rows.metric.file.is_none()) {
            is_status |= rows.read(at, line, window)? && rows.primary;
        }
        Ok(is_status)
    }
}

impl Reader for MetricReader<'_> {
    fn line(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<(), Fault> {
        self.take_line(at, line, window).map(drop)
    }

    fn traces(&self) -> Option<Vec<Trace>> {
        let all_seen = self.metrics.iter().all(|rows| !rows.rows.is_empty());
        all_seen.then(|| self.metrics.iter().flat_map(|rows| rows.rows.values().map(Series::trace)).collect())
    }

    fn finish(self: Box<Self>, window: &Window, wall: Duration) -> Result<Figures, Fault> {
        let mut figures = Figures::default();
        let mut silent = Vec::new();
        for mut rows in self.metrics {
            let metric = rows.metric;
            if let Some(file) = &metric.file {
                rows.read_file(&self.folder.join(file))?;
            }
            let common = Reading {
                better: metric.better,
                our_clock: metric.kind != Kind::Reading,
                primary: rows.primary,
                ..Reading::default()
            };
            if metric.kind == Kind::Wall {
                let sample = Sample { value: wall.as_secs_f64(), ..Sample::default() };
                figures.readings.push(Reading {
                    name: metric.title().to_owned(),
                    unit: "s".to_owned(),
                    sample,
                    ..common
                });
                continue;
            }
            if rows.rows.is_empty() {
                silent.push(metric.title());
            }
            for (row, series) in &rows.rows {
                let name = match (&metric.name, row.as_str()) {
                    (_, "") => metric.title().to_owned(),
                    (None, row) => row.to_owned(),
                    (Some(name), row) => format!("{name}/{row}"),
                };
                let sample = rows.sample(&name, series, window)?;
                let unit = series.unit.clone().unwrap_or_default();
                let unit = if metric.kind == Kind::Counter {
                    format!("{}/s", if unit.is_empty() { "1" } else { &unit })
                } else {
                    unit
                };
                figures.skipped += series.bad;
                figures.readings.push(Reading {
                    name,
                    unit,
                    sample,
                    flipped: series.flipped,
                    line: series.line.clone(),
                    ..common.clone()
                });
            }
        }
        if silent.is_empty() {
            return Ok(figures);
        }
        let message =
            format!("printed no reading for `{}`; `bench try` shows what the recipe reads", silent.join("`, `"));
        let printed_none = figures.readings.iter().all(|reading| reading.line.is_empty());
        Err(if printed_none && window.timing == Timing::Whole {
            Fault::unsupported(message)
        } else {
            Fault::failed(message)
        })
    }
}

impl Rows<'_> {
    fn read(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<bool, Fault> {
        let Rows { metric, extractor, rows, primary } = self;
        let mut matched = false;
        let outcome = extractor.read(line, |found| {
            matched = true;
            // Comparing two empty strings is oddly slow, and most metrics have one row with no name.
            let is_first = found.row.is_empty() && rows.first().is_some_and(|(row, _)| row.is_empty());
            let index = if is_first { 0 } else { rows.get_index_of(found.row).unwrap_or(rows.len()) };
            if index == MAX_METRICS {
                return Err(format!(
                    "more than the limit of {MAX_METRICS} rows; does `name` capture something that changes?"
                ));
            } else if index == rows.len() {
                rows.insert(found.row.to_owned(), Series::new(metric.kind, metric.reduce));
            }
            if *primary {
                window.status(at, rows[index].shows_work(found));
            }
            rows[index].push(at, found, line, window.contains(at))
        });
        outcome
            .map_err(|problem| Fault::failed(format!("cannot read `{}`: {problem}", metric.title())).quoting(line))?;
        Ok(matched)
    }

    fn read_file(&mut self, path: &Path) -> Result<(), Fault> {
        let content = crate::text::read(path, MAX_RESULT_FILE).context("left no result file");
        let content = content.map_err(|error| Fault::failed(format!("{error:#}")))?;
        let mut whole = Window::new(Timing::Whole);
        content.lines().try_for_each(|line| self.read(Duration::ZERO, line, &mut whole).map(drop))
    }

    fn sample(&self, name: &str, series: &Series, window: &Window) -> Result<Sample, Fault> {
        if series.bad > 0 && series.bad >= series.good {
            let message = format!(
                "{} of its {} readings of `{name}` are 0, inf or not a number",
                series.bad,
                series.bad + series.good
            );
            return Err(Fault::failed(message).quoting(&series.bad_line));
        }
        series.sample().or(series.sole_reading().filter(|_| !self.primary)).ok_or_else(|| {
            Fault::failed(match (self.metric.kind, window.timing) {
                (Kind::Counter, _) => format!(
                    "the counter `{name}` was not seen to grow; raise --seconds, or set terminal = true if the output is buffered"
                ),
                _ => format!("no reading of `{name}` fell inside the window; raise --seconds or lower --warmup"),
            })
        })
    }
}
