//! Estimates how long a run will take, before any machine has run it. The estimate sets the time
//! limit of a remote job, and the price of a rented machine.

use crate::image::labels::ImageLabels;
use bench_core::model::{RunSpec, Schedule};
use std::time::Duration;

/// Most adaptive runs need less than this for each cell of a sweep.
const TYPICAL_ADAPTIVE_CELL_TIME: Duration = Duration::from_secs(120);
/// The assumed duration of one launch of a program that exits by itself.
const TYPICAL_FINITE_LAUNCH_TIME: Duration = Duration::from_secs(5);
/// The extra time assumed for each side's first launch.
const TYPICAL_FIRST_LAUNCH_TIME: Duration = Duration::from_secs(20);

/// An estimate of a run's duration, made from its options and its image's labels.
#[derive(Debug, Clone, Copy, Default)]
pub struct RunTimeEstimate {
    /// The likely duration.
    pub expected: Duration,
    /// A generous upper bound, from which time limits are derived.
    pub longest: Duration,
}

impl RunTimeEstimate {
    pub fn for_run(spec: &RunSpec, labels: &ImageLabels) -> RunTimeEstimate {
        let cells = spec.cell_count() as u32;
        let sides = labels.commits.len().max(2) as u32;
        let first_launches = TYPICAL_FIRST_LAUNCH_TIME * sides;
        let timeouts = spec.timeouts();
        let Schedule::Fixed { repeats } = spec.schedule else {
            let limit = spec.adaptive_time_limit();
            let expected = limit.min(TYPICAL_ADAPTIVE_CELL_TIME * cells) + first_launches;
            return RunTimeEstimate {
                expected,
                longest: limit + timeouts.startup,
            };
        };
        let launches = repeats as f64 * f64::from(cells * sides);
        if labels.program_exits_by_itself {
            let expected = TYPICAL_FINITE_LAUNCH_TIME.mul_f64(launches) + first_launches;
            let priming_launches = f64::from(cells * sides);
            return RunTimeEstimate {
                expected,
                longest: timeouts.launch.mul_f64(launches + priming_launches),
            };
        }
        let launch = spec.fixed_warmup() + spec.fixed_window() + Duration::from_secs(2);
        let expected = launch.mul_f64(launches) + first_launches;
        RunTimeEstimate {
            expected,
            longest: 2 * expected + timeouts.startup,
        }
    }
}
