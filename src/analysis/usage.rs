//! Clear changes in what a launch uses besides time on the GPU.

use super::pairing::Pairing;
use crate::model::{Finding, Launch, MetricId, Resource, Sample};
use crate::stats::{self, Pairs, Point};

const CLEAR_PCT: f64 = 10.0;

type Use = fn(&Launch) -> Option<f64>;

/// Each with the least difference that is worth a line.
const RESOURCES: [(Resource, Use, f64); 3] = [
    (Resource::CpuSeconds, |launch| launch.usage.cpu_s, 0.1),
    (Resource::Megabytes, |launch| launch.usage.memory_mb, 20.0),
    (
        Resource::GpuMegabytes,
        |launch| launch.gpu.as_ref()?.memory_mb,
        20.0,
    ),
];

/// They belong to the launch, so only its first metric tells of them.
pub fn changes(pairing: &Pairing) -> impl Iterator<Item = Finding> {
    let change = |(resource, used, least): (Resource, Use, f64)| {
        let measurements = pairing.measurements;
        let points = pairing.samples.iter().map(|placed| {
            let sample = Sample {
                value: used(placed.launch)?,
                ..Sample::default()
            };
            Some(Point::new(&measurements.launches, placed.position, &sample))
        });
        let estimate = Pairs::estimate_of(&measurements.plan, points.flatten())?;
        let interval = pairing.confidence.of_one_row().interval(&estimate)?;
        let [a, b] = pairing
            .sides()
            .map(|side| stats::median(pairing.of_side(side).filter_map(|it| used(it.launch))));
        let is_clear = interval.low_pct > CLEAR_PCT || interval.high_pct < -CLEAR_PCT;
        (is_clear && a > 0.0 && (a - b).abs() >= least).then_some(Finding::Uses {
            side: pairing.candidate,
            resource,
            a,
            b,
        })
    };
    RESOURCES
        .into_iter()
        .filter(|_| pairing.metric == MetricId::FIRST)
        .filter_map(change)
}
