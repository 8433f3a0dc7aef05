//! Reads one `[[metric]]` that has a `format`, meaning that a benchmark harness prints it. It
//! applies the recipe's choice of rows, column and unit to the parsed results, and reduces each row
//! to one sample.

use super::scanner::{Harness, HarnessOutputParser};
use super::sheet::{HarnessRow, ResultSheet};
use crate::readers::counts::MetricValueKind;
use bench_core::model::units::{self, PrintedNumber};
use bench_core::model::{BetterDirection, LaunchError, NotRunKind, RowNotRun, Sample};

use crate::readers::launch_values::{LaunchValues, NamedSample};
use crate::recipe::{HarnessSource, MetricRule, Reduction};
use bench_core::stats;

/// Reads one launch's samples for a recipe metric that is printed by a known benchmark harness.
pub struct HarnessMetricReader<'r> {
    selection: HarnessRowSampler<'r>,
    parser: HarnessOutputParser,
}

/// A benchmark harness, with the recipe's settings for which of its rows and columns to use.
struct HarnessRowSampler<'r> {
    harness: &'static Harness,
    rule: &'r MetricRule,
    source: &'r HarnessSource,
}

impl<'r> HarnessMetricReader<'r> {
    pub fn new(harness: &'static Harness, rule: &'r MetricRule, source: &'r HarnessSource) -> Self {
        HarnessMetricReader {
            selection: HarnessRowSampler {
                harness,
                rule,
                source,
            },
            parser: HarnessOutputParser::new(harness, source.column.as_ref()),
        }
    }

    /// Reads one line of output. Returns whether the harness has printed any result so far.
    pub fn read_line(&mut self, line: &str) -> Result<bool, LaunchError> {
        self.parser.read_line(line).map_err(LaunchError::failed)
    }

    pub fn finish(self, values: &mut LaunchValues) -> Result<(), LaunchError> {
        let sheet = self.parser.finish().map_err(LaunchError::failed)?;
        self.selection.add_rows(sheet, values)
    }
}

