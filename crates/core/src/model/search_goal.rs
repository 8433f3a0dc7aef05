//! The question that a search (a bisection or a history) asks of one of its comparisons. It travels
//! in the `RunSpec`, so that the run can stop as soon as the question is answered.

use super::ids::{MetricId, PerMetric};
use super::metric::Metric;
use serde::{Deserialize, Serialize};

/// The name of the metric that a search can follow in place of one row of a suite.
pub const GEOMETRIC_MEAN: &str = "geometric mean";

/// What one comparison within a bisection or a history must find out, and for which metric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SearchStepGoal {
    /// The metric's name, or a substring that matches only that metric.
    pub metric: Option<String>,
    pub question: SearchQuestion,
}

/// The question that a bisection or a history asks of one comparison. It decides when the
/// comparison may stop measuring.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum SearchQuestion {
    /// How much does each side differ from the side before it?
    #[serde(rename = "links")]
    ConsecutiveChanges,
    /// Which half of a bisected range holds a known change: does B differ from A by all of
    /// `change`, or by none of it? `change` is a log ratio, and `variance` is the variance of one
    /// round's log ratio.
    #[serde(rename = "half")]
    WhichHalf { change: f64, variance: f64 },
}

impl SearchStepGoal {
    /// Finds the metric that this goal names or, if it names none, the only primary metric. Returns
    /// `None` unless exactly one metric matches.
    pub fn find_metric(&self, metrics: &PerMetric<Metric>) -> Option<MetricId> {
        let only_match = |matches: &dyn Fn(&Metric) -> bool| {
            let mut found = metrics.keys().filter(|id| matches(&metrics[*id]));
            match (found.next(), found.next()) {
                (Some(id), None) => Some(id),
                _ => None,
            }
        };
        match &self.metric {
            Some(name) => only_match(&|it| it.name == *name)
                .or_else(|| only_match(&|it| it.name.contains(name))),
            None => only_match(&|it| it.primary),
        }
    }
}
