//! Parses the console output of Catch2's `BENCHMARK`. Each benchmark takes three lines, and its mean
//! is on the line below its name. A long name begins on the lines above.

use super::scanner::{Harness, HarnessScanner};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::regex;

pub const HARNESS: Harness =
    Harness::new::<Catch2Scanner>("catch2", r"^benchmark name +samples +iterations");

/// Where in the output the scanner is.
#[derive(Default, Clone, Copy, PartialEq)]
enum Catch2Position {
    #[default]
    OutsideATable,
    TableHeading,
    Name,
    Mean,
    Deviation,
}

#[derive(Default)]
struct Catch2Scanner {
    position: Catch2Position,
    /// Whether the mean is on the name's line, as it is with `--benchmark-no-analysis`.
    is_mean_beside_name: bool,
    /// The lines so far of a benchmark's name, or of the text that follows a rule.
    words: String,
    /// The text between the last two rules, which names a test case and its sections.
    title: String,
}

const MAX_NAME_BYTES: usize = 1000;

impl Catch2Scanner {
    fn add_words(&mut self, text: &str) {
        if self.words.len() < MAX_NAME_BYTES {
            self.words = format!("{} {}", self.words, text.trim()).trim().to_owned();
        }
    }

    fn put_mean(&mut self, mean: &str, sheet: &mut ResultSheet) {
        let name = std::mem::take(&mut self.words);
        (sheet.new_row(&name, "mean")).put("mean", HarnessValue::Printed(mean, ""));
    }
}

impl HarnessScanner for Catch2Scanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        use Catch2Position::*;
        let first_line = regex!(r"^(.*?) +\d+ +\d+ +([\d.e+-]+ [num]?s|[\d.]+ m) *$");
        let three_times = regex!(r"^ +([\d.e+-]+ \w+)(?: +[\d.e+-]+ \w+){2} *$");
        if regex!(r"^benchmark name +samples +iterations").is_match(line) {
            (self.position, self.is_mean_beside_name) = (TableHeading, line.contains("mean"));
            sheet.enter_scope(&self.title);
        } else if regex!(r"^(?:-{40,}|={40,})$").is_match(line) {
            let words = std::mem::take(&mut self.words);
            match self.position {
                TableHeading => self.position = Name,
                _ => (self.position, self.title) = (OutsideATable, words),
            }
        } else if self.position == Name
            && let Some(first) = first_line.captures(line)
        {
            self.add_words(&first[1]);
            match self.is_mean_beside_name {
                true => self.put_mean(&first[2], sheet),
                false => self.position = Mean,
            }
        } else if self.position == Mean
            && let Some(times) = three_times.captures(line)
        {
            // Catch2 writes `m` for minutes.
            let minutes = times[1].strip_suffix(" m").map(|it| format!("{it} min"));
            self.put_mean(minutes.as_deref().unwrap_or(&times[1]), sheet);
            self.position = Deviation;
        } else if self.position == Deviation {
            self.position = Name;
        } else if [OutsideATable, Name].contains(&self.position) {
            self.add_words(line);
        }
    }
}