impl HarnessRowSampler<'_> {
    fn add_rows(
        &self,
        mut sheet: ResultSheet,
        values: &mut LaunchValues,
    ) -> Result<(), LaunchError> {
        if let Some((message, line)) = sheet.error_and_line.take() {
            return Err(LaunchError::failed(message).quoting(&line));
        }
        let rows = sheet.take_rows();
        if let Some(column) = &self.source.column
            && !sheet.seen_columns.is_empty()
            && rows.iter().all(|(_, row)| row.values.is_empty())
        {
            let columns = Vec::from_iter(sheet.seen_columns).join("`, `");
            return Err(LaunchError::failed(format!(
                "printed no column `{column}`; it has `{columns}`"
            )));
        }
        let rows =
            Vec::from_iter((rows.into_iter()).filter(|(name, _)| self.rule.includes_row(name)));
        let overrules_units = self.overrules_units(&rows)?;
        for (name, mut row) in rows {
            let name = self.rule.row_name(&name);
            match row.not_run.take() {
                Some((how, reason)) => values.not_run.push(RowNotRun { name, how, reason }),
                None if row.values.is_empty() => {}
                None => self.add_row(name, row, overrules_units, values)?,
            }
        }
        values
            .harness_conditions
            .append(&mut sheet.conditions_to_match);
        values.generated_tokens = sheet.generated_tokens.or(values.generated_tokens);
        Ok(())
    }

    fn add_row(
        &self,
        name: String,
        mut row: HarnessRow,
        overrules_units: bool,
        values: &mut LaunchValues,
    ) -> Result<(), LaunchError> {
        if let Some(duplicate) = row
            .duplicate_line
            .as_ref()
            .filter(|_| self.rule.reduce.is_none())
        {
            let error = LaunchError::failed(format!(
                "printed two rows called `{name}`; {}. If they are repeats of one, set reduce = \"median\"",
                self.harness.duplicate_name_advice
            ));
            return Err(error.quoting(&row.line).quoting(duplicate));
        }
        let mut number = reduce_numbers(&row.values, self.rule.reduce.unwrap_or_default());
        if let Some(unit) = self.source.unit.as_ref().filter(|_| row.unit.is_empty()) {
            number = number.times(unit.factor);
            row.unit.clone_from(&unit.base);
        }
        let better = self.better_direction(&name, &row, overrules_units)?;
        let value_kind = MetricValueKind::infer(self.rule.title(), &row.unit, Some(better));
        if number.value == 0.0 && value_kind == MetricValueKind::Measurement {
            if number.resolution == 0.0 {
                let reason = "its figure is 0".to_owned();
                values.not_run.push(RowNotRun {
                    name,
                    how: NotRunKind::Failed,
                    reason,
                });
                return Ok(());
            }
            // The value was rounded down to 0, so half of the last digit stands in for it. The
            // confidence interval will reflect that uncertainty.
            number.value = number.resolution / 2.0;
        }
        values.samples.push(NamedSample {
            name,
            aliases: Vec::from_iter(row.alias.map(|alias| self.rule.row_name(&alias))),
            harness_filter_name: (self.source.may_filter_rows && self.harness.row_filter.is_some())
                .then_some(row.unscoped_name),
            unit: row.unit,
            better: Some(better),
            may_be_zero: true,
            line: row.line,
            sample: Sample {
                value: number.value,
                step: value_kind.relative_step(number),
                ..Sample::default()
            },
            ..NamedSample::default()
        });
        Ok(())
    }

    /// Returns the direction that a row's unit or its harness gives it.
    fn implied_direction(&self, row: &HarnessRow) -> Option<BetterDirection> {
        let is_a_count =
            MetricValueKind::infer(self.rule.title(), &row.unit, None) == MetricValueKind::Count;
        let is_time_or_rate = units::is_duration(&row.unit)
            || units::is_rate(&row.unit)
            || units::abbreviates_a_rate(&row.unit);
        is_time_or_rate
            .then(|| BetterDirection::default_for(&row.unit))
            .or(is_a_count.then_some(BetterDirection::Lower))
            .or(row.better)
    }

    /// Returns whether the recipe's `better` applies to rows that have a direction of their own. It
    /// does, unless other rows have none and so are what it was written for.
    fn overrules_units(&self, rows: &[(String, HarnessRow)]) -> Result<bool, LaunchError> {
        if self.source.column.is_some() || self.rule.better.is_none() {
            return Ok(true);
        }
        let measured = rows.iter().filter(|(_, row)| !row.values.is_empty());
        let implied = Vec::from_iter(measured.map(|(_, row)| self.implied_direction(row)));
        if implied.contains(&None) {
            return Ok(false);
        }
        if implied.iter().any(|it| *it != implied[0]) {
            return Err(LaunchError::failed(
                "prints both times and rates, which one `better` cannot suit; remove `better`, or \
                 choose rows of one kind with `rows`",
            ));
        }
        Ok(true)
    }

    fn better_direction(
        &self,
        name: &str,
        row: &HarnessRow,
        overrules_units: bool,
    ) -> Result<BetterDirection, LaunchError> {
        let implied = self.implied_direction(row);
        let better = match overrules_units {
            true => self.rule.better.or(implied),
            false => implied.or(self.rule.better),
        };
        better.ok_or_else(|| {
            LaunchError::failed(format!(
                "does not say whether more or less of `{name}` is better; \
                 set better = \"higher\" or \"lower\" (to `bench init`, pass --better)"
            ))
            .quoting(&row.line)
        })
    }
}

fn reduce_numbers(numbers: &[PrintedNumber], reduce: Reduction) -> PrintedNumber {
    let values = numbers.iter().map(|number| number.value);
    let value = match reduce {
        Reduction::Median => stats::median(values),
        Reduction::Mean => values.sum::<f64>() / numbers.len() as f64,
        Reduction::Last => numbers[numbers.len() - 1].value,
        Reduction::Max => values.fold(0.0, f64::max),
        Reduction::Min => values.fold(f64::INFINITY, f64::min),
    };
    PrintedNumber {
        value,
        resolution: stats::median(numbers.iter().map(|number| number.resolution)),
    }
}
