//! Reads one `[[metric]]` that is located by a pattern or a JSON path, or that is the wall time. It
//! groups the readings by row name and reduces each group to a sample. It also explains why a row
//! has no usable sample.

use super::counts::Counting;
use super::edges::Label;
use super::extract::{Extractor, Found};
use super::fault::Fault;
use super::figures::{Figures, Reading};
use super::namesakes::Heading;
use super::reader::{Setup, Taken};
use super::series::{Series, Trace};
use super::window::{Timing, Window};
use crate::recipe::{MetricKind, MetricRule};
use bench_core::model::{Better, Clock, MAX_METRICS, RowNotRun, Sample, secret};
use indexmap::IndexMap;
use std::time::Duration;

/// Collects one launch's readings for a recipe metric that is located by a regular expression or a
/// JSON path, and reduces them to one sample per row name. It also handles wall-time metrics.
pub struct Rows<'r> {
    setup: Setup<'r>,
    index: usize,
    rule: &'r MetricRule,
    /// `None` for a wall-time metric, which reads nothing from the output.
    extractor: Option<Extractor<'r>>,
    /// The readings of each row, keyed by the row's name.
    series: IndexMap<String, Series>,
    not_run: IndexMap<String, RowNotRun>,
    heading: Heading,
    /// Whether the last reading's row is still being checked for name collisions, which requires
    /// the lines above each reading.
    needs_headings: bool,
}

