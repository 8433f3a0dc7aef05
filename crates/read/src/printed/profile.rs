//! Learns from one side's launches what it prints: which labelled values there are, how much each
//! varies from launch to launch, and which signs of trouble appear.

use super::meaning::{self, Meaning};
use super::recorder::PrintedOutput;
use super::trouble::{Trouble, TroubleKind, counts_errors};
use super::values::{PrintedValue, ValueForm, values};
use crate::readers::LaunchValues;
use crate::recipe::{Recipe, ValueFinder};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

/// Only this many of a side's first launches are searched for values. All are searched for trouble.
const LAUNCHES_LEARNT_FROM: usize = 8;
const MAX_LABELS: usize = 200;
const MAX_VALUES_PER_LABEL: usize = 200;
const MAX_TROUBLES: usize = 256;

/// A value as one launch printed it, with its line.
#[derive(Debug, Clone)]
pub struct QuotedValue {
    pub value: String,
    pub line: Rc<str>,
}

/// The value that a side prints at one position under one label, over its launches.
#[derive(Debug)]
pub(super) struct ValueHistory {
    pub first: QuotedValue,
    /// The first value that was printed otherwise, if there is one.
    pub other: Option<QuotedValue>,
    /// The smallest and the largest number. They are NaN for a value that is no number.
    pub low: f64,
    pub high: f64,
    /// One unit of the last printed digit of a decimal, and 0 for any other value.
    pub resolution: f64,
    pub launches: usize,
}

/// One sign of trouble, over the launches of a side that showed it.
#[derive(Debug)]
pub(super) struct TroubleHistory {
    /// The example with the lowest count.
    pub mildest: Trouble,
    pub highest_count: f64,
    pub launches: usize,
}

/// What one side prints, as far as its launches so far have shown.
#[derive(Debug, Default)]
pub struct OutputProfile {
    pub(super) launches: usize,
    pub(super) values: BTreeMap<(Meaning, String), Vec<ValueHistory>>,
    pub(super) troubles: BTreeMap<(TroubleKind, String), TroubleHistory>,
    /// The benchmarks that were reported as failed or skipped.
    pub(super) rows_not_run: BTreeSet<String>,
}

impl OutputProfile {
    /// Returns the number of launches that were searched for values.
    pub(super) fn launches_learnt_from(&self) -> usize {
        self.launches.min(LAUNCHES_LEARNT_FROM)
    }

    /// Adds a measured launch, which printed `output` and from which `recipe` read `read`.
    pub fn add(&mut self, output: &PrintedOutput, read: &LaunchValues, recipe: &Recipe) {
        self.launches += 1;
        output.troubles.iter().for_each(|it| self.add_trouble(it));
        if self.launches > LAUNCHES_LEARNT_FROM {
            return;
        }
        self.rows_not_run
            .extend(read.not_run.iter().map(|row| row.name.clone()));
        // A harness prints tables of numbers that it chose or measured, and a built-in reader knows
        // its program's answers better.
        let guesses = !recipe.reads_a_harness() && recipe.builtin_reader.is_none();
        let stated = (read.generated_tokens).map(|count| format!("generated tokens: {count}"));
        let mut positions = BTreeMap::new();
        for line in output.lines().chain(stated.as_deref()) {
            let mut rules = recipe.checks.agree.iter();
            if rules.any(|rule| rule.pattern.is_match(line)) {
                continue;
            }
            let (found, shared_line) = (values(line), Rc::from(line));
            let lists_settings = found.first().is_some_and(meaning::lists_settings);
            let names_a_setting = found.iter().any(meaning::is_plainly_a_setting);
            let readings = reading_ranges(line, recipe);
            for value in found.iter().filter(|it| !is_a_reading(it, &readings, read)) {
                // Beside a reading, a bare decimal is another statistic of it, as in a table's row.
                let is_a_statistic = !readings.is_empty()
                    && !value.is_assigned
                    && matches!(value.form, ValueForm::Decimal(_));
                let guesses = guesses && !is_a_statistic;
                let key =
                    meaning::meaning_of(value, line, guesses).filter(|_| !counts_errors(value));
                let is_a_setting = |meaning| match meaning {
                    Meaning::SizeOrSetting => names_a_setting,
                    _ => lists_settings && meaning >= Meaning::Tally,
                };
                if let Some(key) = key.filter(|it| !is_a_setting(it.0)) {
                    let position = positions.entry(key.clone()).or_insert(0);
                    self.add_value(key, *position, value, &shared_line);
                    *position += 1;
                }
            }
        }
    }

