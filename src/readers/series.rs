//! The readings of one metric in one launch, in bounded memory.

use super::counts::Counting;
use super::extract::Found;
use super::namesakes::Namesakes;
use super::over_time;
use super::pulse::Pulse;
use super::window::BURST;
use crate::model::{Sample, units};
use crate::recipe::{MetricKind, MetricRule, Reduce};
use crate::stats;
use std::time::Duration;

/// Past this many, the median is taken from a random sample of them.
const KEPT: usize = 8192;
/// A mean this close to the median is not worth a place in the record.
const NEGLIGIBLE: f64 = 0.001;

/// Readings with their times, in order.
pub type Trace = Vec<(Duration, f64)>;

/// A growing count, timed by when its values arrived.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counter {
    first: Option<(Duration, f64)>,
    last: Option<(Duration, f64)>,
}

impl Counter {
    pub fn push(&mut self, at: Duration, count: f64) {
        // Of the values that came in one read, only the last was current.
        match self.first {
            Some((first, _)) if first != at => self.last = Some((at, count)),
            _ => self.first = Some((at, count)),
        }
    }

    /// How much it grew, and in how many seconds. Values that all came in one burst were buffered, and time nothing.
    pub fn growth(&self) -> Option<(f64, f64)> {
        let ((start, from), (end, to)) = (self.first?, self.last?);
        (end >= start + BURST).then(|| (to - from, (end - start).as_secs_f64()))
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Kept {
    order: u64,
    at: Duration,
    /// Since the reading before it, of any worth.
    gap: Duration,
    value: f64,
    step: f64,
}

#[derive(Debug, Default)]
pub struct Series {
    is_counter: bool,
    reduce: Reduce,
    unit: Option<String>,
    pub flipped: bool,
    pub line: String,
    pub bad: u64,
    pub bad_line: String,
    pub good: u64,
    kept: Vec<Kept>,
    random: fastrand::Rng,
    /// What `reduce` has made of all readings so far, unless it is the median.
    running: Kept,
    counter: Counter,
    latest: Option<Kept>,
    outside: u64,
    last_heard: Option<Duration>,
    /// Rates of 0 after a usable reading.
    stalled: u64,
    pub pulse: Pulse,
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
    pub fn shows_work(&self, found: &Found) -> bool {
        let floor = if self.is_counter {
            self.latest.map_or(-1.0, |latest| latest.value)
        } else {
            0.0
        };
        found.number.is_some_and(|number| {
            (number.value.is_finite() && number.value > floor)
                || self.counting.is_a_true_zero(number)
        })
    }

    pub fn push(
        &mut self,
        at: Duration,
        found: &Found,
        line: &str,
        inside: bool,
    ) -> Result<(), String> {
        let usable =
            |value: f64| value.is_normal() && value > 0.0 || (value == 0.0 && self.is_counter);
        let gap = at.saturating_sub(self.last_heard.replace(at).unwrap_or(at));
        let Some(number) = found
            .number
            .filter(|number| usable(number.value) || self.counting.is_a_true_zero(*number))
        else {
            if inside && self.latest.is_some() && found.number.is_some_and(|it| it.value == 0.0) {
                self.stalled += 1;
            }
            if inside {
                let is_timed = units::is_duration(found.unit) || units::is_rate(found.unit);
                self.has_a_bare_zero |= !is_timed && found.number.is_some_and(|it| it.value == 0.0);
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
                self.unit = Some(found.unit.to_owned());
                self.line = line.to_owned();
            }
            Some(unit) if unit == found.unit => {}
            Some(unit) if units::reciprocal(unit).as_deref() == Some(found.unit) => {
                reading.value = 1.0 / reading.value;
                self.flipped = true;
            }
            Some(unit) => {
                return Err(format!(
                    "`{}` is another kind of unit than the `{unit}` before it",
                    found.unit
                ));
            }
        }
        let previous = self.latest.replace(reading);

        // A counter that stands still is timed as it is, and shows in its own rate.
        self.pulse.beat(at, inside);
        if !inside {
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

    /// By how much the mean over time differs from `value`, which was made of the usable readings.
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
        let hidden = mean / value - 1.0;
        if hidden.is_finite() && hidden.abs() >= NEGLIGIBLE {
            hidden.max(-0.999)
        } else {
            0.0
        }
    }

    /// Whether its zeros could be true values that the recipe does not own to.
    pub fn may_be_a_count(&self) -> bool {
        self.has_a_bare_zero && self.counting == Counting::No
    }

    pub fn trace(&self) -> Trace {
        self.in_order()
            .iter()
            .map(|reading| (reading.at, reading.value))
            .collect()
    }

    /// A figure that is printed just once, such as a start-up time, counts wherever it fell.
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
