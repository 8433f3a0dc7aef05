//! Accumulates the readings of one metric in one launch, and reduces them to a single sample. A
//! program may print any number of readings, so memory is bounded by keeping a random subset.

use super::counts::MetricValueKind;
use super::extract::ParsedReading;
use super::name_collisions::NameCollisionDetector;
use super::row_stall::RowStallDetector;
use super::time_weighted;
use super::window::BURST_GAP;
use crate::recipe::{MetricKind, MetricRule, Reduction};
use bench_core::model::{Sample, units};
use bench_core::stats;
use std::time::Duration;

/// The most readings that are stored. Beyond this, the median comes from a random subset.
const MAX_KEPT_READINGS: usize = 8192;
/// A relative difference between mean and median that is too small to be worth recording.
const NEGLIGIBLE_MEAN_EXCESS: f64 = 0.001;

/// A sequence of values in time order, each with its time since the launch started.
pub type TimeSeries = Vec<(Duration, f64)>;

/// Measures how fast a cumulative count grows, from the arrival times of its first and last values.
#[derive(Debug, Clone, Copy, Default)]
pub struct TimedCounter {
    first: Option<(Duration, f64)>,
    last: Option<(Duration, f64)>,
}

impl TimedCounter {
    pub fn push(&mut self, at: Duration, count: f64) {
        // If several values arrive in one read, only the last was current at that time.
        match self.first {
            Some((first, _)) if first != at => self.last = Some((at, count)),
            _ => self.first = Some((at, count)),
        }
    }

    /// Returns how much the count grew, and over how many seconds. Returns `None` if all values
    /// arrived in one burst, because the arrival times of buffered output mean nothing.
    pub fn growth(&self) -> Option<(f64, f64)> {
        let ((start, from), (end, to)) = (self.first?, self.last?);
        (end >= start + BURST_GAP).then(|| (to - from, (end - start).as_secs_f64()))
    }
}

/// One usable number that a program printed, with its arrival time.
#[derive(Debug, Clone, Copy, Default)]
struct TimedReading {
    /// Its position among the usable readings, for restoring their order after random sampling.
    usable_index: u64,
    at: Duration,
    /// The time since the previous reading, whether or not that one was usable.
    gap: Duration,
    value: f64,
    /// The rounding step of the printed number. It is relative to `value`, except for a counter.
    rounding_step: f64,
}

/// Accumulates the numbers that a program prints for one row of a metric during one launch, and
/// reduces them to one sample.
#[derive(Debug, Default)]
pub struct ReadingSeries {
    is_counter: bool,
    reduce: Reduction,
    /// The base unit of the first usable reading. Later readings are converted to it.
    unit: Option<String>,
    /// Whether a later reading came in the reciprocal unit, such as `s/it` after `it/s`.
    pub unit_flipped: bool,
    /// The line of the first usable reading, for quoting in errors.
    pub first_line: String,
    /// The number of readings inside the window that were 0, negative, infinite or not a number.
    pub unusable_count: u64,
    pub last_unusable_line: String,
    /// The number of usable readings inside the window.
    pub usable_count: u64,
    /// A random subset of the usable readings (reservoir sampling). For a counter, it holds the
    /// rates between successive readings.
    kept: Vec<TimedReading>,
    random: fastrand::Rng,
    /// The result of applying `reduce` to all readings so far. It is not used for the median.
    running_result: TimedReading,
    counter: TimedCounter,
    latest: Option<TimedReading>,
    /// The number of usable readings outside the window.
    outside_window_count: u64,
    last_arrival: Option<Duration>,
    /// The number of zeros inside the window that followed a usable reading. For a rate, each means
    /// that the program stalled.
    zero_rate_count: u64,
    pub stall_detector: RowStallDetector,
    /// Whether a zero was rejected whose unit is neither a time nor a rate.
    has_non_timing_zero: bool,
    pub value_kind: MetricValueKind,
    pub collision_detector: NameCollisionDetector,
}

