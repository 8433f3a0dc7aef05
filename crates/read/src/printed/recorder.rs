//! Keeps the part of one launch's output that is compared between the sides, in bounded memory.

use super::trouble::{self, Trouble};
use bench_core::text::LastLines;

const FIRST_LINES_KEPT: usize = 1000;
const LAST_LINES_KEPT: usize = 200;
/// A longer line is data rather than a report, and is not compared.
const MAX_LINE_BYTES: usize = 4096;
const MAX_TROUBLES: usize = 64;

/// The first and last lines that a launch printed, and the signs of trouble in any of its lines.
/// Secrets in them are not hidden yet.
#[derive(Debug, Clone)]
pub struct PrintedOutput {
    first_lines: Vec<String>,
    last_lines: LastLines,
    pub(super) troubles: Vec<Trouble>,
}

impl Default for PrintedOutput {
    fn default() -> PrintedOutput {
        PrintedOutput {
            first_lines: Vec::new(),
            last_lines: LastLines::keeping(LAST_LINES_KEPT),
            troubles: Vec::new(),
        }
    }
}

impl PrintedOutput {
    pub fn push(&mut self, line: &str) {
        if line.len() > MAX_LINE_BYTES {
            return;
        }
        if self.first_lines.len() < FIRST_LINES_KEPT {
            self.first_lines.push(line.to_owned());
        } else {
            self.last_lines.push(line);
        }
        if self.troubles.len() < MAX_TROUBLES {
            for found in trouble::find(line) {
                match self.troubles.iter_mut().find(|it| it.key == found.key) {
                    Some(known) if known.count < found.count => *known = found,
                    Some(_) => {}
                    None => self.troubles.push(found),
                }
            }
        }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        let first = self.first_lines.iter().map(String::as_str);
        first.chain(self.last_lines.lines())
    }
}
