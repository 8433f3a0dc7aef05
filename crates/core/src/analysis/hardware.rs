//! Derives notes and warnings from the GPU's sensor readings. Throttling or another process on the
//! GPU can distort a comparison, and the power draw gives each side's energy efficiency.

use super::row_samples::RowSamples;
use crate::model::{Finding, GpuReadings, Measurements, SideId, ThrottleCount};
use crate::stats;
use std::collections::{BTreeMap, BTreeSet};

/// Sides are throttled unevenly when their shares of throttled launches differ by more than this.
const UNEVEN_THROTTLING_SHARE: f64 = 0.3;

/// Returns a note on both sides' energy efficiency, if the metric is a rate and the GPU reported
/// its power.
pub fn work_per_joule(row: &RowSamples) -> Option<Finding> {
    let work = row.metric().unit.strip_suffix("/s")?;
    let [a, b] = row.sides().map(|side| {
        stats::median(row.of_side(side).filter_map(|it| {
            let speed = it.sample.by_our_clock.unwrap_or(it.sample.value);
            Some(speed / it.launch.gpu.as_ref()?.power_w?)
        }))
    });
    if !a.is_finite() || !b.is_finite() {
        return None;
    }
    Some(Finding::WorkPerJoule {
        side: row.candidate,
        work: work.to_owned(),
        a,
        b,
    })
}

/// Returns warnings about a GPU that was shared or throttled during the measured launches.
pub fn warnings(measurements: &Measurements) -> Vec<Finding> {
    let mut by_side: BTreeMap<SideId, Vec<&GpuReadings>> = BTreeMap::new();
    for launch in measurements.measured() {
        if let Some(gpu) = &launch.gpu {
            by_side.entry(launch.side).or_default().push(gpu);
        }
    }
    let mut warnings = Vec::new();
    let shared = by_side
        .values()
        .flatten()
        .filter(|gpu| gpu.used_by_another_process)
        .count();
    if shared > 0 {
        warnings.push(Finding::GpuShared { launches: shared });
    }
    let reasons: BTreeSet<&String> = by_side
        .values()
        .flatten()
        .flat_map(|gpu| &gpu.throttle_reasons)
        .collect();
    warnings.extend(
        reasons
            .into_iter()
            .filter_map(|reason| throttling(&by_side, reason)),
    );
    warnings
}

fn throttling(by_side: &BTreeMap<SideId, Vec<&GpuReadings>>, reason: &String) -> Option<Finding> {
    let mut sides = Vec::new();
    let mut min_share: f64 = 1.0;
    let mut max_share: f64 = 0.0;
    for (&side, readings) in by_side {
        let throttled = readings
            .iter()
            .filter(|gpu| gpu.throttle_reasons.contains(reason))
            .count();
        let share = throttled as f64 / readings.len() as f64;
        min_share = min_share.min(share);
        max_share = max_share.max(share);
        sides.push(ThrottleCount {
            side,
            throttled,
            launches: readings.len(),
        });
    }
    let is_uneven = max_share - min_share > UNEVEN_THROTTLING_SHARE;
    // A busy GPU normally runs at its power cap. That matters only if one side reaches it more
    // often.
    if reason == "power cap" && !is_uneven {
        return None;
    }
    Some(Finding::GpuThrottled {
        reason: reason.clone(),
        is_uneven,
        sides,
    })
}
