//! Accumulates the readings of one metric in one launch, and reduces them to a single sample. A
//! program may print any number of readings, so memory is bounded by keeping a random subset.

use super::counts::Counting;
use super::extract::Found;
use super::namesakes::Namesakes;
use super::over_time;
use super::pulse::Pulse;
use super::window::BURST;
use crate::recipe::{MetricKind, MetricRule, Reduce};
use bench_core::model::{Sample, units};
use bench_core::stats;
use std::time::Duration;

/// The most readings that are stored. Beyond this, the median comes from a random subset.
const KEPT: usize = 8192;
/// A relative difference between mean and median that is too small to be worth recording.
const NEGLIGIBLE: f64 = 0.001;

/// A sequence of values in time order, each with its time since the launch started.
pub type Trace = Vec<(Duration, f64)>;

/// Measures how fast a cumulative count grows, from the arrival times of its first and last values.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counter {
    first: Option<(Duration, f64)>,
    last: Option<(Duration, f64)>,
}

impl Counter {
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
        (end >= start + BURST).then(|| (to - from, (end - start).as_secs_f64()))
    }
}

/// One usable number that a program printed, with its arrival time.
#[derive(Debug, Clone, Copy, Default)]
struct Kept {
    /// Its position among the usable readings, for restoring their order after random sampling.
    order: u64,
    at: Duration,
    /// The time since the previous reading, whether or not that one was usable.
    gap: Duration,
    value: f64,
    /// The rounding step of the printed number. It is relative to `value`, except for a counter.
    step: f64,
}

/// Accumulates the numbers that a program prints for one row of a metric during one launch, and
/// reduces them to one sample.
#[derive(Debug, Default)]
pub struct Series {
    is_counter: bool,
    reduce: Reduce,
    /// The base unit of the first usable reading. Later readings are converted to it.
    unit: Option<String>,
    /// Whether a later reading came in the reciprocal unit, such as `s/it` after `it/s`.
    pub flipped: bool,
    /// The line of the first usable reading, for quoting in errors.
    pub line: String,
    /// The number of readings inside the window that were 0, negative, infinite or not a number.
    pub bad: u64,
    pub bad_line: String,
    /// The number of usable readings inside the window.
    pub good: u64,
    /// A random subset of the usable readings (reservoir sampling). For a counter, it holds the
    /// rates between successive readings.
    kept: Vec<Kept>,
    random: fastrand::Rng,
    /// The result of applying `reduce` to all readings so far. It is not used for the median.
    running: Kept,
    counter: Counter,
    latest: Option<Kept>,
    /// The number of usable readings outside the window.
    outside: u64,
    last_heard: Option<Duration>,
    /// The number of zeros inside the window that followed a usable reading. For a rate, each means
    /// that the program stalled.
    stalled: u64,
    pub pulse: Pulse,
    /// Whether a zero was rejected whose unit is neither a time nor a rate.
    has_a_bare_zero: bool,
    pub counting: Counting,
    pub namesakes: Namesakes,
}

impl Series {
    pub fn new(rule: &MetricRule, unit: &str) -> Series {
        Series {
            random: fastrand::Rng::with_seed(1),
            reduce: rule.reduce.unwrap_or_default(),
            is_counter: rule.is_counter(),
            counting: match rule.kind {
                MetricKind::Count(_) => Counting::Surely,
                MetricKind::Counter(_) => Counting::No,
                _ => Counting::of(rule.title(), unit, rule.better),
            },
            ..Series::default()
        }
    }

    /// Whether this reading would show that the program is alive and working.
    pub fn shows_work(&self, parsed: &Found) -> bool {
        let floor = if self.is_counter {
            self.latest.map_or(-1.0, |latest| latest.value)
        } else {
            0.0
        };
        parsed.number.is_some_and(|number| {
            (number.value.is_finite() && number.value > floor)
                || self.counting.is_a_true_zero(number)
        })
    }

    /// Adds a reading that arrived `at` that time. Only those inside the measurement window
    /// contribute to the sample.
    pub fn push(
        &mut self,
        at: Duration,
        parsed: &Found,
        line: &str,
        in_window: bool,
    ) -> Result<(), String> {
        let usable =
            |value: f64| value.is_normal() && value > 0.0 || (value == 0.0 && self.is_counter);
        let gap = at.saturating_sub(self.last_heard.replace(at).unwrap_or(at));
        let Some(number) = parsed
            .number
            .filter(|number| usable(number.value) || self.counting.is_a_true_zero(*number))
        else {
            if in_window && self.latest.is_some() && parsed.number.is_some_and(|it| it.value == 0.0)
            {
                self.stalled += 1;
            }
            if in_window {
                let is_timed = units::is_duration(parsed.unit) || units::is_rate(parsed.unit);
                self.has_a_bare_zero |=
                    !is_timed && parsed.number.is_some_and(|it| it.value == 0.0);
                self.bad += 1;
                line.clone_into(&mut self.bad_line);
            }
            return Ok(());
        };
        let mut reading = Kept {
            order: self.good,
            at,
            gap,
            value: number.value,
            step: self.counting.relative_step(number),
        };
        match &self.unit {
            None => {
                self.unit = Some(parsed.unit.to_owned());
                self.line = line.to_owned();
            }
            Some(unit) if unit == parsed.unit => {}
            Some(unit) if units::reciprocal(unit).as_deref() == Some(parsed.unit) => {
                reading.value = 1.0 / reading.value;
                self.flipped = true;
            }
            Some(unit) => {
                return Err(format!(
                    "`{}` is another kind of unit than the `{unit}` before it",
                    parsed.unit
                ));
            }
        }
        let previous = self.latest.replace(reading);

        // A counter that has stopped growing still counts as reporting here, because the standstill
        // already lowers its rate.
        self.pulse.beat(at, in_window);
        if !in_window {
            self.outside += 1;
            return Ok(());
        }
        self.good += 1;
        if self.is_counter {
            return self.count(
                Kept {
                    step: number.step,
                    ..reading
                },
                previous,
            );
        }
        self.read(reading);
        Ok(())
    }

