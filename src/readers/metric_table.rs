//! Gives each row that launches print an id, a unit and a direction, and keeps later launches to them.

use super::fault::Fault;
use super::figures::Reading;
use super::redactor::Redactor;
use crate::model::{Better, MAX_METRICS, Metric, MetricId, PerMetric, Sample, units};
use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct MetricTable {
    metrics: PerMetric<Metric>,
    /// What a harness that can run only some rows calls each.
    pub selectors: PerMetric<Option<String>>,
    by_printed_name: HashMap<String, MetricId>,
    by_alias: HashMap<String, MetricId>,
    shown_names: HashSet<String>,
    has_admitted_a_guess: bool,
}

impl MetricTable {
    pub fn all(&self) -> &PerMetric<Metric> {
        &self.metrics
    }

    /// The reading in its metric's unit. The metric is added if it is new.
    pub fn sample(&mut self, reading: &Reading, redactor: &Redactor) -> Result<Sample, Fault> {
        let by_alias = || {
            reading
                .aliases
                .iter()
                .find_map(|alias| self.by_alias.get(alias))
        };
        let id = match self.by_printed_name.get(&reading.name).or_else(by_alias) {
            Some(id) => *id,
            None => self.add(reading, redactor)?,
        };
        let metric = &mut self.metrics[id];
        let fault = |message| redactor.fault(Fault::failed(message).quoting(&reading.line));
        let mut sample = Sample {
            metric: id,
            ..reading.sample
        };
        let is_reciprocal = metric.unit != reading.unit;
        if is_reciprocal {
            if units::reciprocal(&metric.unit).as_ref() != Some(&reading.unit) {
                return Err(fault(format!(
                    "gives `{}` in `{}`, which cannot be compared with the `{}` of earlier launches",
                    metric.name, reading.unit, metric.unit
                )));
            }
            sample.value = 1.0 / sample.value;
            sample.trend = -sample.trend;
            sample.hidden = (1.0 / (1.0 + sample.hidden) - 1.0).max(-0.999);
        }
        let is_a_true_zero = sample.value == 0.0 && reading.may_be_zero;
        if !(is_a_true_zero || (sample.value.is_normal() && sample.value > 0.0)) {
            return Err(fault(format!(
                "gives no usable figure for `{}`",
                metric.name
            )));
        }
        // The recipe's `better` was written for one of the two units, and we cannot know which.
        if is_reciprocal || reading.flipped {
            metric.better = Better::usual_for(&metric.unit);
        }
        sample.step = three_digits(sample.step);
        sample.trend = three_digits(sample.trend);
        sample.hidden = three_digits(sample.hidden);
        Ok(sample)
    }

    fn add(&mut self, reading: &Reading, redactor: &Redactor) -> Result<MetricId, Fault> {
        if self.metrics.len() == MAX_METRICS {
            return Err(Fault::failed(format!(
                "gives more than the limit of {MAX_METRICS} metrics; choose fewer with `rows`"
            )));
        }
        let known = match reading.better {
            // More seconds per item are never better: such a recipe was written while the program
            // printed items per second.
            Some(better) if !reading.unit.starts_with("s/") => Some(better),
            _ => Better::implied_by(&reading.unit),
        };
        let name = self.unused_name(redactor.name(&reading.name));
        if known.is_none() && !std::mem::replace(&mut self.has_admitted_a_guess, true) {
            tracing::warn!(
                "more of `{name}` is taken to be better, since its unit does not say; give its metric better = \"higher\" or \"lower\""
            );
        }
        let id = self.metrics.push_and_get_key(Metric {
            name,
            unit: reading.unit.clone(),
            better: known.unwrap_or(Better::Higher),
            clock: reading.clock,
            primary: reading.primary,
        });
        self.selectors.push(reading.selector.clone());
        self.by_printed_name.insert(reading.name.clone(), id);
        self.by_alias
            .extend(reading.aliases.iter().map(|alias| (alias.clone(), id)));
        Ok(id)
    }

    /// Two rows may differ only in what had to be hidden or cut off.
    fn unused_name(&mut self, shown: String) -> String {
        let mut name = shown.clone();
        let mut number = 1;
        while !self.shown_names.insert(name.clone()) {
            number += 1;
            name = format!("{shown}#{number}");
        }
        name
    }
}

/// Keeps a record small enough for a log.
fn three_digits(value: f64) -> f64 {
    if value == 0.0 {
        return 0.0;
    }
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Vars;

    #[test]
    fn rows_that_differ_only_in_what_is_hidden_stay_apart() {
        let toml = "run = 'x'\nredact = ['pk_\\w+']\n[[metric]]\nkind = 'wall'";
        let recipe = crate::recipe::parse(toml, "", &Default::default()).unwrap();
        let redactor = Redactor::new(&recipe, &Vars::default());
        let mut table = MetricTable::default();
        let names = ["sign/pk_1", "sign/pk_2", "sign/pk_1"].map(|name| {
            let sample = Sample {
                value: 1.0,
                ..Sample::default()
            };
            let reading = Reading {
                name: name.into(),
                sample,
                ..Reading::default()
            };
            let id = table.sample(&reading, &redactor).unwrap().metric;
            table.all()[id].name.clone()
        });
        assert_eq!(names, ["sign/[hidden]", "sign/[hidden]#2", "sign/[hidden]"]);
    }
}
