//! What a harness printed in one launch: its rows, each with the figures of one column.

use crate::model::units::{Decimal, Number, Unit};
use crate::model::{Better, MAX_METRICS, NotRun};
use indexmap::{IndexMap, IndexSet};
use std::collections::{BTreeSet, HashMap};

/// Before the recipe has chosen among them.
const MAX_ROWS: usize = 10 * MAX_METRICS;
const MAX_REPETITIONS: usize = 8192;
const COLUMNS_KEPT: usize = 40;

/// A number, and its unit.
#[derive(Clone, Copy)]
pub enum Figure<'a> {
    /// The unit may also follow the number, or be split between the two.
    Printed(&'a str, &'a str),
    Rounded(Number, &'a str),
    Exact(f64, &'a str),
}

#[derive(Default)]
pub struct Row {
    /// Without the program or group that it belongs to.
    pub own_name: String,
    /// In `unit`, one for each repetition.
    pub figures: Vec<Number>,
    pub unit: String,
    /// Where the unit does not tell.
    pub better: Option<Better>,
    /// What pairs it with another side's row whose name differs.
    pub alias: Option<String>,
    pub not_run: Option<(NotRun, String)>,
    pub line: String,
    /// The line of another row that has its name.
    pub namesake: Option<String>,
    usual_column: &'static str,
}

#[derive(Default)]
pub struct Sheet {
    /// Without one, each row gives its usual column.
    wanted: Option<String>,
    /// By scope and name.
    rows: IndexMap<(usize, String), Row>,
    scopes: IndexSet<String>,
    scope: usize,
    units: HashMap<String, Unit>,
    /// The line that is being read.
    line: String,
    pub columns: IndexSet<String>,
    /// What must be the same in every launch for their figures to be comparable.
    pub conditions: BTreeSet<String>,
    /// Why the launch gives no figures, and the line that shows it.
    pub fault: Option<(String, String)>,
}

/// A row, open for its figures.
pub struct Entry<'s> {
    sheet: &'s mut Sheet,
    index: usize,
}

fn is_same_column(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(u8::is_ascii_alphanumeric)
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

impl Sheet {
    pub fn new(wanted: Option<String>) -> Sheet {
        Sheet {
            wanted,
            scopes: IndexSet::from([String::new()]),
            ..Sheet::default()
        }
    }

    pub fn blank(&self) -> Sheet {
        Sheet::new(self.wanted.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.fault.is_none()
    }

    pub fn quote(&mut self, line: &str) {
        line.clone_into(&mut self.line);
    }

    /// The rows that follow belong to a program or group, which is named only where it tells rows
    /// apart.
    pub fn enter(&mut self, scope: &str) {
        self.scope = self.scopes.insert_full(scope.to_owned()).0;
    }

    pub fn refuse(&mut self, message: String) {
        self.fault.get_or_insert((message, self.line.clone()));
    }

    /// Another row than any before it.
    pub fn row(&mut self, name: &str, usual_column: &'static str) -> Entry<'_> {
        let Entry { sheet, index } = self.repetition(name, usual_column);
        let row = &mut sheet.rows[index];
        if !row.figures.is_empty() {
            row.namesake.get_or_insert_with(|| sheet.line.clone());
        }
        Entry { sheet, index }
    }

    /// The same row as any before it of that name.
    pub fn repetition(&mut self, name: &str, usual_column: &'static str) -> Entry<'_> {
        if self.rows.len() == MAX_ROWS {
            self.refuse(format!(
                "printed more than the limit of {MAX_ROWS} rows; run fewer"
            ));
            self.rows.clear();
        }
        let entry = self.rows.entry((self.scope, name.trim().to_owned()));
        let index = entry.index();
        entry
            .or_insert_with(|| Row {
                line: self.line.clone(),
                ..Row::default()
            })
            .usual_column = usual_column;
        Entry { sheet: self, index }
    }

    pub fn not_run(&mut self, name: &str, how: NotRun, reason: &str) {
        let index = self.repetition(name, "").index;
        self.rows[index]
            .not_run
            .get_or_insert((how, reason.trim().to_owned()));
    }

    /// Of the rows that have a figure.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let measured = self.rows.iter().filter(|(_, row)| !row.figures.is_empty());
        measured.map(|((_, name), _)| name.as_str())
    }

    pub fn strip_from_names(&mut self, ending: &str) {
        let stripped = |((scope, name), row): ((usize, String), Row)| {
            (
                (scope, name.strip_suffix(ending).unwrap_or(&name).to_owned()),
                row,
            )
        };
        // A row that failed may be named with the ending and without, and must stay failed.
        let mut rows: IndexMap<_, Row> = IndexMap::new();
        for (key, row) in self.rows.drain(..).map(stripped) {
            if rows.get(&key).is_none_or(|kept| kept.not_run.is_none()) {
                rows.insert(key, row);
            }
        }
        self.rows = rows;
    }

    /// Each with a name of its own.
    pub fn take_rows(&mut self) -> Vec<(String, Row)> {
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
            .map(|((_, own_name), row)| Row { own_name, ..row });
        names.into_iter().zip(rows).collect()
    }

    /// `None` for a stand-in such as `nan`.
    fn read(&mut self, figure: Figure) -> Result<Option<(Number, &str)>, String> {
        let (number, spelling) = match figure {
            Figure::Printed(text, unit) => match Number::parse(text, Decimal::Point)? {
                Some((number, rest)) => (number, format!("{rest} {unit}")),
                None => return Ok(None),
            },
            Figure::Rounded(number, unit) => (number, unit.to_owned()),
            Figure::Exact(value, unit) => (Number { value, step: 0.0 }, unit.to_owned()),
        };
        if !self.units.contains_key(&spelling) {
            self.units.insert(spelling.clone(), Unit::parse(&spelling)?);
        }
        let unit = &self.units[&spelling];
        let is_usable = number.value.is_finite() && number.value >= 0.0;
        Ok(is_usable.then_some((number.times(unit.factor), &unit.base)))
    }
}

impl Entry<'_> {
    pub fn put(&mut self, column: &str, figure: Figure) {
        let sheet = &mut *self.sheet;
        if sheet.columns.len() < COLUMNS_KEPT && !sheet.columns.contains(column) {
            sheet.columns.insert(column.to_owned());
        }
        let usual = sheet.rows[self.index].usual_column;
        if !is_same_column(column, sheet.wanted.as_deref().unwrap_or(usual)) {
            return;
        }
        let read = sheet
            .read(figure)
            .map(|it| it.map(|(number, unit)| (number, unit.to_owned())));
        let row = &mut sheet.rows[self.index];
        match read {
            Err(problem) => {
                sheet.refuse(format!("printed a figure that cannot be read: {problem}"))
            }
            Ok(None) => {
                _ = row
                    .not_run
                    .get_or_insert((NotRun::Skipped, "not a number".into()))
            }
            Ok(Some((_, unit))) if !row.figures.is_empty() && unit != row.unit => {
                row.namesake.get_or_insert_with(|| sheet.line.clone());
            }
            Ok(Some((number, unit))) if row.figures.len() < MAX_REPETITIONS => {
                row.figures.push(number);
                row.unit = unit;
            }
            Ok(Some(_)) => {}
        }
    }

    pub fn is_better(&mut self, better: Option<Better>) {
        self.sheet.rows[self.index].better = better;
    }

    pub fn pairs_by(&mut self, alias: String) {
        self.sheet.rows[self.index].alias = Some(alias);
    }
}
