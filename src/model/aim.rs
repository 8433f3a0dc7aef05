//! What one comparison within a bisection or a history must find out.

use super::ids::{MetricId, PerMetric};
use super::metric::Metric;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Aim {
    /// A row's name, or a part of it that no other has.
    pub metric: Option<String>,
    pub question: Question,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Question {
    /// How does each side differ from the one before it?
    Links,
    /// Has B this `change` over A, or none of it? That and the `variance` of a round are in logarithms.
    Half { change: f64, variance: f64 },
}

impl Aim {
    /// Without a name, the only row that a run would wait for.
    pub fn metric_among(&self, metrics: &PerMetric<Metric>) -> Option<MetricId> {
        let only = |is_it: &dyn Fn(&Metric) -> bool| {
            let mut found = metrics.keys().filter(|id| is_it(&metrics[*id]));
            found.next().filter(|_| found.next().is_none())
        };
        match &self.metric {
            Some(name) => {
                only(&|it| it.name == *name).or_else(|| only(&|it| it.name.contains(name)))
            }
            None => only(&|it| it.primary),
        }
    }
}
