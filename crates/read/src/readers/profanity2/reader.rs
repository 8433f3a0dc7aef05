//! Reads one launch of profanity2. Depending on the mode, its speed is the one that it prints, its
//! rounds of work timed by bench's clock, or an estimate from the matching addresses that it finds.
//! The last two do not depend on the program's own timer, which may differ between revisions.

use super::matches::AddressMatchChecker;
use super::options::{AddressMask, Profanity2MeasuringMode, Profanity2Options};
use crate::readers::generic::RecipeMetricsReader;
use crate::readers::launch_values::LaunchValues;
use crate::readers::reader::{Reader, ReaderSetup};
use crate::readers::series::{TimeSeries, TimedCounter};
use crate::readers::window::MeasurementWindow;
use bench_core::model::{LaunchError, LaunchPurpose, Sample, TimerSource};
use bench_core::text;
use std::time::Duration;

const MIN_MATCHES: f64 = 10.0;
/// The number of matches that an error message advises aiming for. Counting this many gives a
/// precision of about 3%.
const ENOUGH_MATCHES: f64 = 1000.0;
/// A launch fails once this many status lines show one GPU at 0 while another is working.
const DEAD_DEVICE_LINE_LIMIT: u32 = 3;

/// Reads the output of one launch of profanity2, a vanity address search, and measures its speed in
/// keys per second.
pub struct Profanity2Reader<'r> {
    /// Reads the speed that the program itself prints.
    printed_speed_reader: RecipeMetricsReader<'r>,
    options: Profanity2Options,
    /// Whether this launch is measured, as opposed to a priming or traced launch.
    is_measured: bool,
    /// Verifies the matching addresses. It is present only in exact mode.
    checker: Option<AddressMatchChecker>,
    /// The number of keys tried inside the window, inferred from the number of status lines.
    keys_done: f64,
    keys: TimedCounter,
    matches: TimedCounter,
    lines_with_a_dead_device: u32,
    /// Whether the program printed its `Mode:` line, which shows that it accepted its arguments.
    saw_mode: bool,
    /// Whether the program listed a GPU.
    saw_device: bool,
}

impl<'r> Profanity2Reader<'r> {
    pub fn new(setup: ReaderSetup<'r>, options: Profanity2Options) -> Profanity2Reader<'r> {
        let is_exact = options.mode == Profanity2MeasuringMode::Exact;
        Profanity2Reader {
            printed_speed_reader: RecipeMetricsReader::new(setup),
            is_measured: setup.purpose == LaunchPurpose::Measure,
            checker: is_exact.then(|| AddressMatchChecker::new(options.mask.clone(), options.key)),
            options,
            keys_done: 0.0,
            keys: TimedCounter::default(),
            matches: TimedCounter::default(),
            lines_with_a_dead_device: 0,
            saw_mode: false,
            saw_device: false,
        }
    }

    /// Handles a status line, such as `Total: 1.294 GH/s - GPU0: 1.294 GH/s`. It checks that no GPU
    /// has stopped, and updates the counts of keys and matches.
    fn read_status_line(&mut self, at: Duration, line: &str) -> Result<(), LaunchError> {
        let mut devices = 0;
        let mut dead_device = None;
        let mut is_any_working = false;
        let mut words = line.split_ascii_whitespace();
        while let Some(device) = words.find(|word| word.starts_with("GPU")) {
            devices += 1;
            let speed = words.next().unwrap_or_default();
            if speed.bytes().any(|digit| (b'1'..=b'9').contains(&digit)) {
                is_any_working = true;
            } else {
                dead_device = Some(device.trim_end_matches(':'));
            }
        }
        if is_any_working && let Some(device) = dead_device {
            self.lines_with_a_dead_device += 1;
            if self.lines_with_a_dead_device >= DEAD_DEVICE_LINE_LIMIT && self.is_measured {
                return Err(LaunchError::failed(format!(
                    "{device} dropped to 0 while the other devices went on"
                ))
                .quoting(line));
            }
        }
        // With N GPUs, profanity2 prints a status line after every N + 1 rounds of work.
        self.keys_done += f64::from(devices.max(1) + 1) * self.options.keys_per_round;
        self.keys.push(at, self.keys_done);
        // A round's matches are printed before its status line, so the matches between two status
        // lines come from a whole number of the program's rounds.
        if let Some(checker) = &self.checker {
            self.matches
                .push(at, (checker.printed + checker.unprinted) as f64);
        }
        Ok(())
    }
}

impl Reader for Profanity2Reader<'_> {
    fn read_line(
        &mut self,
        at: Duration,
        line: &str,
        window: &mut MeasurementWindow,
    ) -> Result<(), LaunchError> {
        let trimmed = line.trim_ascii_start();
        if trimmed.starts_with("Total:") {
            let is_status = self.printed_speed_reader.dispatch_line(at, line, window)?;
            return if is_status && window.contains(at) {
                self.read_status_line(at, line)
            } else {
                Ok(())
            };
        }
        self.saw_mode |= trimmed.starts_with("Mode:");
        self.saw_device |= trimmed.starts_with("GPU");
        self.checker
            .as_mut()
            .map_or(Ok(()), |checker| checker.check_line(line))
    }