impl ReadingSeries {
    pub fn new(rule: &MetricRule, unit: &str) -> ReadingSeries {
        ReadingSeries {
            random: fastrand::Rng::with_seed(1),
            reduce: rule.reduce.unwrap_or_default(),
            is_counter: rule.is_counter(),
            value_kind: match rule.kind {
                MetricKind::ExactCount(_) => MetricValueKind::Count,
                MetricKind::CounterRate(_) => MetricValueKind::Measurement,
                _ => MetricValueKind::infer(rule.title(), unit, rule.better),
            },
            ..ReadingSeries::default()
        }
    }

    /// Whether this reading would show that the program is alive and working.
    pub fn shows_progress(&self, parsed: &ParsedReading) -> bool {
        let floor = if self.is_counter {
            self.latest.map_or(-1.0, |latest| latest.value)
        } else {
            0.0
        };
        parsed.number.is_some_and(|number| {
            (number.value.is_finite() && number.value > floor)
                || self.value_kind.is_valid_zero(number)
        })
    }

    /// Adds a reading that arrived `at` that time. Only those inside the measurement window
    /// contribute to the sample.
    pub fn push(
        &mut self,
        at: Duration,
        parsed: &ParsedReading,
        line: &str,
        in_window: bool,
    ) -> Result<(), String> {
        let is_usable =
            |value: f64| value.is_normal() && value > 0.0 || (value == 0.0 && self.is_counter);
        let gap = at.saturating_sub(self.last_arrival.replace(at).unwrap_or(at));
        let Some(number) = parsed
            .number
            .filter(|number| is_usable(number.value) || self.value_kind.is_valid_zero(*number))
        else {
            if in_window && self.latest.is_some() && parsed.number.is_some_and(|it| it.value == 0.0)
            {
                self.zero_rate_count += 1;
            }
            if in_window {
                let is_time_or_rate =
                    units::is_duration(parsed.unit) || units::is_rate(parsed.unit);
                self.has_non_timing_zero |=
                    !is_time_or_rate && parsed.number.is_some_and(|it| it.value == 0.0);
                self.unusable_count += 1;
                line.clone_into(&mut self.last_unusable_line);
            }
            return Ok(());
        };
        let mut reading = TimedReading {
            usable_index: self.usable_count,
            at,
            gap,
            value: number.value,
            rounding_step: self.value_kind.relative_step(number),
        };
        match &self.unit {
            None => {
                self.unit = Some(parsed.unit.to_owned());
                self.first_line = line.to_owned();
            }
            Some(unit) if unit == parsed.unit => {}
            Some(unit) if units::reciprocal(unit).as_deref() == Some(parsed.unit) => {
                reading.value = 1.0 / reading.value;
                self.unit_flipped = true;
            }
            Some(unit) => {
                return Err(format!(
                    "`{}` is another kind of unit than the `{unit}` before it",
                    parsed.unit
                ));
            }
        }
        let previous = self.latest.replace(reading);

        // A counter that has stopped growing is not treated as a stall, because that already lowers
        // its rate.
        self.stall_detector.record_reading(at, in_window);
        if !in_window {
            self.outside_window_count += 1;
            return Ok(());
        }
        self.usable_count += 1;
        if self.is_counter {
            return self.push_counter_value(
                TimedReading {
                    rounding_step: number.resolution,
                    ..reading
                },
                previous,
            );
        }
        self.push_value(reading);
        Ok(())
    }

    fn push_counter_value(
        &mut self,
        reading: TimedReading,
        previous: Option<TimedReading>,
    ) -> Result<(), String> {
        self.counter.push(reading.at, reading.value);
        self.running_result = reading;
        let Some(previous) = previous else {
            return Ok(());
        };
        if reading.value < previous.value {
            return Err(format!(
                "the counter fell from {}; kind = \"counter\" needs a count that only grows",
                previous.value
            ));
        }
        if reading.at > previous.at {
            self.keep(TimedReading {
                value: (reading.value - previous.value) / (reading.at - previous.at).as_secs_f64(),
                ..reading
            });
        }
        Ok(())
    }

    fn push_value(&mut self, reading: TimedReading) {
        let running = self.running_result;
        self.running_result = match self.reduce {
            _ if self.usable_count == 1 => reading,
            Reduction::Mean => TimedReading {
                value: running.value + (reading.value - running.value) / self.usable_count as f64,
                ..reading
            },
            Reduction::Max if running.value > reading.value => running,
            Reduction::Min if running.value < reading.value => running,
            _ => reading,
        };
        self.keep(reading);
    }

