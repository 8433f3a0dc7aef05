//! Parses the output of `hashcat -b`, with or without `--machine-readable`. Each hash mode is a
//! row, whose value is the total speed of all devices.

use super::scanner::{Harness, Scanner};
use super::sheet::{Figure, Sheet};
use bench_core::model::NotRun;
use bench_core::model::units::{self, Number};
use bench_core::regex;

pub const HARNESS: Harness =
    Harness::new::<Hashcat>("hashcat", r"^hashcat \(.*benchmark mode|^# version: v\d");

const USUAL: &str = "speed";

/// Parses the output of hashcat's benchmark mode.
#[derive(Default)]
struct Hashcat {
    /// The hash mode whose speeds are being read.
    mode: String,
    /// Each device's number and its speed in the current hash mode. The number `*` marks the total.
    devices: Vec<(String, Number)>,
    /// The latest line with a speed, or the line that says why the hash mode was skipped.
    line: String,
}

impl Scanner for Hashcat {
    fn line(&mut self, line: &str, sheet: &mut Sheet) {
        let heading =
            regex!(r"^(?:\* Hash-Mode|Hashmode:) (\d+.*?)(?: [\[(]Iterations: \d+[\])])?\s*$");
        let machine_readable = regex!(r"^([0-9]+):([0-9]+):-?[0-9]+:-?[0-9]+:[0-9.]+:([0-9]+)\s*$");
        if let Some(heading) = heading.captures(line) {
            self.end(sheet);
            self.mode = heading[1].to_owned();
        } else if let Some(fields) = machine_readable.captures(line) {
            if fields[2] != self.mode {
                self.end(sheet);
                self.mode = fields[2].to_owned();
            }
            self.take(&fields[1], &fields[3], line, sheet);
        } else if self.mode.is_empty() {
        } else if let Some(speed) =
            regex!(r"^Speed\.(?:Dev\.)?#([0-9]+|\*)\.*: *([0-9.]+ \w?H/s)").captures(line)
        {
            self.take(&speed[1], &speed[2], line, sheet);
        } else if line.contains("self-test failed") {
            sheet.not_run(&self.mode, NotRun::Failed, line);
        } else if line.contains("Skipping") && self.devices.is_empty() {
            self.line = line.to_owned();
        }
    }

    fn end(&mut self, sheet: &mut Sheet) {
        let (devices, line) = (
            std::mem::take(&mut self.devices),
            std::mem::take(&mut self.line),
        );
        if devices.is_empty() {
            if !self.mode.is_empty() {
                sheet.not_run(&self.mode, NotRun::Skipped, &line);
            }
            return;
        }
        let sum = |part: fn(&Number) -> f64| devices.iter().map(|(_, speed)| part(speed)).sum();
        let total = match devices.iter().find(|(device, _)| device == "*") {
            Some((_, total)) => *total,
            None => Number {
                value: sum(|it| it.value),
                step: sum(|it| it.step),
            },
        };
        sheet.quote(&line);
        sheet
            .row(&self.mode, USUAL)
            .put(USUAL, Figure::Rounded(total, "H/s"));
    }
}

impl Hashcat {
    fn take(&mut self, device: &str, speed: &str, line: &str, sheet: &mut Sheet) {
        if self.devices.iter().any(|(earlier, _)| earlier == device) {
            self.end(sheet);
        }
        self.devices
            .extend(units::parse(speed).map(|speed| (device.to_owned(), speed)));
        line.clone_into(&mut self.line);
    }
}
