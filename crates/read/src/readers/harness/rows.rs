//! Reads one `[[metric]]` that has a `format`, meaning that a benchmark harness prints it. It
//! applies the recipe's choice of rows, column and unit to the parsed results, and reduces each row
//! to one sample.

use super::scanner::{Harness, Scan};
use super::sheet::{Row, Sheet};
use crate::readers::counts::Counting;
use bench_core::model::units::{self, Number};
use bench_core::model::{Better, NotRun, RowNotRun, Sample};

use crate::readers::fault::Fault;
use crate::readers::figures::{Figures, Reading};
use crate::recipe::{HarnessSource, MetricRule, Reduce};
use bench_core::stats;

/// Reads one launch's samples for a recipe metric that is printed by a known benchmark harness.
pub struct HarnessRows<'r> {
    choice: Choice<'r>,
    scan: Scan,
}

/// A benchmark harness, with the recipe's settings for which of its rows and columns to use.
struct Choice<'r> {
    harness: &'static Harness,
    rule: &'r MetricRule,
    source: &'r HarnessSource,
}

impl<'r> HarnessRows<'r> {
    pub fn new(harness: &'static Harness, rule: &'r MetricRule, source: &'r HarnessSource) -> Self {
        HarnessRows {
            choice: Choice {
                harness,
                rule,
                source,
            },
            scan: Scan::new(harness, source.column.as_ref()),
        }
    }

    /// Reads one line of output. Returns whether the harness has printed any result so far.
    pub fn line(&mut self, line: &str) -> Result<bool, Fault> {
        self.scan.line(line).map_err(Fault::failed)
    }

    pub fn finish(self, values: &mut Figures) -> Result<(), Fault> {
        self.choice.take_from(self.scan.finish(), values)
    }
}

impl Choice<'_> {
    fn take_from(&self, mut sheet: Sheet, values: &mut Figures) -> Result<(), Fault> {
        if let Some((message, line)) = sheet.fault.take() {
            return Err(Fault::failed(message).quoting(&line));
        }
        let rows = sheet.take_rows();
        if let Some(column) = &self.source.column
            && !sheet.columns.is_empty()
            && rows.iter().all(|(_, row)| row.figures.is_empty())
        {
            let columns = Vec::from_iter(sheet.columns).join("`, `");
            return Err(Fault::failed(format!(
                "printed no column `{column}`; it has `{columns}`"
            )));
        }
        for (name, mut row) in rows
            .into_iter()
            .filter(|(name, _)| self.rule.takes_row(name))
        {
            let name = self.rule.name_of_row(&name);
            match row.not_run.take() {
                Some((how, reason)) => values.not_run.push(RowNotRun { name, how, reason }),
                None if row.figures.is_empty() => {}
                None => self.take(name, row, values)?,
            }
        }
        values.conditions.append(&mut sheet.conditions);
        Ok(())
    }

    fn take(&self, name: String, mut row: Row, values: &mut Figures) -> Result<(), Fault> {
        if let Some(duplicate) = row.namesake.as_ref().filter(|_| self.rule.reduce.is_none()) {
            let error = Fault::failed(format!(
                "printed two rows called `{name}`; {}. If they are repeats of one, set reduce = \"median\"",
                self.harness.fuller_names
            ));
            return Err(error.quoting(&row.line).quoting(duplicate));
        }
        let mut number = reduced(&row.figures, self.rule.reduce.unwrap_or_default());
        if let Some(unit) = self.source.unit.as_ref().filter(|_| row.unit.is_empty()) {
            number = number.times(unit.factor);
            row.unit.clone_from(&unit.base);
        }
        let better = self.better(&name, &row)?;
        let is_count = Counting::of(self.rule.title(), &row.unit, Some(better));
        if number.value == 0.0 && is_count == Counting::No {
            if number.step == 0.0 {
                let reason = "its figure is 0".to_owned();
                values.not_run.push(RowNotRun {
                    name,
                    how: NotRun::Failed,
                    reason,
                });
                return Ok(());
            }
            // The value was rounded down to 0, so half of the last digit stands in for it. The
            // confidence interval will reflect that uncertainty.
            number.value = number.step / 2.0;
        }
        values.readings.push(Reading {
            name,
            aliases: Vec::from_iter(row.alias.map(|alias| self.rule.name_of_row(&alias))),
            selector: (self.source.narrows && self.harness.filter.is_some())
                .then_some(row.own_name),
            unit: row.unit,
            better: Some(better),
            may_be_zero: true,
            line: row.line,
            sample: Sample {
                value: number.value,
                step: is_count.relative_step(number),
                ..Sample::default()
            },
            ..Reading::default()
        });
        Ok(())
    }

    /// Decides whether higher or lower is better for a row. The recipe's `better` overrides what
    /// the unit implies only if the recipe also chose the column.
    fn better(&self, name: &str, row: &Row) -> Result<Better, Fault> {
        let is_a_count = Counting::of(self.rule.title(), &row.unit, None) == Counting::Surely;
        let is_time_or_rate = units::is_duration(&row.unit) || units::is_rate(&row.unit);
        let known = is_time_or_rate
            .then(|| Better::usual_for(&row.unit))
            .or(is_a_count.then_some(Better::Lower))
            .or(row.better);
        let better = match self.source.column {
            Some(_) => self.rule.better.or(known),
            None => known.or(self.rule.better),
        };
        better.ok_or_else(|| {
            Fault::failed(format!(
                "does not say whether more or less of `{name}` is better; \
                 set better = \"higher\" or \"lower\" (to `bench init`, pass --better)"
            ))
            .quoting(&row.line)
        })
    }
}

fn reduced(numbers: &[Number], reduce: Reduce) -> Number {
    let values = numbers.iter().map(|number| number.value);
    let value = match reduce {
        Reduce::Median => stats::median(values),
        Reduce::Mean => values.sum::<f64>() / numbers.len() as f64,
        Reduce::Last => numbers[numbers.len() - 1].value,
        Reduce::Max => values.fold(0.0, f64::max),
        Reduce::Min => values.fold(f64::INFINITY, f64::min),
    };
    Number {
        value,
        step: stats::median(numbers.iter().map(|number| number.step)),
    }
}
