//! What a harness's reader must do.

use super::sheet::Sheet;
use crate::readers::documents::Documents;

/// Gives the variable, and its value, that make a harness run only the rows with these names.
pub type Filter = fn(&[String]) -> (&'static str, String);

pub struct Harness {
    /// What a metric's `format` calls it.
    pub name: &'static str,
    /// A line that it prints before its first result. A program that prints it will end by itself.
    pub opening: &'static str,
    /// Columns that `bench init` adds where they are printed, each with a name for its metric.
    pub also: &'static [(&'static str, &'static str)],
    /// How to make it print names that differ.
    pub fuller_names: &'static str,
    pub filter: Option<Filter>,
    pub scanner: fn() -> Box<dyn Scanner>,
}

/// One gets all the lines, and another all the JSON documents.
pub trait Scanner {
    fn line(&mut self, line: &str, sheet: &mut Sheet);

    /// It may be another program's.
    fn document(&mut self, _json: &str, _sheet: &mut Sheet) {}

    fn end(&mut self, _sheet: &mut Sheet) {}
}

impl Harness {
    pub const fn new<S: Scanner + Default + 'static>(
        name: &'static str,
        opening: &'static str,
    ) -> Harness {
        Harness {
            name,
            opening,
            also: &[],
            fuller_names: "give them different names",
            filter: None,
            scanner: || Box::new(S::default()),
        }
    }

    pub fn has_rows_in<'l>(&self, mut lines: impl Iterator<Item = &'l str>) -> bool {
        let mut scan = Scan::new(self, None);
        lines.any(|line| scan.line(line) == Ok(true)) || !scan.finish().is_empty()
    }
}

/// One launch's output, read as text and as JSON at once.
pub struct Scan {
    text: (Box<dyn Scanner>, Sheet),
    json: (Box<dyn Scanner>, Sheet),
    documents: Documents,
}

impl Scan {
    pub fn new(harness: &Harness, column: Option<&String>) -> Scan {
        let blank = || ((harness.scanner)(), Sheet::new(column.cloned()));
        Scan {
            text: blank(),
            json: blank(),
            documents: Documents::default(),
        }
    }

    /// Returns whether there is a row yet.
    pub fn line(&mut self, line: &str) -> Result<bool, String> {
        let (scanner, sheet) = &mut self.text;
        sheet.quote(line);
        scanner.line(line, sheet);
        if let Some(document) = self.documents.line(line)? {
            let (scanner, sheet) = &mut self.json;
            scanner.document(&document, sheet);
        }
        Ok(!self.text.1.is_empty() || !self.json.1.is_empty())
    }

    pub fn finish(mut self) -> Sheet {
        for (scanner, sheet) in [&mut self.text, &mut self.json] {
            scanner.end(sheet);
        }
        // JSON has more digits and fuller names.
        if self.json.1.is_empty() {
            self.text.1
        } else {
            self.json.1
        }
    }
}

/// `cargo bench` runs one program after another, and each may use the same names.
pub fn follow_cargo(line: &str, sheet: &mut Sheet) {
    let running = crate::regex!(r"^\s+Running .*?/deps/([\w-]+)-[0-9a-f]{16}");
    if line.starts_with(' ')
        && let Some(program) = running.captures(line)
    {
        sheet.enter(&program[1]);
    }
}

/// Those of a line of a Markdown table.
pub fn cells(line: &str) -> Option<Vec<&str>> {
    let inside = line.trim().strip_prefix('|')?.strip_suffix('|')?;
    Some(inside.split('|').map(str::trim).collect())
}
