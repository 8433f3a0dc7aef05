//! How long a run should take, and how long it may, before any machine has run it.

use super::Job;
use crate::measure;
use crate::runner::Options;
use anyhow::Result;
use std::time::Duration;

/// Most adaptive runs end within this, for each cell.
const USUAL_ADAPTIVE_RUN: Duration = Duration::from_secs(120);
const USUAL_WHOLE_LAUNCH: Duration = Duration::from_secs(5);
const FIRST_START: Duration = Duration::from_secs(20);

pub fn fit_run_time(job: &mut Job, options: &Options) -> Result<()> {
    let (cells, sides, schedule) =
        (measure::grid(&options.sweep)?.len() as u32, job.facts.commits.len().max(2) as u32, &options.schedule);
    job.is_adaptive = options.repeats.is_none();
    (job.expected_run, job.longest_run) = match options.repeats {
        Some(repeats) if job.facts.ends_by_itself => {
            let launches = repeats as f64 * f64::from(cells * sides);
            (USUAL_WHOLE_LAUNCH.mul_f64(launches) + FIRST_START * sides, options.limits.launch.mul_f64(launches))
        }
        Some(repeats) => {
            let launch = schedule.fixed_timing().0 + schedule.fixed_timing().1;
            let expected = (launch + Duration::from_secs(2)).mul_f64(repeats as f64 * f64::from(cells * sides))
                + FIRST_START * sides;
            (expected, 2 * expected + options.limits.startup)
        }
        None => {
            let limit = schedule.max_time.unwrap_or(measure::DEFAULT_MAX_TIME * cells);
            (limit.min(USUAL_ADAPTIVE_RUN * cells) + FIRST_START * sides, limit + options.limits.startup)
        }
    };
    Ok(())
}