    fn count(&mut self, reading: Kept, previous: Option<Kept>) -> Result<(), String> {
        self.counter.push(reading.at, reading.value);
        self.running = reading;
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
            self.keep(Kept {
                value: (reading.value - previous.value) / (reading.at - previous.at).as_secs_f64(),
                ..reading
            });
        }
        Ok(())
    }

    fn read(&mut self, reading: Kept) {
        let running = self.running;
        self.running = match self.reduce {
            _ if self.good == 1 => reading,
            Reduce::Mean => Kept {
                value: running.value + (reading.value - running.value) / self.good as f64,
                ..reading
            },
            Reduce::Max if running.value > reading.value => running,
            Reduce::Min if running.value < reading.value => running,
            _ => reading,
        };
        self.keep(reading);
    }

    fn keep(&mut self, reading: Kept) {
        if self.kept.len() < KEPT {
            self.kept.push(reading);
        } else if let Some(slot) = self.kept.get_mut(self.random.u64(..self.good) as usize) {
            *slot = reading;
        }
    }

    fn in_order(&self) -> Vec<Kept> {
        let mut kept = self.kept.clone();
        kept.sort_by_key(|reading| reading.order);
        kept
    }

    /// Returns the relative difference between the readings' mean over time and `value`, the sample
    /// computed from the usable readings. It reveals stalls that a median hides.
    fn hidden(&self, value: f64) -> f64 {
        let are_durations = self.counting != Counting::No
            || units::is_duration(self.unit.as_deref().unwrap_or_default());
        let mut mean = value;
        if self.reduce == Reduce::Median {
            let readings: Vec<_> = self
                .in_order()
                .iter()
                .map(|it| (it.gap, it.value))
                .collect();
            mean = over_time::mean(&readings, value, are_durations).unwrap_or(value);
        }
        if !are_durations {
            mean *= self.good as f64 / (self.good + self.stalled) as f64;
        }
        let excess = mean / value - 1.0;
        if excess.is_finite() && excess.abs() >= NEGLIGIBLE {
            excess.max(-0.999)
        } else {
            0.0
        }
    }

    /// Whether the rejected zeros could be valid values of a count that the recipe did not declare.
    pub fn may_be_a_count(&self) -> bool {
        self.has_a_bare_zero && self.counting == Counting::No
    }

    pub fn trace(&self) -> Trace {
        self.in_order()
            .iter()
            .map(|reading| (reading.at, reading.value))
            .collect()
    }

    /// Returns the reading as a sample if it was the only one and fell outside the window. A value
    /// that is printed just once, such as a start-up time, counts wherever it fell.
    pub fn sole_reading(&self) -> Option<Sample> {
        if self.outside != 1 || self.good + self.bad != 0 {
            return None;
        }
        let only = self.latest?;
        Some(Sample {
            value: only.value,
            step: only.step,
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

    pub fn sample(&self) -> Option<Sample> {
        if self.good == 0 {
            return None;
        }
        let mut sample = Sample {
            value: self.running.value,
            step: self.running.step,
            ..Sample::default()
        };
        if self.is_counter {
            let (growth, seconds) = self.counter.growth().filter(|(growth, _)| *growth > 0.0)?;
            sample.value = growth / seconds;
            // A whole count is exact; one such as 1.2M is rounded.
            sample.step = if self.running.step > 1.0 {
                self.running.step / growth
            } else {
                0.0
            };
        } else if self.reduce == Reduce::Median {
            sample.value = stats::median(self.kept.iter().map(|reading| reading.value));
            sample.step = stats::median(self.kept.iter().map(|reading| reading.step));
        }
        if matches!(self.reduce, Reduce::Median | Reduce::Mean) && self.counting != Counting::Surely
        {
            let values: Vec<f64> = self.trace().iter().map(|(_, value)| *value).collect();
            let trend = stats::trend(&values);
            sample.trend = if trend.is_finite() { trend } else { 0.0 };
            if !self.is_counter {
                sample.hidden = self.hidden(sample.value);
            }
        }
        Some(sample)
    }
}