    /// Adds a reading to the stored random subset, by reservoir sampling.
    fn keep(&mut self, reading: TimedReading) {
        if self.kept.len() < MAX_KEPT_READINGS {
            self.kept.push(reading);
        } else if let Some(slot) = self
            .kept
            .get_mut(self.random.u64(..self.usable_count) as usize)
        {
            *slot = reading;
        }
    }

    fn kept_in_order(&self) -> Vec<TimedReading> {
        let mut kept = self.kept.clone();
        kept.sort_by_key(|reading| reading.usable_index);
        kept
    }

    /// Returns the relative difference between the readings' mean over time and `value`, the sample
    /// computed from the usable readings. It reveals stalls that a median hides.
    fn mean_excess(&self, value: f64) -> f64 {
        let are_durations = self.value_kind != MetricValueKind::Measurement
            || units::is_duration(self.unit.as_deref().unwrap_or_default());
        let mut mean = value;
        if self.reduce == Reduction::Median {
            let readings: Vec<_> = self
                .kept_in_order()
                .iter()
                .map(|it| (it.gap, it.value))
                .collect();
            mean = time_weighted::mean(&readings, value, are_durations).unwrap_or(value);
        }
        if !are_durations {
            mean *= self.usable_count as f64 / (self.usable_count + self.zero_rate_count) as f64;
        }
        let excess = mean / value - 1.0;
        if excess.is_finite() && excess.abs() >= NEGLIGIBLE_MEAN_EXCESS {
            excess.max(-0.999)
        } else {
            0.0
        }
    }

    /// Whether the rejected zeros could be valid values of a count that the recipe did not declare.
    pub fn may_be_a_count(&self) -> bool {
        self.has_non_timing_zero && self.value_kind == MetricValueKind::Measurement
    }

    pub fn time_series(&self) -> TimeSeries {
        self.kept_in_order()
            .iter()
            .map(|reading| (reading.at, reading.value))
            .collect()
    }

    /// Returns the reading as a sample if it was the only one and fell outside the window. A value
    /// that is printed just once, such as a start-up time, counts wherever it fell.
    pub fn sole_reading(&self) -> Option<Sample> {
        if self.outside_window_count != 1 || self.usable_count + self.unusable_count != 0 {
            return None;
        }
        let only = self.latest?;
        Some(Sample {
            value: only.value,
            step: only.rounding_step,
            ..Sample::default()
        })
    }

    pub fn unit_of_sample(&self) -> String {
        match (self.unit.as_deref().unwrap_or_default(), self.is_counter) {
            ("", true) => "1/s".to_owned(),
            (unit, true) => format!("{unit}/s"),
            (unit, false) => unit.to_owned(),
        }
    }

    /// Reduces the readings to a sample. Returns `None` if no usable one fell inside the window, or
    /// if a counter was not seen to grow.
    pub fn sample(&self) -> Option<Sample> {
        if self.usable_count == 0 {
            return None;
        }
        let mut sample = Sample {
            value: self.running_result.value,
            step: self.running_result.rounding_step,
            ..Sample::default()
        };
        if self.is_counter {
            let (growth, seconds) = self.counter.growth().filter(|(growth, _)| *growth > 0.0)?;
            sample.value = growth / seconds;
            // A whole count is exact; one such as 1.2M is rounded.
            sample.step = if self.running_result.rounding_step > 1.0 {
                self.running_result.rounding_step / growth
            } else {
                0.0
            };
        } else if self.reduce == Reduction::Median {
            sample.value = stats::median(self.kept.iter().map(|reading| reading.value));
            sample.step = stats::median(self.kept.iter().map(|reading| reading.rounding_step));
        }
        if matches!(self.reduce, Reduction::Median | Reduction::Mean)
            && self.value_kind != MetricValueKind::Count
        {
            let values: Vec<f64> = self.time_series().iter().map(|(_, value)| *value).collect();
            let trend = stats::trend(&values);
            sample.trend = if trend.is_finite() { trend } else { 0.0 };
            if !self.is_counter {
                sample.hidden = self.mean_excess(sample.value);
            }
        }
        Some(sample)
    }
}
