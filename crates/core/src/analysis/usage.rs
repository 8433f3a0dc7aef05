//! Reports clear changes in the CPU time, memory and GPU memory that a launch uses. A faster
//! candidate may cost more of these, which its metrics would not show.

use super::row_samples::RowSamples;
use crate::model::{Finding, Launch, MetricId, ResourceKind, Sample};
use crate::stats::{self, Observation, RatioEstimator};

/// A change in resource use is reported only if its whole interval lies beyond this percentage.
const MIN_CHANGE_PCT: f64 = 10.0;

/// A function that reads a launch's use of one resource, if it was recorded.
type UsageGetter = fn(&Launch) -> Option<f64>;

/// Each resource, with the function that reads it and the smallest absolute difference worth
/// reporting.
const RESOURCES: [(ResourceKind, UsageGetter, f64); 3] = [
    (ResourceKind::CpuSeconds, |launch| launch.usage.cpu_s, 0.1),
    (
        ResourceKind::PeakMemoryMb,
        |launch| launch.usage.peak_memory_mb,
        20.0,
    ),
    (
        ResourceKind::PeakGpuMemoryMb,
        |launch| launch.gpu.as_ref()?.peak_memory_mb,
        20.0,
    ),
];

/// Returns a note for each resource whose use clearly changed. The use belongs to the launch and
/// not to a metric, so only the first metric's row gets these notes.
pub fn changes(row: &RowSamples) -> impl Iterator<Item = Finding> {
    let change = |(resource, usage_of, min_difference): (ResourceKind, UsageGetter, f64)| {
        let measurements = row.measurements;
        let observations = row.samples.iter().map(|it| {
            let sample = Sample {
                value: usage_of(it.launch)?,
                ..Sample::default()
            };
            Some(Observation::new(
                &measurements.launches,
                it.position,
                &sample,
            ))
        });
        let estimate = RatioEstimator::estimate_of(&measurements.plan, observations.flatten())?;
        let interval = row
            .interval_method
            .without_suite_correction()
            .interval(&estimate)?;
        let [a, b] = row
            .sides()
            .map(|side| stats::median(row.of_side(side).filter_map(|it| usage_of(it.launch))));
        let is_clear = interval.low_pct > MIN_CHANGE_PCT || interval.high_pct < -MIN_CHANGE_PCT;
        (is_clear && a > 0.0 && (a - b).abs() >= min_difference).then_some(
            Finding::ResourceUseChanged {
                side: row.candidate,
                resource,
                a,
                b,
            },
        )
    };
    RESOURCES
        .into_iter()
        .filter(|_| row.metric == MetricId::FIRST)
        .filter_map(change)
}
