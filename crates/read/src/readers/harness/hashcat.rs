//! Parses the output of `hashcat -b`, with or without `--machine-readable`. Each hash mode is a
//! row, whose value is the total speed of all devices.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::NotRunKind;
use bench_core::model::units::{self, PrintedNumber};
use bench_core::regex;

pub const HARNESS: Harness =
    Harness::new::<HashcatScanner>("hashcat", r"^hashcat \(.*benchmark mode|^# version: v\d");

const DEFAULT_COLUMN: &str = "speed";

/// Parses the output of hashcat's benchmark mode.
#[derive(Default)]
struct HashcatScanner {
    /// The hash mode whose speeds are being read.
    hash_mode: String,
    /// Each device's number and its speed in the current hash mode. The number `*` marks the total.
    device_speeds: Vec<(String, PrintedNumber)>,
    /// The latest line with a speed, or the line that says why the hash mode was skipped.
    line_to_quote: String,
}

impl HarnessScanner for HashcatScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        let heading =
            regex!(r"^(?:\* Hash-Mode|Hashmode:) (\d+.*?)(?: [\[(]Iterations: \d+[\])])?\s*$");
        let machine_readable = regex!(r"^([0-9]+):([0-9]+):-?[0-9]+:-?[0-9]+:[0-9.]+:([0-9]+)\s*$");
        if let Some(heading) = heading.captures(line) {
            self.flush(sheet);
            self.hash_mode = heading[1].to_owned();
        } else if let Some(fields) = machine_readable.captures(line) {
            if fields[2] != self.hash_mode {
                self.flush(sheet);
                self.hash_mode = fields[2].to_owned();
            }
            self.add_device_speed(&fields[1], &fields[3], line, sheet);
        } else if self.hash_mode.is_empty() {
            // Lines before the first hash mode hold no results.
        } else if let Some(speed) =
            regex!(r"^Speed\.(?:Dev\.)?#([0-9]+|\*)\.*: *([0-9.]+ \w?H/s)").captures(line)
        {
            self.add_device_speed(&speed[1], &speed[2], line, sheet);
        } else if line.contains("self-test failed") {
            sheet.mark_not_run(&self.hash_mode, NotRunKind::Failed, line);
        } else if line.contains("Skipping") && self.device_speeds.is_empty() {
            self.line_to_quote = line.to_owned();
        }
    }

    fn flush(&mut self, sheet: &mut ResultSheet) {
        let (devices, line) = (
            std::mem::take(&mut self.device_speeds),
            std::mem::take(&mut self.line_to_quote),
        );
        if devices.is_empty() {
            if !self.hash_mode.is_empty() {
                sheet.mark_not_run(&self.hash_mode, NotRunKind::Skipped, &line);
            }
            return;
        }
        let sum =
            |part: fn(&PrintedNumber) -> f64| devices.iter().map(|(_, speed)| part(speed)).sum();
        let total = match devices.iter().find(|(device, _)| device == "*") {
            Some((_, total)) => *total,
            None => PrintedNumber {
                value: sum(|it| it.value),
                resolution: sum(|it| it.resolution),
            },
        };
        sheet.set_current_line(&line);
        sheet
            .new_row(&self.hash_mode, DEFAULT_COLUMN)
            .put(DEFAULT_COLUMN, HarnessValue::Rounded(total, "H/s"));
    }
}

impl HashcatScanner {
    fn add_device_speed(&mut self, device: &str, speed: &str, line: &str, sheet: &mut ResultSheet) {
        if self
            .device_speeds
            .iter()
            .any(|(earlier, _)| earlier == device)
        {
            self.flush(sheet);
        }
        self.device_speeds
            .extend(units::parse(speed).map(|speed| (device.to_owned(), speed)));
        line.clone_into(&mut self.line_to_quote);
    }
}
