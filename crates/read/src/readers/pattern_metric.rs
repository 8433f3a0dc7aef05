//! Reads one `[[metric]]` that is located by a pattern or a JSON path, or that is the wall time. It
//! groups the readings by row name and reduces each group to a sample. It also explains why a row
//! has no usable sample.

use super::capture_context::ReadingLabel;
use super::counts::MetricValueKind;
use super::extract::{ParsedReading, ReadingExtractor};
use super::json_documents::broken_json_cause;
use super::launch_values::{LaunchValues, NamedSample};
use super::name_collisions::PossibleBenchmarkHeading;
use super::reader::{MatchedReading, ReaderSetup};
use super::series::{ReadingSeries, TimeSeries};
use super::window::{MeasurementWindow, WindowMode};
use crate::recipe::{EndCondition, MetricKind, MetricRule};
use bench_core::model::{
    BetterDirection, LaunchAdvice, LaunchError, MAX_METRICS, RowNotRun, Sample, TimerSource, secret,
};
use indexmap::IndexMap;
use std::time::Duration;

/// In a list whose other rows come once each, a name that comes up to this often stands for
/// different rows. One that comes more often is a repeated measurement.
const MAX_NAMESAKES: u64 = 3;

/// Collects one launch's readings for a recipe metric that is located by a regular expression or a
/// JSON path, and reduces them to one sample per row name. It also handles wall-time metrics.
pub struct NonHarnessMetricReader<'r> {
    setup: ReaderSetup<'r>,
    rule_index: usize,
    rule: &'r MetricRule,
    /// `None` for a wall-time metric, which reads nothing from the output.
    extractor: Option<ReadingExtractor<'r>>,
    /// The readings of each row, keyed by the row's name.
    series: IndexMap<String, ReadingSeries>,
    not_run: IndexMap<String, RowNotRun>,
    heading: PossibleBenchmarkHeading,
    /// Whether the last reading's row is still being checked for name collisions, which requires
    /// the lines above each reading.
    needs_headings: bool,
}

