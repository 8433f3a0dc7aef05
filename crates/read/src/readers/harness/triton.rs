//! Parses the output of Triton's `perf_report`: a pandas table under the plot's name, or the CSV
//! file that it saves. Each value in the table becomes a row, named after the plot, the x values
//! and the plotted line.

use super::scanner::{Harness, HarnessScanner, csv_fields, uneven_csv_cause};
use super::sheet::{HarnessValue, ResultSheet};
use bench_core::model::BetterDirection;
use bench_core::model::units::{self, PrintedNumber, Unit};
use bench_core::regex;

/// Triton prints nothing before its results, so its opening pattern matches a table's first row.
pub const HARNESS: Harness =
    Harness::new::<TritonScanner>("triton", r"^0  +[0-9]+\.0  +[0-9]+\.[0-9]{6}\b");

const DEFAULT_COLUMN: &str = "value";

/// Parses the tables that Triton's `perf_report` prints or saves as CSV.
#[derive(Default)]
struct TritonScanner {
    /// The two lines before the current one, the older first. They may be a table's title and
    /// heading.
    previous_lines: [String; 2],
    /// The table that is being read, if any.
    table: Option<TritonTable>,
    line_count: usize,
}

/// The unparsed lines of one table of results from Triton's `perf_report`.
struct TritonTable {
    /// The name of the plot. It is empty for a CSV file.
    plot: String,
    heading: String,
    rows: Vec<String>,
    is_csv: bool,
}

impl HarnessScanner for TritonScanner {
    fn scan_line(&mut self, line: &str, sheet: &mut ResultSheet) {
        self.line_count += 1;
        match &mut self.table {
            Some(table) if table.is_csv => table.add_csv_row(line, sheet),
            Some(table) if table.is_continued_by(line, &self.previous_lines[1]) => {
                table.rows.push(line.to_owned())
            }
            Some(table) if line.starts_with("..") && table.ends_with(&self.previous_lines[1]) => {
                reject_truncated_table(sheet)
            }
            // Other output may interrupt a table, so only the next one ends it.
            _ => {
                if let Some(table) = self.table_started_by(line) {
                    self.flush(sheet);
                    self.table = Some(table);
                }
            }
        }
        self.previous_lines.swap(0, 1);
        line.clone_into(&mut self.previous_lines[1]);
    }

    fn flush(&mut self, sheet: &mut ResultSheet) {
        let Some(table) = self.table.take() else {
            return;
        };
        if table.heading.contains(" ... ") || table.heading.ends_with('\\') {
            return reject_truncated_table(sheet);
        }
        if let Some((headings, rows)) = table.cells() {
            table.put(&headings, &rows, sheet);
        }
    }
}

fn reject_truncated_table(sheet: &mut ResultSheet) {
    sheet.fail("printed a table that pandas cut short; pass save_path to it, and read that CSV with `file`".into());
}