    fn add_trouble(&mut self, trouble: &Trouble) {
        if self.troubles.len() == MAX_TROUBLES && !self.troubles.contains_key(&trouble.key) {
            return;
        }
        let entry = self.troubles.entry(trouble.key.clone());
        let history = entry.or_insert_with(|| TroubleHistory {
            mildest: trouble.clone(),
            highest_count: 0.0,
            launches: 0,
        });
        history.launches += 1;
        history.highest_count = history.highest_count.max(trouble.count);
        if trouble.count < history.mildest.count {
            history.mildest = trouble.clone();
        }
    }

    fn add_value(
        &mut self,
        key: (Meaning, String),
        position: usize,
        value: &PrintedValue,
        line: &Rc<str>,
    ) {
        // Values under unknown labels must leave room for a checksum that is printed last.
        let limit = match key.0 {
            Meaning::Tally => MAX_LABELS / 2,
            _ => MAX_LABELS,
        };
        let is_full = self.values.len() >= limit && !self.values.contains_key(&key);
        if is_full || position >= MAX_VALUES_PER_LABEL {
            return;
        }
        let quoted = QuotedValue {
            value: match key.0 {
                // A hash such as `12ab` only looks like a number with a unit.
                Meaning::Checksum if line[value.range.end..].starts_with(value.unit) => {
                    format!("{}{}", value.text, value.unit)
                }
                _ => value.text.to_owned(),
            },
            line: line.clone(),
        };
        let number = match key.0 {
            Meaning::SizeOrSetting => value.magnitude(),
            _ => value.number(),
        };
        let number = number.unwrap_or(f64::NAN);
        let histories = self.values.entry(key).or_default();
        let Some(history) = histories.get_mut(position) else {
            histories.push(ValueHistory {
                first: quoted,
                other: None,
                low: number,
                high: number,
                resolution: match value.form {
                    ValueForm::Decimal(number) => number.resolution,
                    _ => 0.0,
                },
                launches: 1,
            });
            return;
        };
        history.launches += 1;
        (history.low, history.high) = (history.low.min(number), history.high.max(number));
        if quoted.value != history.first.value {
            history.other.get_or_insert(quoted);
        }
    }
}

/// Returns where in `line` the recipe's patterns find their readings.
fn reading_ranges(line: &str, recipe: &Recipe) -> Vec<Range<usize>> {
    let patterns = recipe
        .metrics
        .iter()
        .filter_map(|rule| match &rule.source()?.finder {
            ValueFinder::Pattern(pattern) => Some(pattern),
            ValueFinder::Json { .. } => None,
        });
    let matches = patterns.flat_map(|pattern| pattern.captures_iter(line));
    matches
        .filter_map(|it| Some(it.name("value")?.range()))
        .collect()
}

/// Whether the value is one of the figures that are being compared. Those that no pattern finds,
/// as in JSON, are recognised by their number.
fn is_a_reading(value: &PrintedValue, ranges: &[Range<usize>], read: &LaunchValues) -> bool {
    let is_captured = |it: &Range<usize>| it.start < value.range.end && value.range.start < it.end;
    let mut samples = read.samples.iter().take(MAX_LABELS);
    ranges.iter().any(is_captured)
        || (ranges.is_empty() && samples.any(|it| Some(it.sample.value) == value.number()))
}
