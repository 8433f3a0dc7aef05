//! Defines what bench needs in order to support a benchmark harness: a `Harness` that describes it
//! and a `HarnessScanner` that parses its output. Most harnesses can print either text or JSON, so
//! the output is parsed both ways at once.

use super::sheet::ResultSheet;
use crate::readers::json_documents::{JsonDocumentFinder, broken_json_cause};

/// A function that takes benchmark names, and returns the environment variable (name and value)
/// that makes a harness run only those benchmarks.
pub type HarnessRowFilter = fn(&[String]) -> (&'static str, String);

/// Describes a benchmark framework, such as Google Benchmark, whose output bench can parse.
pub struct Harness {
    /// The value of a metric's `format` key that selects this harness.
    pub name: &'static str,
    /// A regular expression for a line that the harness prints before its first result. When
    /// `bench init` sees that line, it knows that the program will exit by itself.
    pub opening_pattern: &'static str,
    /// Further columns that `bench init` adds as metrics if they are printed. Each is a pair of the
    /// column and the name for its metric.
    pub extra_column_metric_names: &'static [(&'static str, &'static str)],
    /// Advice for the user on making the harness print distinct names, when two rows share one.
    pub duplicate_name_advice: &'static str,
    /// A pattern for a line of output, and what `bench init` advises if it sees one.
    pub advice_if_printed: Option<(&'static str, &'static str)>,
    pub row_filter: Option<HarnessRowFilter>,
    pub new_scanner: fn() -> Box<dyn HarnessScanner>,
}

/// Parses one benchmark harness's output into a `ResultSheet`. Each launch uses two instances: one
/// receives every line of text, and the other every JSON document.
pub trait HarnessScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet);

    /// Parses a JSON document found in the output. It may not be the harness's own, so an error is
    /// reported only if that explains why there are no results.
    fn scan_document(&mut self, _json: &str, _sheet: &mut ResultSheet) -> serde_json::Result<()> {
        Ok(())
    }

    /// Writes any results that are still buffered to `sheet`. It is called at the end of the
    /// output.
    fn flush(&mut self, _sheet: &mut ResultSheet) {}
}

impl Harness {
    pub const fn new<S: HarnessScanner + Default + 'static>(
        name: &'static str,
        opening_pattern: &'static str,
    ) -> Harness {
        Harness {
            name,
            opening_pattern,
            extra_column_metric_names: &[],
            duplicate_name_advice: "give them different names",
            advice_if_printed: None,
            row_filter: None,
            new_scanner: || Box::new(S::default()),
        }
    }

    pub fn has_rows_in<'l>(&self, mut lines: impl Iterator<Item = &'l str>) -> bool {
        let mut parser = HarnessOutputParser::new(self, None);
        if lines.any(|line| parser.read_line(line) == Ok(true)) {
            return true;
        }
        parser.flush();
        !parser.results().is_empty()
    }
}

/// Parses one launch's output from a benchmark harness both as text and as JSON, and keeps the JSON
/// results if there are any.
pub struct HarnessOutputParser {
    text: (Box<dyn HarnessScanner>, ResultSheet),
    json: (Box<dyn HarnessScanner>, ResultSheet),
    documents: JsonDocumentFinder,
    /// The errors of the first document that was no JSON, and of the first that had another layout.
    json_errors: [Option<serde_json::Error>; 2],
}

impl HarnessOutputParser {
    pub fn new(harness: &Harness, column: Option<&String>) -> HarnessOutputParser {
        let new_scanner_and_sheet = || ((harness.new_scanner)(), ResultSheet::new(column.cloned()));
        HarnessOutputParser {
            text: new_scanner_and_sheet(),
            json: new_scanner_and_sheet(),
            documents: JsonDocumentFinder::default(),
            json_errors: [None, None],
        }
    }

    /// Reads one line of output. Returns whether any result, or any error, has been found so far.
    pub fn read_line(&mut self, line: &str) -> Result<bool, String> {
        // No table ends at a blank line, which a launch's output never passes on either.
        if !line.trim().is_empty() {
            let (scanner, sheet) = &mut self.text;
            sheet.set_current_line(line);
            scanner.scan_line(line, sheet);
        }
        if let Some(document) = self.documents.push_line(line)? {
            let (scanner, sheet) = &mut self.json;
            if let Err(error) = scanner.scan_document(&document, sheet) {
                self.json_errors[usize::from(error.is_data())].get_or_insert(error);
            }
        }
        Ok(!self.text.1.is_empty() || !self.json.1.is_empty())
    }

    /// Returns the results, or says what was wrong with the JSON that should have held them.
    pub fn finish(mut self) -> Result<ResultSheet, String> {
        let [broken, of_another_layout] = std::mem::take(&mut self.json_errors);
        let broken = broken.or(std::mem::take(&mut self.documents).into_error());
        self.flush();
        let has_text_rows = !self.text.1.is_empty();
        let has_json_rows = !self.json.1.is_empty();
        let sheet = self.results();
        match (broken, of_another_layout) {
            (Some(error), _) if sheet.is_empty() || (has_json_rows && !has_text_rows) => {
                Err(broken_json_cause(&error))
            }
            (_, Some(error)) if sheet.is_empty() => Err(format!(
                "printed no result, and its JSON is not what this `format` writes ({error})"
            )),
            _ => Ok(sheet),
        }
    }

    fn flush(&mut self) {
        for (scanner, sheet) in [&mut self.text, &mut self.json] {
            scanner.flush(sheet);
        }
    }

    fn results(self) -> ResultSheet {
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
pub fn track_cargo_binary(line: &str, sheet: &mut ResultSheet) {
    let running = bench_core::regex!(r"^\s+Running .*?/deps/([\w-]+)-[0-9a-f]{16}");
    if line.starts_with(' ')
        && let Some(program) = running.captures(line)
    {
        sheet.enter_scope(&program[1]);
    }
}

/// Splits a row of a Markdown table into its trimmed cells. Returns `None` for any other line.
pub fn markdown_cells(line: &str) -> Option<Vec<&str>> {
    let inside = line.trim().strip_prefix('|')?.strip_suffix('|')?;
    Some(inside.split('|').map(str::trim).collect())
}

/// Splits one line of CSV into its fields.
pub fn csv_fields(line: &str) -> Vec<String> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).trim(csv::Trim::All);
    let record = builder.from_reader(line.as_bytes()).into_records().next();
    record
        .into_iter()
        .flatten()
        .flat_map(|it| Vec::from_iter(it.iter().map(String::from)))
        .collect()
}

pub fn uneven_csv_cause(fields: usize, headings: usize) -> String {
    format!("gave a CSV row of {fields} fields under {headings} headings; is it cut short?")
}
