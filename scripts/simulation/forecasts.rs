//! Calibration scenarios for bench's estimates of the launches and the time that a run still needs.

use super::calibration::{changed_by, fixed_spec, simulate_run};
use super::launches::{empty_measurements_with_seed, first_comparison, run_with_readings};
use super::noise::{NoiseModel, seeded_rng, standard_normal};
use super::statistic::{CalibrationFn, CalibrationStatistic, CalibrationTarget};
use bench_core::model::{Conclusion, InconclusiveRemedy, RunEvent, RunSpec, Schedule, Verdict};
use bench_runner::measure::LaunchRequest;

pub const FORECAST_SCENARIOS: &[(&str, CalibrationFn)] = &[
    (
        "So many more launches do settle it, with one candidate",
        |trials| advised_launches_suffice(trials, 2),
    ),
    ("With four", |trials| advised_launches_suffice(trials, 5)),
    (
        "A run ends within the time left, with one candidate",
        |trials| ends_within_estimate(trials, 2),
    ),
    ("With four", |trials| ends_within_estimate(trials, 5)),
];

/// Measures how often bench's advice to make more launches is enough. Each short run at 1% noise
/// that is inconclusive is repeated with the advised number of launches added.
fn advised_launches_suffice(trials: u64, sides: usize) -> CalibrationStatistic {
    let is_decided_as_advised = |seed: u64| {
        let (repeats, pct) = (
            [3, 5, 8][seed as usize % 3],
            [0.0, 0.5, 1.0, 2.0][seed as usize % 4],
        );
        let run = |seed, repeats| {
            simulate_run(
                seed,
                sides,
                fixed_spec(repeats),
                NoiseModel::Normal(0.01),
                changed_by(pct),
            )
        };
        let Conclusion::CannotTell(InconclusiveRemedy::MoreLaunches { per_side, .. }) =
            first_comparison(&run(seed, repeats)).conclusion
        else {
            return None;
        };
        Some(first_comparison(&run(!seed, repeats + per_side)).verdict != Verdict::Inconclusive)
    };
    CalibrationStatistic::percentage(
        CalibrationTarget::AboutHalf,
        (0..trials).filter_map(is_decided_as_advised),
    )
}

/// Measures how often a run ends within the time that bench estimated after its twelfth round. The
/// noise rises from 0.5% on the baseline to 1% on the last candidate.
fn ends_within_estimate(trials: u64, sides: usize) -> CalibrationStatistic {
    let is_in_time = |seed: u64| {
        let mut random = seeded_rng(seed);
        let readings = |request: LaunchRequest| {
            let deviation = 0.005 + 0.005 * request.side.0 as f64 / (sides - 1) as f64;
            Ok(vec![(deviation * standard_normal(&mut random)).exp()])
        };
        let mut estimated_end = None;
        let mut planned = empty_measurements_with_seed(sides, RunSpec::default(), seed);
        planned.plan.spec.schedule = Schedule::Adaptive {
            precision_pct: None,
            max_time: Some(std::time::Duration::from_secs(3600)),
        };
        let record = run_with_readings(planned, readings, |so_far, event| {
            if let RunEvent::RoundFinished(progress) = event
                && so_far.launches.len() == 13 * sides
            {
                estimated_end = Some(so_far.seconds + progress.time_left.as_secs_f64());
            }
        });
        Some(record.measurements.seconds <= estimated_end? + 0.01)
    };
    CalibrationStatistic::percentage(
        CalibrationTarget::AboutHalf,
        (0..trials).filter_map(is_in_time),
    )
}
