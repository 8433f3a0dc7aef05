//! Collects the results that a benchmark harness printed in one launch. Every harness's scanner
//! writes to the same `ResultSheet`, which handles column selection, units, repetitions and
//! duplicate names for all of them.

use bench_core::model::units::{DecimalMark, PrintedNumber, Unit};
use bench_core::model::{BetterDirection, MAX_METRICS, NotRunKind};
use indexmap::{IndexMap, IndexSet};
use std::collections::{BTreeSet, HashMap};

/// The most rows that a harness may print, counted before the recipe's `rows` filter applies.
const MAX_ROWS: usize = 10 * MAX_METRICS;
const MAX_REPETITIONS: usize = 8192;
/// The most column names that are kept for listing in an error message.
const MAX_COLUMN_NAMES: usize = 40;

/// A number that a benchmark harness reported, with the text of its unit.
#[derive(Clone, Copy)]
pub enum HarnessValue<'a> {
    /// Unparsed text and a unit. The unit may instead follow the number in the text, or be split
    /// between the two.
    Printed(&'a str, &'a str),
    /// A parsed number that carries its own rounding step.
    Rounded(PrintedNumber, &'a str),
    /// A number at full precision, as from JSON.
    Exact(f64, &'a str),
    /// A figure that was garbled, with the cause and the fix.
    Unreadable(&'static str),
}

/// One benchmark's results in a harness's output, limited to the column that is being read.
#[derive(Default)]
pub struct HarnessRow {
    /// The benchmark's name without the program or group that it belongs to.
    pub unscoped_name: String,
    /// One value for each repetition, in `unit`.
    pub values: Vec<PrintedNumber>,
    pub unit: String,
    /// Whether higher or lower is better, for use when the unit does not imply it.
    pub better: Option<BetterDirection>,
    /// A key that pairs this row with another side's row even though their names differ.
    pub alias: Option<String>,
    /// If the benchmark failed or was skipped, which of the two, and the reason.
    pub not_run: Option<(NotRunKind, String)>,
    /// The line of output on which the row first appeared.
    pub line: String,
    /// The line of a different row with the same name, if there is one.
    pub duplicate_line: Option<String>,
    /// The column that is read when the recipe does not choose one.
    default_column: &'static str,
}

/// The table of results that a benchmark harness printed in one launch. It has a row for each
/// benchmark, and keeps the values of one column only.
#[derive(Default)]
pub struct ResultSheet {
    /// The column that the recipe chose. Without one, each row's default column is read.
    wanted_column: Option<String>,
    /// The rows, keyed by the index of their scope and by their name.
    rows: IndexMap<(usize, String), HarnessRow>,
    /// The names of the programs or groups that rows belong to. The first is the empty name.
    scopes: IndexSet<String>,
    /// The index in `scopes` of the scope that new rows belong to.
    current_scope: usize,
    /// A cache of parsed units, keyed by their text.
    unit_cache: HashMap<String, Unit>,
    /// The line that is being read.
    current_line: String,
    /// The names of the columns seen, for listing when the chosen one is missing.
    pub seen_columns: IndexSet<String>,
    /// Facts in the form `key=value`, such as the backend in use, that must be the same in every
    /// launch for their values to be comparable.
    pub conditions_to_match: BTreeSet<String>,
    /// The number of tokens that a serving benchmark generated.
    pub generated_tokens: Option<f64>,
    /// An error that invalidates the launch, as a message and the line of output that shows it.
    pub error_and_line: Option<(String, String)>,
}

/// A handle for writing values to one row of a `ResultSheet`, the table of a harness's results.
pub struct HarnessRowWriter<'s> {
    sheet: &'s mut ResultSheet,
    index: usize,
}

/// Compares column names, ignoring case, spaces and punctuation.
fn is_same_column(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

impl ResultSheet {
    pub fn new(wanted_column: Option<String>) -> ResultSheet {
        ResultSheet {
            wanted_column,
            scopes: IndexSet::from([String::new()]),
            ..ResultSheet::default()
        }
    }

    /// Returns an empty sheet that reads the same column.
    pub fn empty_copy(&self) -> ResultSheet {
        ResultSheet::new(self.wanted_column.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.error_and_line.is_none()
    }

    pub fn set_current_line(&mut self, line: &str) {
        line.clone_into(&mut self.current_line);
    }

    /// Assigns the rows that follow to a program or group. Its name is added to a row's name only
    /// if another scope has a row of the same name.
    pub fn enter_scope(&mut self, scope: &str) {
        self.current_scope = self.scopes.insert_full(scope.to_owned()).0;
    }

    /// Records an error at the current line, unless there already is one.
    pub fn fail(&mut self, message: String) {
        self.error_and_line
            .get_or_insert((message, self.current_line.clone()));
    }

    /// Starts the row of a new benchmark. If a row of that name already has values, the clash is
    /// recorded as a duplicate name.
    pub fn new_row(&mut self, name: &str, default_column: &'static str) -> HarnessRowWriter<'_> {
        let HarnessRowWriter { sheet, index } = self.continue_row(name, default_column);
        let row = &mut sheet.rows[index];
        if !row.values.is_empty() {
            row.duplicate_line
                .get_or_insert_with(|| sheet.current_line.clone());
        }
        HarnessRowWriter { sheet, index }
    }

    /// Continues the row of this name, for another repetition or column. The row is created if it
    /// does not exist.
    pub fn continue_row(
        &mut self,
        name: &str,
        default_column: &'static str,
    ) -> HarnessRowWriter<'_> {
        if self.rows.len() == MAX_ROWS {
            self.fail(format!(
                "printed more than the limit of {MAX_ROWS} rows; run fewer"
            ));
            self.rows.clear();
        }
        let entry = self
            .rows
            .entry((self.current_scope, name.trim().to_owned()));
        let index = entry.index();
        entry
            .or_insert_with(|| HarnessRow {
                line: self.current_line.clone(),
                ..HarnessRow::default()
            })
            .default_column = default_column;
        HarnessRowWriter { sheet: self, index }
    }

    pub fn mark_not_run(&mut self, name: &str, how: NotRunKind, reason: &str) {
        let index = self.continue_row(name, "").index;
        self.rows[index]
            .not_run
            .get_or_insert((how, reason.trim().to_owned()));
    }

    /// Returns the names of the rows that have at least one value.
    pub fn measured_row_names(&self) -> impl Iterator<Item = &str> {
        let measured = self.rows.iter().filter(|(_, row)| !row.values.is_empty());
        measured.map(|((_, name), _)| name.as_str())
    }

    pub fn strip_from_names(&mut self, ending: &str) {
        let stripped = |((scope, name), row): ((usize, String), HarnessRow)| {
            (
                (scope, name.strip_suffix(ending).unwrap_or(&name).to_owned()),
                row,
            )
        };
        // A row that failed may be named with the ending and without, and must stay failed.
        let mut rows: IndexMap<_, HarnessRow> = IndexMap::new();
        for (key, row) in self.rows.drain(..).map(stripped) {
            if rows.get(&key).is_none_or(|kept| kept.not_run.is_none()) {
                rows.insert(key, row);
            }
        }
        self.rows = rows;
    }

    /// Removes and returns all rows, each with a unique name. A name that occurs in several scopes
    /// is prefixed with its scope.
    pub fn take_rows(&mut self) -> Vec<(String, HarnessRow)> {
        let rows = std::mem::take(&mut self.rows);
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for (_, name) in rows.keys() {
            *uses.entry(name).or_default() += 1;
        }
        let full_name = |(scope, name): &(usize, String)| match self.scopes[*scope].as_str() {
            scope if scope.is_empty() || uses[name.as_str()] == 1 => name.clone(),
            scope => format!("{scope}/{name}"),
        };
        let names: Vec<String> = rows.keys().map(full_name).collect();
        let rows = rows
            .into_iter()
            .map(|((_, unscoped_name), row)| HarnessRow {
                unscoped_name,
                ..row
            });
        names.into_iter().zip(rows).collect()
    }

    /// Converts a reported value to a number in its base unit, and returns both. Returns `None` for
    /// a negative number or a placeholder such as `nan`.
    fn parse_value(
        &mut self,
        reported: HarnessValue,
    ) -> Result<Option<(PrintedNumber, &str)>, String> {
        let (number, spelling) = match reported {
            HarnessValue::Printed(text, unit) => {
                match PrintedNumber::parse(text, DecimalMark::Point)? {
                    Some((number, rest)) => (number, format!("{rest} {unit}")),
                    None => return Ok(None),
                }
            }
            HarnessValue::Unreadable(cause) => return Err(cause.to_owned()),
            HarnessValue::Rounded(number, unit) => (number, unit.to_owned()),
            HarnessValue::Exact(value, unit) => (
                PrintedNumber {
                    value,
                    resolution: 0.0,
                },
                unit.to_owned(),
            ),
        };
        if !self.unit_cache.contains_key(&spelling) {
            self.unit_cache
                .insert(spelling.clone(), Unit::parse(&spelling)?);
        }
        let unit = &self.unit_cache[&spelling];
        let is_usable = number.value.is_finite() && number.value >= 0.0;
        Ok(is_usable.then_some((number.times(unit.factor), &unit.base)))
    }
}

impl HarnessRowWriter<'_> {
    /// Adds `value` to the row if `column` is the one being read. Other columns are only noted by
    /// name.
    pub fn put(&mut self, column: &str, value: HarnessValue) {
        let sheet = &mut *self.sheet;
        if sheet.seen_columns.len() < MAX_COLUMN_NAMES && !sheet.seen_columns.contains(column) {
            sheet.seen_columns.insert(column.to_owned());
        }
        let default_column = sheet.rows[self.index].default_column;
        if !is_same_column(
            column,
            sheet.wanted_column.as_deref().unwrap_or(default_column),
        ) {
            return;
        }
        let parsed = sheet
            .parse_value(value)
            .map(|it| it.map(|(number, unit)| (number, unit.to_owned())));
        let row = &mut sheet.rows[self.index];
        match parsed {
            Err(problem) => sheet.fail(format!("printed a figure that cannot be read: {problem}")),
            Ok(None) => {
                _ = row
                    .not_run
                    .get_or_insert((NotRunKind::Skipped, "not a number".into()))
            }
            Ok(Some((_, unit))) if !row.values.is_empty() && unit != row.unit => {
                row.duplicate_line
                    .get_or_insert_with(|| sheet.current_line.clone());
            }
            Ok(Some((number, unit))) if row.values.len() < MAX_REPETITIONS => {
                row.values.push(number);
                row.unit = unit;
            }
            Ok(Some(_)) => {}
        }
    }

    /// Makes `value` the row's figure in place of a default column that the row lacks. It does
    /// nothing if the recipe chose a column.
    pub fn put_as_default(&mut self, value: HarnessValue) {
        if self.sheet.wanted_column.is_none() {
            self.put(self.sheet.rows[self.index].default_column, value);
        }
    }

    pub fn set_better(&mut self, better: Option<BetterDirection>) {
        self.sheet.rows[self.index].better = better;
    }

    pub fn set_alias(&mut self, alias: String) {
        self.sheet.rows[self.index].alias = Some(alias);
    }
}
