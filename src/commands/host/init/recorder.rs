//! Records the output of the command that `bench init` runs. Some benchmarks report their speed for
//! ever, so this module also decides when enough has been seen and the command should be stopped.

use bench_core::text;
use bench_read::infer::guess::shows_progress;
use bench_read::infer::quantity::QuantityKind;
use bench_read::infer::rank::grouping_key;
use bench_read::infer::scan::SpeedAndTimeScanner;
use bench_read::output::{LineSplitter, OutputHandler};
use bench_read::readers::HARNESSES;
use bench_runner::console::TerminalStatusLine;
use regex::RegexSet;
use std::collections::HashMap;
use std::time::Duration;

/// A program that has printed a speed repeatedly, and is still running after this long, is assumed
/// to run until it is stopped.
const ENDLESS_AFTER: Duration = Duration::from_secs(20);
/// How many times a program must print the same kind of speed line to count as reporting it
/// repeatedly.
const MIN_ENDLESS_REPORTS: usize = 4;
pub const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// Collects the output lines of the command that `bench init` runs. It asks for the command to be
/// stopped if it times out, prints too much, or appears to run for ever.
pub struct OutputRecorder {
    pub lines: Vec<String>,
    /// The lines that were not redrawn, and what splits each of the two streams into those.
    lasting_lines: Vec<String>,
    lasting_splitters: [LineSplitter; 2],
    bytes: usize,
    scanner: SpeedAndTimeScanner,
    /// How many times each speed has been printed, by label, kind of unit and position in the line.
    /// Counting stops when one of them reaches `MIN_ENDLESS_REPORTS`.
    speed_line_counts: HashMap<(String, QuantityKind, usize), usize>,
    /// Whether the same speed line has been printed at least `MIN_ENDLESS_REPORTS` times.
    repeats_a_speed_line: bool,
    /// Matches the lines with which the known benchmark harnesses start their output.
    harness_openings: RegexSet,
    /// Whether the output shows that the command is a known benchmark harness.
    pub is_a_harness: bool,
    /// Whether the last speed line that was counted also had a percentage done or an ETA, which
    /// suggests that the program will end by itself.
    prints_percent_or_eta: bool,
    live_line: TerminalStatusLine,
    timeout: Duration,
}

impl OutputRecorder {
    pub fn new(timeout: Duration) -> OutputRecorder {
        OutputRecorder {
            lines: Vec::new(),
            lasting_lines: Vec::new(),
            lasting_splitters: [true; 2].map(LineSplitter::new),
            bytes: 0,
            scanner: SpeedAndTimeScanner::default(),
            speed_line_counts: HashMap::new(),
            repeats_a_speed_line: false,
            harness_openings: RegexSet::new(
                HARNESSES.iter().map(|harness| harness.opening_pattern),
            )
            .expect("the harnesses' patterns are valid"),
            is_a_harness: false,
            prints_percent_or_eta: false,
            live_line: TerminalStatusLine::default(),
            timeout,
        }
    }

    pub fn take_lasting_lines(&mut self) -> Vec<String> {
        for splitter in &mut self.lasting_splitters {
            splitter.flush(&mut |_, line| self.lasting_lines.push(line.to_owned()));
        }
        std::mem::take(&mut self.lasting_lines)
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_OUTPUT_BYTES
    }
}

impl OutputHandler for OutputRecorder {
    fn on_line(&mut self, _at: Duration, line: &str) {
        if self.is_full() {
            return;
        }
        self.live_line.set(&text::sanitise_line(line));
        self.bytes += line.len() + size_of::<String>();
        self.is_a_harness |= self.harness_openings.is_match(line);
        if !self.repeats_a_speed_line {
            for reading in self
                .scanner
                .scan_line(self.lines.len(), line)
                .iter()
                .filter(|reading| reading.kind.is_speed)
            {
                let count = self
                    .speed_line_counts
                    .entry(grouping_key(reading))
                    .or_default();
                *count += 1;
                self.repeats_a_speed_line |= *count >= MIN_ENDLESS_REPORTS;
                self.prints_percent_or_eta = shows_progress(line);
            }
        }
        self.lines.push(line.to_owned());
    }

    fn on_bytes(&mut self, stream: usize, bytes: &[u8]) {
        if !self.is_full() {
            let mut keep = |_, line: &str| self.lasting_lines.push(line.to_owned());
            self.lasting_splitters[stream].feed(Duration::ZERO, bytes, &mut keep);
        }
    }

    fn wants_stop(&mut self, now: Duration) -> bool {
        let is_endless =
            self.repeats_a_speed_line && !self.is_a_harness && !self.prints_percent_or_eta;
        now > self.timeout || self.is_full() || (now > ENDLESS_AFTER && is_endless)
    }
}