    fn time_series(&self) -> Option<Vec<TimeSeries>> {
        self.printed_speed_reader.time_series()
    }

    fn explain_exit(&self) -> Option<String> {
        let cause = match (self.saw_mode, self.saw_device, self.options.mode) {
            _ if self.printed_speed_reader.time_series().is_some() => return None,
            (false, _, Profanity2MeasuringMode::Exact) => {
                "it did not take its arguments. A revision from before July 2026 has no --exact; use --mode leading or --mode rounds"
            }
            (true, false, _) => "it found no OpenCL device of type GPU",
            _ => return None,
        };
        Some(cause.to_owned())
    }

    fn finish(
        self: Box<Self>,
        window: &MeasurementWindow,
        wall: Duration,
    ) -> Result<LaunchValues, LaunchError> {
        let mut values = Box::new(self.printed_speed_reader).finish(window, wall)?;
        values.reader_counts = self.checker.map(AddressMatchChecker::finish).transpose()?;
        let primary = &mut values.samples[0];
        let speed_from_rounds = self.keys.growth().map(|(keys, seconds)| keys / seconds);
        let too_short =
            || LaunchError::failed("the window held too few status lines to time; raise --seconds");
        let mode = self.options.mode;
        primary.clock = if mode == Profanity2MeasuringMode::Leading {
            TimerSource::Program
        } else {
            TimerSource::Bench
        };
        values.printed_speed = Some(primary.sample.value);
        primary.sample = match mode {
            _ if !self.is_measured => primary.sample,
            Profanity2MeasuringMode::Leading => Sample {
                by_our_clock: speed_from_rounds,
                ..primary.sample
            },
            Profanity2MeasuringMode::Rounds => Sample {
                value: speed_from_rounds.ok_or_else(too_short)?,
                trend: primary.sample.trend,
                ..Sample::default()
            },
            Profanity2MeasuringMode::Exact => {
                let (count, seconds) = self.matches.growth().ok_or_else(too_short)?;
                if count < MIN_MATCHES {
                    return Err(too_few_matches(
                        &self.options.mask,
                        count,
                        seconds,
                        primary.sample.value,
                    ));
                }
                let value = count / seconds * self.options.mask.keys_per_match();
                Sample {
                    value,
                    events: Some(count as u64),
                    trend: primary.sample.trend,
                    ..Sample::default()
                }
            }
        };
        Ok(values)
    }
}

fn too_few_matches(mask: &AddressMask, count: f64, seconds: f64, speed: f64) -> LaunchError {
    let expected = speed * seconds / mask.keys_per_match();
    let found = format!(
        "too few matches: {count} in {} with the mask {}",
        text::seconds(seconds),
        mask.text
    );
    if expected > 10.0 * MIN_MATCHES {
        return LaunchError::wrong_output(format!(
            "{found}, where its own speed promises {expected:.0}; no mask or window will mend that kernel"
        ));
    }
    let shorter = AddressMask::for_match_rate(ENOUGH_MATCHES / seconds, speed);
    let seconds_with = |mask: &AddressMask| {
        (ENOUGH_MATCHES * mask.keys_per_match() / speed)
            .max(seconds)
            .ceil()
    };
    let (with_shorter, with_this) = (seconds_with(&shorter), seconds_with(mask));
    LaunchError::failed(format!(
        "{found}; use --mask {} --seconds {with_shorter}, or this mask with --seconds {with_this}",
        shorter.text
    ))
}