impl<'r> Rows<'r> {
    pub fn new(setup: Setup<'r>, index: usize) -> Rows<'r> {
        let rule = &setup.recipe.metrics[index];
        Rows {
            setup,
            index,
            rule,
            extractor: rule.source().map(Extractor::new),
            series: IndexMap::new(),
            not_run: IndexMap::new(),
            heading: Heading::default(),
            needs_headings: true,
        }
    }

    /// Whether this is the recipe's first metric, whose readings start and time the measurement
    /// window.
    fn is_primary(&self) -> bool {
        self.index == 0
    }

    pub fn traces(&self) -> Vec<Trace> {
        self.series.values().map(Series::trace).collect()
    }

    /// Reads one line of output. Returns whether it held a reading of this metric.
    pub fn read(&mut self, at: Duration, line: &str, window: &mut Window) -> Result<bool, Fault> {
        let is_primary = self.is_primary();
        let Some(extractor) = &mut self.extractor else {
            return Ok(false);
        };
        let mut matched = false;
        let outcome = extractor.read(line, |found| {
            if !self.rule.takes_row(found.row) {
                return Ok(());
            }
            matched = true;
            if let Some((how, reason)) = found.not_run.filter(|_| self.not_run.len() < MAX_METRICS)
            {
                let row = RowNotRun {
                    name: self.rule.name_of_row(found.row),
                    how,
                    reason: reason.to_owned(),
                };
                self.not_run.insert(found.row.to_owned(), row);
                return Ok(());
            }
            if let Some(on_reading) = self.setup.tracer {
                on_reading(Taken {
                    rule: self.index,
                    line,
                    found,
                });
            }
            let series = series_for(&mut self.series, found, self.rule)?;
            let shows_progress = series.shows_work(found);
            if is_primary {
                window.status(at, shows_progress);
            }
            self.needs_headings = !series.namesakes.is_full();
            if let Some(number) = found
                .number
                .filter(|_| self.needs_headings && shows_progress)
            {
                let label = found.label.text();
                let shown = if matches!(found.label, Label::Element(_)) {
                    &label
                } else {
                    line
                };
                series
                    .namesakes
                    .push(number.value, &label, shown, &mut self.heading);
            }
            series.push(at, found, line, window.contains(at))
        });
        if !matched && self.needs_headings {
            self.heading.push(line);
        }
        match outcome {
            Ok(()) => Ok(matched),
            Err(problem) => {
                // The problem's text quotes part of the line, which may hold a secret.
                let message = format!(
                    "cannot read `{}`: {}",
                    self.rule.title(),
                    secret::redact(&problem)
                );
                Err(Fault::failed(message).quoting(line))
            }
        }
    }

    pub fn finish(
        self,
        window: &Window,
        wall: Duration,
        values: &mut Figures,
    ) -> Result<(), Fault> {
        let is_timed_by_bench = matches!(self.rule.kind, MetricKind::Counter(_) | MetricKind::Wall);
        let common = Reading {
            better: self.rule.better,
            clock: if is_timed_by_bench {
                Clock::Ours
            } else {
                Clock::Program
            },
            ..Reading::default()
        };
        if matches!(self.rule.kind, MetricKind::Wall) {
            values.readings.push(Reading {
                name: self.rule.title().to_owned(),
                unit: "s".to_owned(),
                sample: Sample {
                    value: wall.as_secs_f64(),
                    ..Sample::default()
                },
                ..common
            });
            return Ok(());
        }
        for (row, series) in self
            .series
            .iter()
            .filter(|(row, _)| !self.not_run.contains_key(*row))
        {
            let name = self.rule.name_of_row(row);
            self.refuse_namesakes(&name, series, window)?;
            values.readings.push(Reading {
                sample: self.sample(&name, series)?,
                name,
                unit: series.unit_of_sample(),
                better: self
                    .rule
                    .better
                    .or((series.counting == Counting::Surely).then_some(Better::Lower)),
                may_be_zero: series.counting != Counting::No,
                flipped: series.flipped,
                stalled_for: window
                    .last_report()
                    .and_then(|end| series.pulse.stalled_for(end)),
                line: series.line.clone(),
                ..common.clone()
            });
            values.skipped += series.bad;
        }
        values.not_run.extend(self.not_run.into_values());
        Ok(())
    }

    /// Fails if the readings under `name` seem to come from different benchmarks. A recipe that
    /// sets `reduce` has declared them to be repeats, so it is not checked.
    fn refuse_namesakes(&self, name: &str, series: &Series, window: &Window) -> Result<(), Fault> {
        if self.rule.reduce.is_some() || self.rule.is_counter() {
            return Ok(());
        }
        let is_a_stream = window.timing != Timing::Whole || self.setup.recipe.runs_until_stopped();
        let Some(quoted) = series
            .namesakes
            .collision(&series.unit_of_sample(), is_a_stream)
        else {
            return Ok(());
        };
        let message = format!(
            "printed different rows that the recipe would pool as `{name}`.\n\
             Capture what tells them apart as (?P<name>…), in `pattern` or `section`, or use `json_name` or `format`.\n\
             If they are repeats of one, set reduce = \"median\". These collide:"
        );
        Err(Fault {
            quoted,
            ..Fault::failed(message)
        })
    }

    fn sample(&self, name: &str, series: &Series) -> Result<Sample, Fault> {
        if series.bad > 0 && series.bad >= series.good {
            let (bad, all) = (series.bad, series.bad + series.good);
            let advice = if series.may_be_a_count() {
                "; if it is a count, set kind = \"count\""
            } else {
                ""
            };
            let message = format!(
                "{bad} of its {all} readings of `{name}` are 0, negative, inf or not a number{advice}"
            );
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
    reading: &Found,
    rule: &MetricRule,
) -> Result<&'s mut Series, String> {
    // This fast path skips comparing two empty strings, which is surprisingly slow. Most metrics
    // have a single row with no name.
    if reading.row.is_empty() && all.first().is_some_and(|(row, _)| row.is_empty()) {
        return Ok(&mut all[0]);
    }
    if let Some(index) = all.get_index_of(reading.row) {
        return Ok(&mut all[index]);
    }
    if all.len() == MAX_METRICS {
        return Err(format!(
            "more than the limit of {MAX_METRICS} rows; does `name` capture something that changes?"
        ));
    }
    Ok(all
        .entry(reading.row.to_owned())
        .or_insert(Series::new(rule, reading.unit)))
}