impl TritonScanner {
    /// Returns a new table if `line` is the first data row of one.
    fn table_started_by(&self, line: &str) -> Option<TritonTable> {
        let [title, heading] = &self.previous_lines;
        // In a saved CSV, the x values are whole numbers written with as many decimals as the
        // results.
        let is_csv = self.line_count == 2
            && regex!(r#"^"?[A-Za-z_]\w*"?,"#).is_match(heading)
            && (regex!(r#"^"?[0-9]+\.0+"?,"#).is_match(line)
                || regex!(r#" \(.*\)"?$"#).is_match(heading))
            && csv_fields(heading).len() == csv_fields(line).len();
        let plot = match title.trim_end().strip_suffix(':') {
            _ if is_csv => "",
            Some(plot) if line.starts_with("0 ") && regex!(r"^  +[A-Za-z_]").is_match(heading) => {
                plot
            }
            _ => return None,
        };
        Some(TritonTable {
            plot: plot.to_owned(),
            heading: heading.clone(),
            rows: vec![line.to_owned()],
            is_csv,
        })
    }
}

impl TritonTable {
    fn ends_with(&self, line: &str) -> bool {
        self.rows.last().is_some_and(|it| it == line)
    }

    /// Whether `line` has the next index. After other output it must also be as wide as the heading.
    fn is_continued_by(&self, line: &str, previous_line: &str) -> bool {
        let index = line.split_once(' ').and_then(|it| it.0.parse().ok());
        index == Some(self.rows.len())
            && (self.ends_with(previous_line) || line.len() == self.rows[0].len())
    }

    fn add_csv_row(&mut self, line: &str, sheet: &mut ResultSheet) {
        let [fields, headings] = [line, &self.heading].map(csv_fields);
        if fields.iter().all(String::is_empty) || fields == headings {
            return;
        }
        match fields.len() == headings.len() {
            true => self.rows.push(line.to_owned()),
            false => sheet.fail(uneven_csv_cause(fields.len(), headings.len())),
        }
    }

    /// Splits the table into its headings and each row's cells, leaving out pandas' index column.
    fn cells(&self) -> Option<(Vec<String>, Vec<Vec<String>>)> {
        let owned = |cells: &mut dyn Iterator<Item = &str>| {
            cells.map(|it| it.trim().to_owned()).collect::<Vec<_>>()
        };
        if self.is_csv {
            let rows = self.rows.iter().map(|row| csv_fields(row));
            return Some((csv_fields(&self.heading), rows.collect()));
        }
        let headings = owned(&mut regex!("  +").split(self.heading.trim()));
        let rows: Vec<_> = self
            .rows
            .iter()
            .map(|row| owned(&mut row.split_whitespace().skip(1)))
            .collect();
        if rows.iter().all(|row| row.len() == headings.len()) {
            return Some((headings, rows));
        }
        // Some cells contain spaces. All columns are right-aligned, so a column ends at a position
        // where a word ends in every line.
        let lines: Vec<Vec<char>> = [&self.heading]
            .into_iter()
            .chain(&self.rows)
            .map(|line| line.chars().collect())
            .collect();
        let word_ends_at = |line: &Vec<char>, at: usize| {
            line.get(at - 1).is_some_and(|c| *c != ' ') && line.get(at).is_none_or(|c| *c == ' ')
        };
        let ends =
            (1..=lines[0].len()).filter(|at| lines.iter().all(|line| word_ends_at(line, *at)));
        let edges: Vec<usize> = [(self.rows.len() - 1).to_string().len()]
            .into_iter()
            .chain(ends)
            .collect();
        let split_at_edges = |line: &Vec<char>| {
            let cell = |edge: &[usize]| {
                Some(
                    String::from_iter(line.get(edge[0]..edge[1])?)
                        .trim()
                        .to_owned(),
                )
            };
            edges.windows(2).map(cell).collect::<Option<Vec<_>>>()
        };
        Some((
            split_at_edges(&lines[0])?,
            lines[1..]
                .iter()
                .map(split_at_edges)
                .collect::<Option<_>>()?,
        ))
    }

    fn put(&self, headings: &[String], rows: &[Vec<String>], sheet: &mut ResultSheet) {
        let labelled = regex!(r"^(.*?) \(((?:[^()]|\([^()]*\))*)\)$");
        // Old versions of Triton put no y-axis label in the headings. There, the x columns are
        // recognised by holding only whole numbers or words.
        let has_fractions = |column: usize| {
            rows.iter().any(|row| {
                PrintedNumber::is_exactly_one_number(&row[column]) && !is_whole(&row[column])
            })
        };
        let first_result_column = (headings
            .iter()
            .position(|heading| labelled.is_match(heading)))
        .or_else(|| (1..headings.len()).find(|column| has_fractions(*column)))
        .unwrap_or(headings.len().saturating_sub(1));
        for (cells, line) in rows.iter().zip(&self.rows) {
            sheet.set_current_line(line);
            let x_values = cells[..first_result_column]
                .iter()
                .map(|x| regex!(r"^([0-9]+)\.0+$").replace(x, "$1"));
            let prefix: String = [self.plot.as_str().into()]
                .into_iter()
                .chain(x_values)
                .filter(|part| !part.is_empty())
                .map(|part| format!("{part}/"))
                .collect();
            for (heading, cell) in headings
                .iter()
                .zip(cells)
                .skip(first_result_column)
                .filter(|(heading, _)| *heading != "Diff")
            {
                let parts = labelled.captures(heading).map(|parts| parts.extract().1);
                let [name, label] = parts.unwrap_or([heading, ""]);
                let mut row = sheet.new_row(&format!("{prefix}{name}"), DEFAULT_COLUMN);
                row.set_better(direction_in(label));
                row.put(DEFAULT_COLUMN, HarnessValue::Printed(cell, unit_in(label)));
            }
        }
    }
}

fn is_whole(number: &str) -> bool {
    number
        .replace(',', "")
        .parse::<f64>()
        .is_ok_and(|value| value.fract() == 0.0)
}

/// Finds the unit in a y-axis label, which is free text such as `Time (ms)`. Returns an empty
/// string if there is none.
fn unit_in(label: &str) -> &str {
    let words = label.rsplit([' ', '(', ')', '[', ']']);
    let is_a_unit = |text: &&str| {
        Unit::parse(text).is_ok_and(|unit| {
            unit.recognised
                && (units::is_rate(&unit.base)
                    || units::is_duration(&unit.base)
                    || unit.base == "B")
        })
    };
    let phrase = regex!(r"(?i)\w+ ?(?:/| per ) ?s(?:ec(?:ond)?)?\b")
        .find(label)
        .map(|it| it.as_str());
    let is_a_time = regex!(r"(?i)time|latency").is_match(label);
    phrase
        .filter(|_| !is_a_time)
        .into_iter()
        .chain(words)
        .find(is_a_unit)
        .unwrap_or_default()
}

fn direction_in(label: &str) -> Option<BetterDirection> {
    let is_higher = regex!(r"(?i)speed|throughput|bandwidth|flop|tops").is_match(label);
    let is_lower = regex!(r"(?i)time|latency|duration|memory").is_match(label);
    is_higher
        .then_some(BetterDirection::Higher)
        .or(is_lower.then_some(BetterDirection::Lower))
}
