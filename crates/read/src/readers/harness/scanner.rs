//! Defines what bench needs in order to support a benchmark harness: a `Harness` that describes it
//! and a `HarnessScanner` that parses its output. Most harnesses can print either text or JSON, so
//! the output is parsed both ways at once.

use super::sheet::Sheet;
use crate::readers::documents::Documents;

/// A function that takes benchmark names, and returns the environment variable (name and value)
/// that makes a harness run only those benchmarks.
pub type Filter = fn(&[String]) -> (&'static str, String);

/// Describes a benchmark framework, such as Google Benchmark, whose output bench can parse.
pub struct Harness {
    /// The value of a metric's `format` key that selects this harness.
    pub name: &'static str,
    /// A regular expression for a line that the harness prints before its first result. When
    /// `bench init` sees that line, it knows that the program will exit by itself.
    pub opening: &'static str,
    /// Further columns that `bench init` adds as metrics if they are printed. Each is a pair of the
    /// column and the name for its metric.
    pub also: &'static [(&'static str, &'static str)],
    /// Advice for the user on making the harness print distinct names, when two rows share one.
    pub fuller_names: &'static str,
    pub filter: Option<Filter>,
    pub scanner: fn() -> Box<dyn Scanner>,
}

/// Parses one benchmark harness's output into a `ResultSheet`. Each launch uses two instances: one
/// receives every line of text, and the other every JSON document.
pub trait Scanner {
    fn line(&mut self, line: &str, sheet: &mut Sheet);

    /// Parses a JSON document found in the output. It may not be the harness's own, in which case
    /// it must be ignored.
    fn document(&mut self, _json: &str, _sheet: &mut Sheet) {}

    /// Writes any results that are still buffered to `sheet`. It is called at the end of the
    /// output.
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

/// Parses one launch's output from a benchmark harness both as text and as JSON, and keeps the JSON
/// results if there are any.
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

    /// Reads one line of output. Returns whether any result, or any error, has been found so far.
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
        // JSON is preferred because it has more digits and fuller names.
        if self.json.1.is_empty() {
            self.text.1
        } else {
            self.json.1
        }
    }
}

/// Starts a new scope in `sheet` if `line` is Cargo announcing the next benchmark binary.
/// `cargo bench` runs several in turn, and they may use the same benchmark names.
pub fn follow_cargo(line: &str, sheet: &mut Sheet) {
    let running = bench_core::regex!(r"^\s+Running .*?/deps/([\w-]+)-[0-9a-f]{16}");
    if line.starts_with(' ')
        && let Some(program) = running.captures(line)
    {
        sheet.enter(&program[1]);
    }
}

/// Splits a row of a Markdown table into its trimmed cells. Returns `None` for any other line.
pub fn cells(line: &str) -> Option<Vec<&str>> {
    let inside = line.trim().strip_prefix('|')?.strip_suffix('|')?;
    Some(inside.split('|').map(str::trim).collect())
}
