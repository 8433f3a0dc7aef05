//! Adds the geometric mean of a suite's rows to each launch, as a metric that a search can follow. It
//! covers the rows that all sides have, so a benchmark that is added or removed does not move it.

use bench_core::model::{GEOMETRIC_MEAN, Metric, MetricId, PerMetric, Sample};
use bench_read::readers::NamedSample;
use std::collections::BTreeSet;

/// The rows that one comparison's geometric mean covers.
#[derive(Default)]
pub struct SuiteMean(Option<BTreeSet<MetricId>>);

impl SuiteMean {
    /// Leaves out the rows for which a side's first launch has no `samples`.
    pub fn narrow_to(&mut self, samples: &[Sample], metrics: &PerMetric<Metric>) {
        let usable = (samples.iter()).filter(|it| metrics[it.metric].primary && it.value > 0.0);
        let usable = BTreeSet::from_iter(usable.map(|it| it.metric));
        self.0 = Some(self.0.take().map_or(usable.clone(), |it| &it & &usable));
    }

    /// Returns the mean of a launch's `samples`, or `None` if it lacks one of the rows.
    pub fn of(&mut self, samples: &[Sample], metrics: &PerMetric<Metric>) -> Option<NamedSample> {
        if self.0.is_none() {
            self.narrow_to(samples, metrics);
        }
        let rows = self.0.as_ref()?;
        let first = &metrics[*rows.first()?];
        let samples = samples.iter();
        let samples =
            Vec::from_iter(samples.filter(|it| rows.contains(&it.metric) && it.value > 0.0));
        let count = samples.len() as f64;
        // A row of the opposite direction counts by its reciprocal.
        let mean = |field: fn(&Sample) -> f64| {
            let sign = |it: &Sample| first.better.sign() * metrics[it.metric].better.sign();
            samples.iter().map(|it| sign(it) * field(it)).sum::<f64>() / count
        };
        let has_one_unit = rows.iter().all(|it| metrics[*it].unit == first.unit);
        (samples.len() == rows.len()).then(|| NamedSample {
            name: GEOMETRIC_MEAN.into(),
            unit: if has_one_unit { &first.unit } else { "" }.into(),
            better: Some(first.better),
            clock: first.timer_source,
            sample: Sample {
                value: mean(|it| it.value.ln()).exp(),
                step: samples.iter().map(|it| it.step.powi(2)).sum::<f64>().sqrt() / count,
                trend: mean(|it| it.trend),
                hidden: mean(|it| it.hidden),
                ..Sample::default()
            },
            ..NamedSample::default()
        })
    }
}
