//! The warm-up and window that a program needs, found from a launch that is not measured.

use super::series::Trace;
use super::window::BURST;
use crate::stats::{levels, median, trend};
use std::time::Duration;

pub const SHORTEST_PROBE: Duration = Duration::from_secs(2);
const FEWEST_REPORTS: usize = 6;
const SHORTEST_WARMUP: Duration = Duration::from_millis(200);
/// On a GPU, a longer window than this was no steadier; see `docs/figures.md`.
const SHORTEST_WINDOW: Duration = Duration::from_millis(700);
/// Half the default precision.
const STILL_MOVING: f64 = 0.0025;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Pace {
    pub warmup: Duration,
    pub window: Duration,
    pub settled: bool,
}

impl Pace {
    /// `None` until the program has reported twice.
    pub fn find(traces: &[Trace]) -> Option<Pace> {
        let primary = traces.first()?;
        let (reports, own_gap) = reports_and_gap(primary)?;
        let longest_gap = traces
            .iter()
            .filter_map(reports_and_gap)
            .map(|(_, gap)| gap)
            .max()?;
        let values: Vec<f64> = primary.iter().map(|reading| reading.1).collect();
        let levels = levels(&values, 24);
        let late = &levels[levels.len() / 3..];
        let noise = median(late.windows(2).map(|pair| (pair[1] / pair[0] - 1.0).abs()));
        let (earlier, later) = late.split_at(late.len() / 2);
        let final_level = median(later.iter().copied());
        let stepped =
            (final_level / median(earlier.iter().copied()) - 1.0).abs() > (4.0 * noise).max(0.02);
        let late_start = (values.len() / 3).min(values.len().saturating_sub(FEWEST_REPORTS - 1));
        let creeping = trend(&values[late_start..]).abs() > STILL_MOVING;
        let settled = reports >= FEWEST_REPORTS && !stepped && !creeping;

        let is_near =
            |level: &f64| (level / final_level - 1.0).abs() <= (3.0 * noise).max(STILL_MOVING);
        let first_near = levels
            .iter()
            .position(is_near)
            .unwrap_or(levels.len())
            .min(levels.len() / 2);
        let rise = primary[first_near * values.len() / levels.len()]
            .0
            .saturating_sub(primary[0].0);
        Some(Pace {
            // The first report covers the program's start, so it is always dropped.
            warmup: rise.mul_f64(1.25).max(own_gap / 2).max(SHORTEST_WARMUP),
            window: longest_gap
                .mul_f64(3.1)
                .max((20 * longest_gap).clamp(SHORTEST_WINDOW, Duration::from_secs(1))),
            settled,
        })
    }
}

fn reports_and_gap(trace: &Trace) -> Option<(usize, Duration)> {
    let mut times: Vec<Duration> = trace.iter().map(|reading| reading.0).collect();
    times.dedup_by(|later, kept| *later < *kept + BURST);
    Some((
        times.len(),
        times
            .last()?
            .saturating_sub(times[0])
            .checked_div(times.len() as u32 - 1)?,
    ))
}
