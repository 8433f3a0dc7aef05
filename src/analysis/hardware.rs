//! What the GPU's own readings add to a result.

use super::Case;
use crate::record::{GpuReadings, Record, letter};
use crate::stats;
use crate::units::Scale;

pub(super) fn work_per_joule(case: &Case) -> Option<String> {
    let unit = &case.metric().unit;
    let work = unit.strip_suffix("/s")?;
    let efficiency = |side| {
        let per_launch = case.of_side(side).filter_map(|(_, launch, sample)| {
            Some(sample.by_our_clock.unwrap_or(sample.value) / launch.gpu.as_ref()?.power_w?)
        });
        Some(stats::median(per_launch)).filter(|median| median.is_finite())
    };
    let (a, b) = (efficiency(0)?, efficiency(case.side)?);
    let scale = Scale::fitting(a, &format!("{work}/s"));
    let per_joule = format!("{}/J", scale.unit.trim_end_matches("/s"));
    let (candidate, change) = (letter(case.side), (b / a - 1.0) * 100.0);
    Some(format!(
        "work per joule: A {} {per_joule}, {candidate} {} {per_joule} ({change:+.1}%)",
        scale.number(a),
        scale.number(b)
    ))
}

pub(super) fn warnings(record: &Record) -> Vec<String> {
    let mut by_side: Vec<Vec<&GpuReadings>> = vec![Vec::new(); record.sides.len()];
    for launch in &record.launches {
        by_side[launch.side].extend(&launch.gpu);
    }
    let mut warnings = Vec::new();
    let shared = by_side.iter().flatten().filter(|gpu| gpu.shared).count();
    if shared > 0 {
        warnings.push(format!("the GPU was shared with another process during {shared} launches"));
    }
    let reasons: std::collections::BTreeSet<&String> =
        by_side.iter().flatten().flat_map(|gpu| &gpu.throttled).collect();
    for reason in reasons {
        let watched = by_side.iter().enumerate().filter(|(_, launches)| !launches.is_empty());
        let counts: Vec<(usize, usize, usize)> = watched
            .map(|(side, launches)| {
                (side, launches.iter().filter(|gpu| gpu.throttled.contains(reason)).count(), launches.len())
            })
            .collect();
        let shares = || counts.iter().map(|(_, throttled, all)| *throttled as f64 / *all as f64);
        let uneven = shares().fold(0.0, f64::max) - shares().fold(1.0, f64::min) > 0.3;
        // A busy card sits at its power cap; that matters only when one side does so more.
        if uneven || reason != "power cap" {
            let listed =
                counts.iter().map(|(side, throttled, all)| format!("{throttled} of {}'s {all}", letter(*side)));
            let how = if uneven { " unevenly" } else { "" };
            warnings.push(format!(
                "the GPU was throttled{how} ({reason}) in {} launches",
                listed.collect::<Vec<_>>().join(" and ")
            ));
        }
    }
    warnings
}
