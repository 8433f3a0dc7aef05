//! Compares where the time on the GPU went: into kernels, into copies, or into waiting for the host. Each
//! traced launch gives one sample of each part, without its start-up.

use super::kernels::{interval_method, last_cell};
use crate::model::{
    BetterDirection, KernelId, KernelRow, Measurements, Sample, SideId, TimelineComparison,
    TimelinePart, TimelineShare, Verdict,
};
use crate::stats::{self, Observation, RatioEstimator};
use std::collections::BTreeSet;

/// Kernels, copies and waiting share the error rate.
const PART_COUNT: usize = 3;

struct LaunchTimeline {
    launch_index: usize,
    side: SideId,
    sums: TimelineShare,
    /// The calls of the kernel by which the sums may be divided.
    calls: u64,
}

/// Returns a comparison for each candidate in the table of kernels, if its launches have timelines.
pub fn compare(measurements: &Measurements, kernels: &[KernelRow]) -> Vec<TimelineComparison> {
    let by_side = kernels.chunk_by(|one, next| one.side == next.side);
    by_side
        .filter_map(|rows| of_side(measurements, rows))
        .collect()
}

fn of_side(measurements: &Measurements, rows: &[KernelRow]) -> Option<TimelineComparison> {
    let sides = [SideId::A, rows[0].side];
    let heaviest = KernelRow::heaviest_shared(rows);
    let mut launches = Vec::new();
    for (index, side) in sides.into_iter().enumerate() {
        let left_out = rows
            .iter()
            .filter(|it| it.is_start_up)
            .filter_map(|it| Some([it.a, it.b][index]?.kernel));
        let counted = heaviest.map(|(a, b)| [a, b][index].kernel);
        launches.extend(timelines(measurements, side, &left_out.collect(), counted)?);
    }
    launches.sort_by_key(|it| it.launch_index);
    let is_for_each_call = seems_to_run_for_a_set_time(&launches, sides);
    let value = |launch: &LaunchTimeline, of: fn(&TimelineShare) -> f64| match is_for_each_call {
        true => of(&launch.sums) / launch.calls as f64,
        false => of(&launch.sums),
    };
    let medians = |of| {
        let of_side = |side| launches.iter().filter(move |it| it.side == side);
        sides.map(|side| stats::median(of_side(side).map(|it| value(it, of))))
    };
    let plan = &measurements.plan;
    let method = interval_method(measurements, PART_COUNT);
    let part = |of: fn(&TimelineShare) -> f64| {
        let observations = launches.iter().map(|launch| {
            let sample = Sample {
                value: value(launch, of),
                ..Sample::default()
            };
            (sample.value > 0.0)
                .then(|| Observation::new(&measurements.launches, launch.launch_index, &sample))
        });
        let observations: Option<Vec<_>> = observations.collect();
        let estimate = observations.and_then(|it| RatioEstimator::estimate_of(plan, it));
        let interval = estimate.and_then(|it| method.interval(&it));
        // A part that one side never has gives no ratio.
        let is_only_on = |side| {
            launches
                .iter()
                .all(|it| (of(&it.sums) > 0.0) == (it.side == side))
        };
        TimelinePart {
            seconds: medians(of),
            delta_pct: estimate.map(|it| stats::log_ratio_to_pct(it.log_ratio)),
            interval,
            verdict: match sides.map(is_only_on) {
                [true, _] => Verdict::Faster,
                [_, true] => Verdict::Slower,
                _ => Verdict::of(interval, BetterDirection::Lower, plan.margin_pct),
            },
        }
    };
    Some(TimelineComparison {
        side: sides[1],
        for_each_call_of: heaviest.filter(|_| is_for_each_call).map(|it| it.0.kernel),
        busy: part(|it| it.computing_s),
        // The sums are of whole nanoseconds, and rounding must not leave a trace of copying.
        copying: part(|it| ((it.active_s - it.computing_s) * 1e9).round().max(0.0) / 1e9),
        waiting: part(|it| it.waited_s),
        launches: medians(|it| it.launches as f64),
        syncs: medians(|it| it.syncs as f64),
    })
}

/// A loop that runs for a set time turns more often on the faster side, so its totals say nothing. It
/// shows in calls that vary among one side's launches, or in totals that differ less between the sides
/// than the time for one call does.
fn seems_to_run_for_a_set_time(launches: &[LaunchTimeline], sides: [SideId; 2]) -> bool {
    let of_side = |side| launches.iter().filter(move |it| it.side == side);
    let log_ratio = |of: fn(&LaunchTimeline) -> f64| {
        let [a, b] = sides.map(|side| stats::median(of_side(side).map(of)));
        (b / a).ln()
    };
    let varies =
        |side| of_side(side).map(|it| it.calls).min() != of_side(side).map(|it| it.calls).max();
    let total = log_ratio(|it| it.sums.active_s + it.sums.waited_s);
    let for_one_call = total - log_ratio(|it| it.calls as f64);
    launches.iter().all(|it| it.calls > 0)
        && (sides.into_iter().any(varies) || total.abs() < for_one_call.abs())
}

/// Sums up each traced launch of `side`. Returns `None` if one of them has no whole timeline.
fn timelines(
    measurements: &Measurements,
    side: SideId,
    left_out: &BTreeSet<KernelId>,
    counted: Option<KernelId>,
) -> Option<Vec<LaunchTimeline>> {
    let traced = measurements.launches.iter().enumerate().filter(|(_, it)| {
        (it.side, it.cell) == (side, last_cell(measurements)) && !it.kernels.is_empty()
    });
    traced
        .map(|(launch_index, launch)| {
            let mut steady = launch
                .kernels
                .iter()
                .filter(|it| !left_out.contains(&it.kernel));
            let counted = launch.kernels.iter().find(|it| Some(it.kernel) == counted);
            Some(LaunchTimeline {
                launch_index,
                side,
                sums: steady
                    .try_fold(TimelineShare::default(), |sum, it| Some(sum + it.timeline?))?,
                calls: counted.map_or(0, |it| it.calls),
            })
        })
        .collect()
}
