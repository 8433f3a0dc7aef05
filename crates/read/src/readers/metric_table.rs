//! Assigns a metric id, a unit and a direction (higher or lower is better) to each name that
//! launches print. Later launches are converted to the same unit, or rejected, so that all samples
//! of a metric can be compared.

use super::launch_values::NamedSample;
use super::redactor::Redactor;
use bench_core::model::{
    BetterDirection, LaunchError, MAX_METRICS, Metric, MetricId, PerMetric, Sample, units,
};
use std::collections::{HashMap, HashSet};

/// The metrics seen so far in a run. It maps the names that programs print to metric ids.
#[derive(Default)]
pub struct MetricTable {
    metrics: PerMetric<Metric>,
    /// For each metric, the name to put in its benchmark harness's filter, if the harness can run a
    /// subset of its rows.
    pub harness_filter_names: PerMetric<Option<String>>,
    by_printed_name: HashMap<String, MetricId>,
    by_alias: HashMap<String, MetricId>,
    /// The redacted names already in use, which must stay distinct.
    shown_names: HashSet<String>,
}

impl MetricTable {
    pub fn all(&self) -> &PerMetric<Metric> {
        &self.metrics
    }

    /// Returns the sample with its metric's id, converted to that metric's unit. The metric is
    /// added to the table if it is new.
    pub fn register_sample(
        &mut self,
        named: &NamedSample,
        redactor: &Redactor,
    ) -> Result<Sample, LaunchError> {
        let by_alias = || {
            named
                .aliases
                .iter()
                .find_map(|alias| self.by_alias.get(alias))
        };
        let id = match self.by_printed_name.get(&named.name).or_else(by_alias) {
            Some(id) => *id,
            None => self.add(named, redactor)?,
        };
        let metric = &mut self.metrics[id];
        let error =
            |message| redactor.redact_error(LaunchError::failed(message).quoting(&named.line));
        let mut sample = Sample {
            metric: id,
            ..named.sample
        };
        let is_reciprocal = metric.unit != named.unit;
        if is_reciprocal {
            if units::reciprocal(&metric.unit).as_ref() != Some(&named.unit) {
                return Err(error(format!(
                    "gives `{}` in `{}`, which cannot be compared with the `{}` of earlier launches",
                    metric.name, named.unit, metric.unit
                )));
            }
            sample.value = 1.0 / sample.value;
            sample.trend = -sample.trend;
            sample.hidden = (1.0 / (1.0 + sample.hidden) - 1.0).max(-0.999);
        }
        let is_valid_zero = sample.value == 0.0 && named.may_be_zero;
        if !(is_valid_zero || (sample.value.is_normal() && sample.value > 0.0)) {
            return Err(error(format!(
                "gives no usable figure for `{}`",
                metric.name
            )));
        }
        // The recipe's `better` was written for either the unit or its reciprocal. The unit's own
        // direction obeys it in one of the two.
        if is_reciprocal || named.unit_flipped {
            metric.better = BetterDirection::implied_by(&metric.unit).unwrap_or(metric.better);
        }
        sample.step = round_to_three_digits(sample.step);
        sample.trend = round_to_three_digits(sample.trend);
        sample.hidden = round_to_three_digits(sample.hidden);
        Ok(sample)
    }

    fn add(&mut self, named: &NamedSample, redactor: &Redactor) -> Result<MetricId, LaunchError> {
        if self.metrics.len() == MAX_METRICS {
            return Err(LaunchError::failed(format!(
                "gives more than the limit of {MAX_METRICS} metrics; choose fewer with `rows`"
            )));
        }
        let name = self.unused_name(redactor.redact_name(&named.name));
        let better = better_direction(named, &name)
            .map_err(|error| redactor.redact_error(error.quoting(&named.line)))?;
        let id = self.metrics.push_and_get_key(Metric {
            name,
            unit: named.unit.clone(),
            better,
            timer_source: named.clock,
            primary: named.primary,
        });
        self.harness_filter_names
            .push(named.harness_filter_name.clone());
        self.by_printed_name.insert(named.name.clone(), id);
        self.by_alias
            .extend(named.aliases.iter().map(|alias| (alias.clone(), id)));
        Ok(id)
    }

    /// Makes a name unique by appending `#2`, `#3` and so on. Two different names may look the same
    /// once they are redacted or shortened.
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

/// Returns whether more or less of the metric called `name` is better. It never guesses, since a
/// wrong guess would turn every loss into a gain.
fn better_direction(named: &NamedSample, name: &str) -> Result<BetterDirection, LaunchError> {
    // A progress bar prints `it/s` or `s/it`, whichever is above 1.
    if named.unit == "s/it" && named.better == Some(BetterDirection::Higher) && !named.unit_flipped
    {
        return Err(LaunchError::failed(format!(
            "gives `{name}` in s/it, and the recipe's better = \"higher\" seems meant for it/s; \
             remove `better`, since either unit tells its direction"
        )));
    }
    let better = named.better.or(BetterDirection::implied_by(&named.unit));
    better.ok_or_else(|| {
        LaunchError::failed(format!(
            "gives `{name}` in a unit that does not say whether more or less is better; give its \
             metric better = \"higher\" or \"lower\" (to `bench init`, pass --better)"
        ))
    })
}

/// Rounds to three significant digits, which keeps a run's record small enough to print in a log.
fn round_to_three_digits(value: f64) -> f64 {
    if value == 0.0 {
        return 0.0;
    }
    format!("{value:.2e}").parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use bench_core::model::Vars;

    #[test]
    fn names_that_differ_only_in_a_redacted_secret_stay_distinct() {
        let toml = "run = 'x'\nredact = ['pk_\\w+']\n[[metric]]\nkind = 'wall'";
        let recipe = crate::recipe::parse(toml, "", &Default::default()).unwrap();
        let redactor = Redactor::new(&recipe, &Vars::default());
        let mut table = MetricTable::default();
        let names = ["sign/pk_1", "sign/pk_2", "sign/pk_1"].map(|name| {
            let sample = Sample {
                value: 1.0,
                ..Sample::default()
            };
            let named = NamedSample {
                name: name.into(),
                unit: "s".into(),
                sample,
                ..NamedSample::default()
            };
            let id = table.register_sample(&named, &redactor).unwrap().metric;
            table.all()[id].name.clone()
        });
        assert_eq!(names, ["sign/[hidden]", "sign/[hidden]#2", "sign/[hidden]"]);
    }
}
