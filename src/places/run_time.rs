//! How long a run should take, before any machine has run it.

use crate::image::labels::Labels;
use crate::model::{RunSpec, Schedule};
use std::time::Duration;

/// Most adaptive runs end within this, for each cell.
const USUAL_ADAPTIVE_RUN: Duration = Duration::from_secs(120);
const USUAL_WHOLE_LAUNCH: Duration = Duration::from_secs(5);
const FIRST_START: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, Copy, Default)]
pub struct RunTime {
    pub expected: Duration,
    pub longest: Duration,
}

impl RunTime {
    pub fn of(spec: &RunSpec, image: &Labels) -> RunTime {
        let cells = spec.cell_count() as u32;
        let sides = image.commits.len().max(2) as u32;
        let first_starts = FIRST_START * sides;
        let timeouts = spec.timeouts();
        let Schedule::Fixed { repeats } = spec.schedule else {
            let limit = spec.adaptive_time_limit();
            let expected = limit.min(USUAL_ADAPTIVE_RUN * cells) + first_starts;
            return RunTime {
                expected,
                longest: limit + timeouts.startup,
            };
        };
        let launches = repeats as f64 * f64::from(cells * sides);
        if image.ends_by_itself {
            let expected = USUAL_WHOLE_LAUNCH.mul_f64(launches) + first_starts;
            return RunTime {
                expected,
                longest: timeouts.launch.mul_f64(launches),
            };
        }
        let launch = spec.fixed_warmup() + spec.fixed_window() + Duration::from_secs(2);
        let expected = launch.mul_f64(launches) + first_starts;
        RunTime {
            expected,
            longest: 2 * expected + timeouts.startup,
        }
    }
}