impl<'r> NonHarnessMetricReader<'r> {
    pub fn new(setup: ReaderSetup<'r>, rule_index: usize) -> NonHarnessMetricReader<'r> {
        let rule = &setup.recipe.metrics[rule_index];
        NonHarnessMetricReader {
            setup,
            rule_index,
            rule,
            extractor: rule.source().map(ReadingExtractor::new),
            series: IndexMap::new(),
            not_run: IndexMap::new(),
            heading: PossibleBenchmarkHeading::default(),
            needs_headings: true,
        }
    }

    /// Whether this is the recipe's first metric, whose readings start and time the measurement
    /// window.
    fn is_first_metric(&self) -> bool {
        self.rule_index == 0
    }

    pub fn time_series(&self) -> Vec<TimeSeries> {
        self.series
            .values()
            .map(ReadingSeries::time_series)
            .collect()
    }

    /// Reads one line of output. Returns whether it held a reading of this metric.
    pub fn read(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<bool, LaunchError> {
        let is_first_metric = self.is_first_metric();
        let Some(extractor) = &mut self.extractor else {
            return Ok(false);
        };
        let mut matched = false;
        let outcome = extractor.read(line, |reading| {
            if !self.rule.includes_row(reading.row_name) {
                return Ok(());
            }
            matched = true;
            if let Some((how, reason)) =
                reading.not_run.filter(|_| self.not_run.len() < MAX_METRICS)
            {
                let row = RowNotRun {
                    name: self.rule.row_name(reading.row_name),
                    how,
                    reason: reason.to_owned(),
                };
                self.not_run.insert(reading.row_name.to_owned(), row);
                return Ok(());
            }
            if let Some(on_reading) = self.setup.on_reading {
                on_reading(MatchedReading {
                    rule_index: self.rule_index,
                    line,
                    reading,
                });
            }
            let series = series_for(&mut self.series, reading, self.rule)?;
            let shows_progress = series.shows_progress(reading);
            if is_first_metric {
                window.record_status_line(at, shows_progress);
            }
            self.needs_headings = !series.collision_detector.is_full();
            if let Some(number) = reading
                .number
                .filter(|_| self.needs_headings && shows_progress)
            {
                let label = reading.label.text();
                let shown = if matches!(reading.label, ReadingLabel::EnclosingJson(_)) {
                    &label
                } else {
                    line
                };
                series
                    .collision_detector
                    .push(number.value, &label, shown, &mut self.heading);
            }
            series.push(at, reading, line, window.contains(at))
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
                Err(LaunchError::failed(message).quoting(line))
            }
        }
    }

    pub fn finish(
        self,
        window: &MeasurementWindow,
        wall: Duration,
        values: &mut LaunchValues,
    ) -> Result<(), LaunchError> {
        let is_timed_by_bench = matches!(
            self.rule.kind,
            MetricKind::CounterRate(_) | MetricKind::Wall
        );
        let common = NamedSample {
            better: self.rule.better,
            clock: if is_timed_by_bench {
                TimerSource::Bench
            } else {
                TimerSource::Program
            },
            ..NamedSample::default()
        };
        if matches!(self.rule.kind, MetricKind::Wall) {
            values.samples.push(NamedSample {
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
            let name = self.rule.row_name(row);
            self.reject_name_collision(&name, series, window)?;
            values.samples.push(NamedSample {
                sample: self.sample(&name, series)?,
                name,
                unit: series.unit_of_sample(),
                better: self
                    .rule
                    .better
                    .or((series.value_kind == MetricValueKind::Count)
                        .then_some(BetterDirection::Lower)),
                may_be_zero: series.value_kind != MetricValueKind::Measurement,
                unit_flipped: series.unit_flipped,
                stalled_for: window
                    .last_report()
                    .and_then(|end| series.stall_detector.stalled_for(end)),
                reading_count: series.usable_count,
                line: series.first_line.clone(),
                ..common.clone()
            });
            values.unusable_readings += series.unusable_count;
        }
        values.not_run.extend(self.not_run.into_values());
        // A program that bench stops may be cut off in the middle of a document.
        let is_stopped = !matches!(self.setup.recipe.run.ends, EndCondition::Exit);
        match self.extractor.and_then(ReadingExtractor::into_json_error) {
            Some(error) if self.series.is_empty() || !is_stopped => {
                Err(LaunchError::failed(broken_json_cause(&error)))
            }
            _ => Ok(()),
        }
    }

    /// Fails if the readings under `name` seem to come from different benchmarks. A recipe that
    /// sets `reduce` has declared them to be repeats, so it is not checked.
    fn reject_name_collision(
        &self,
        name: &str,
        series: &ReadingSeries,
        window: &MeasurementWindow,
    ) -> Result<(), LaunchError> {
        if self.rule.reduce.is_some() || self.rule.is_counter() {
            return Ok(());
        }
        let runs_until_stopped =
            window.mode != WindowMode::WholeLaunch || self.setup.recipe.runs_until_stopped();
        let detector = &series.collision_detector;
        let is_an_odd_repeat = || {
            let single_rows = self.series.values().filter(|it| it.usable_count == 1);
            (2..=MAX_NAMESAKES).contains(&series.usable_count)
                && !runs_until_stopped
                && 2 * single_rows.count() > self.series.len()
        };
        let collision = detector.find_collision(&series.unit_of_sample(), runs_until_stopped);
        let Some(quoted) =
            collision.or_else(|| detector.differing_repeats().filter(|_| is_an_odd_repeat()))
        else {
            return Ok(());
        };
        let cause = format!("printed different rows that the recipe would pool as `{name}`");
        Err(LaunchError {
            quoted,
            ..LaunchError::failed(cause).advising(LaunchAdvice::CaptureRowNames)
        })
    }

    fn sample(&self, name: &str, series: &ReadingSeries) -> Result<Sample, LaunchError> {
        if series.unusable_count > 0 && series.unusable_count >= series.usable_count {
            let (unusable, total) = (
                series.unusable_count,
                series.unusable_count + series.usable_count,
            );
            let advice = if series.may_be_a_count() {
                "; if it is a count, set kind = \"count\""
            } else {
                ""
            };
            let message = format!(
                "{unusable} of its {total} readings of `{name}` are 0, negative, inf or not a number{advice}"
            );
            return Err(LaunchError::failed(message).quoting(&series.last_unusable_line));
        }
        if let Some(sample) = series.sample() {
            return Ok(sample);
        }
        if self.rule.is_counter() {
            return Err(LaunchError::failed(format!(
                "the counter `{name}` was not seen to grow; \
                 raise --seconds, or set terminal = true if the output is buffered"
            )));
        }
        match series.sole_reading() {
            Some(sample) if !self.is_first_metric() => Ok(sample),
            _ => Err(LaunchError::failed(format!(
                "no reading of `{name}` fell inside the window; raise --seconds or lower --warmup"
            ))),
        }
    }
}

/// Returns the series of the reading's row, creating it if the row is new.
fn series_for<'s>(
    by_row: &'s mut IndexMap<String, ReadingSeries>,
    reading: &ParsedReading,
    rule: &MetricRule,
) -> Result<&'s mut ReadingSeries, String> {
    // This fast path skips comparing two empty strings, which is surprisingly slow. Most metrics
    // have a single row with no name.
    if reading.row_name.is_empty() && by_row.first().is_some_and(|(row, _)| row.is_empty()) {
        return Ok(&mut by_row[0]);
    }
    if let Some(index) = by_row.get_index_of(reading.row_name) {
        return Ok(&mut by_row[index]);
    }
    if by_row.len() == MAX_METRICS {
        return Err(format!(
            "more than the limit of {MAX_METRICS} rows; does `name` capture something that changes?"
        ));
    }
    Ok(by_row
        .entry(reading.row_name.to_owned())
        .or_insert(ReadingSeries::new(rule, reading.unit)))
}
