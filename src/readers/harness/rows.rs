//! One `[[metric]]` with a `format`: from a launch's lines to its readings.

use super::scanner::{Harness, Scan};
use super::sheet::{Row, Sheet};
use crate::model::units::{self, Number};
use crate::model::{Better, NotRun, RowNotRun, Sample};
use crate::readers::counts::Counting;

use crate::readers::fault::Fault;
use crate::readers::figures::{Figures, Reading};
use crate::recipe::{HarnessSource, MetricRule, Reduce};
use crate::stats;

pub struct HarnessRows<'r> {
    choice: Choice<'r>,
    scan: Scan,
}

/// What the recipe wants of the harness.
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

    /// Returns whether there is a row yet.
    pub fn line(&mut self, line: &str) -> Result<bool, Fault> {
        self.scan.line(line).map_err(Fault::failed)
    }

    pub fn finish(self, figures: &mut Figures) -> Result<(), Fault> {
        self.choice.take_from(self.scan.finish(), figures)
    }
}

impl Choice<'_> {
    fn take_from(&self, mut sheet: Sheet, figures: &mut Figures) -> Result<(), Fault> {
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
                Some((how, reason)) => figures.not_run.push(RowNotRun { name, how, reason }),
                None if row.figures.is_empty() => {}
                None => self.take(name, row, figures)?,
            }
        }
        figures.conditions.append(&mut sheet.conditions);
        Ok(())
    }

    fn take(&self, name: String, mut row: Row, figures: &mut Figures) -> Result<(), Fault> {
        if let Some(namesake) = row.namesake.as_ref().filter(|_| self.rule.reduce.is_none()) {
            let fault = Fault::failed(format!(
                "printed two rows called `{name}`; {}. If they are repeats of one, set reduce = \"median\"",
                self.harness.fuller_names
            ));
            return Err(fault.quoting(&row.line).quoting(namesake));
        }
        let mut number = reduced(&row.figures, self.rule.reduce.unwrap_or_default());
        if let Some(unit) = self.source.unit.as_ref().filter(|_| row.unit.is_empty()) {
            number = number.times(unit.factor);
            row.unit.clone_from(&unit.base);
        }
        let better = self.better(&name, &row)?;
        let counting = Counting::of(self.rule.title(), &row.unit, Some(better));
        if number.value == 0.0 && counting == Counting::No {
            if number.step == 0.0 {
                let reason = "its figure is 0".to_owned();
                figures.not_run.push(RowNotRun {
                    name,
                    how: NotRun::Failed,
                    reason,
                });
                return Ok(());
            }
            // Too small for the digits that are printed, which the interval will show.
            number.value = number.step / 2.0;
        }
        figures.readings.push(Reading {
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
                step: counting.relative_step(number),
                ..Sample::default()
            },
            ..Reading::default()
        });
        Ok(())
    }

    /// The recipe's word overrules the unit's only for a column that it chose.
    fn better(&self, name: &str, row: &Row) -> Result<Better, Fault> {
        let is_a_count = Counting::of(self.rule.title(), &row.unit, None) == Counting::Surely;
        let is_plain = units::is_duration(&row.unit) || units::is_rate(&row.unit);
        let known = is_plain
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

fn reduced(figures: &[Number], reduce: Reduce) -> Number {
    let values = figures.iter().map(|figure| figure.value);
    let value = match reduce {
        Reduce::Median => stats::median(values),
        Reduce::Mean => values.sum::<f64>() / figures.len() as f64,
        Reduce::Last => figures[figures.len() - 1].value,
        Reduce::Max => values.fold(0.0, f64::max),
        Reduce::Min => values.fold(f64::INFINITY, f64::min),
    };
    Number {
        value,
        step: stats::median(figures.iter().map(|figure| figure.step)),
    }
}
