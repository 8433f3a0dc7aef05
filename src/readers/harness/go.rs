//! `go test -bench`, with or without `-json`. Each unit is a column.

use super::scanner::{Harness, Scanner};
use super::sheet::{Figure, Sheet};
use crate::model::NotRun;
use crate::regex;
use serde::Deserialize;

pub const HARNESS: Harness = Harness {
    also: &[("B/op", "bytes"), ("allocs/op", "allocs")],
    ..Harness::new::<Go>("go", r"\bgoos: ")
};

const USUAL: &str = "ns/op";

#[derive(Default)]
struct Go {
    /// With a slash at its end.
    package: String,
    /// What a benchmark prints itself can come between its name and its figures.
    name: Option<String>,
    /// `-json` gives a line in pieces.
    unfinished: String,
}

impl Scanner for Go {
    fn line(&mut self, line: &str, sheet: &mut Sheet) {
        let mut rest = line;
        if let Some(package) = line.strip_prefix("pkg: ") {
            self.package = format!("{}/", package.trim());
        } else if line.starts_with("Benchmark") {
            let (name, after) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
            self.name = Some(format!("{}{name}", self.package));
            rest = after;
        } else if let Some(outcome) = regex!(r"--- (FAIL|SKIP): (Benchmark\S*)").captures(line) {
            let how = if &outcome[1] == "SKIP" {
                NotRun::Skipped
            } else {
                NotRun::Failed
            };
            sheet.not_run(&format!("{}{}", self.package, &outcome[2]), how, "");
        }
        let figures =
            regex!(r"(?-u)(?:^|\s)[0-9]+(?:\s+-?[0-9][0-9.e+-]* [[:alpha:]%][[:graph:]]*)+\s*$");
        let Some(figures) = self
            .name
            .as_ref()
            .and_then(|_| figures.find(rest))
            .filter(|it| it.as_str().contains('/'))
        else {
            return;
        };
        // `-count` repeats a name, and Go itself numbers any other that would repeat.
        let mut row = sheet.repetition(&self.name.take().unwrap_or_default(), USUAL);
        let mut words = figures.as_str().split_whitespace().skip(1);
        while let (Some(value), Some(unit)) = (words.next(), words.next()) {
            row.put(unit, Figure::Printed(value, known_part(unit)));
        }
    }

    fn document(&mut self, json: &str, sheet: &mut Sheet) {
        let Ok(Event { output }) = serde_json::from_str(json) else {
            return;
        };
        self.unfinished += &output;
        if output.ends_with('\n') {
            for line in std::mem::take(&mut self.unfinished).lines() {
                sheet.quote(line);
                self.line(line, sheet);
            }
        }
    }

    /// A number that all names end in is GOMAXPROCS.
    fn end(&mut self, sheet: &mut Sheet) {
        let first = sheet
            .names()
            .next()
            .and_then(|name| regex!(r"-[0-9]+$").find(name));
        if let Some(ending) = first.map(|ending| ending.as_str().to_owned())
            && sheet.names().all(|name| name.ends_with(&ending))
        {
            sheet.strip_from_names(&ending);
            sheet
                .conditions
                .insert(format!("the names' ending={ending}"));
        }
    }
}

/// `ns/op` in `p99-ns/op`.
fn known_part(unit: &str) -> &str {
    unit.rsplit('-').next().unwrap_or(unit)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    output: String,
}
