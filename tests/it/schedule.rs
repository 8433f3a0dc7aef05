//! Tests of the adaptive schedule, which decides how many launches to make and when to stop. The
//! launches are simulated on a fake clock. Shortened calibration simulations check that the error
//! rates stay within their targets.

use crate::simulation::{
    self, LAUNCH_DURATION, NoiseModel, calibration, first_comparison, run, sweep_spec,
};
use bench_core::analysis::gate;
use bench_core::model::{
    CellEnding, CellId, Gate, LaunchError, LaunchPurpose, Record, RowOutcome, RunSpec, Schedule,
    SkipReason, Verdict,
};
use bench_core::store;
use bench_report::ReportFormat;
use bench_runner::measure::LaunchRequest;
use std::time::Duration;

/// Simulates a run of two sides with normal noise. `deviation` is the relative standard deviation,
/// and `change` is B's true change as a fraction of A.
fn simulate_noisy_run(spec: RunSpec, deviation: f64, change: f64) -> Record {
    let mut next = NoiseModel::Normal(deviation).stream(1);
    run(2, spec, |request| {
        Ok(vec![next() * (1.0 + change * request.side.0 as f64)])
    })
}

fn with_max_time(max_time: Duration, spec: RunSpec) -> RunSpec {
    RunSpec {
        schedule: Schedule::Adaptive {
            precision_pct: None,
            max_time: Some(max_time),
        },
        ..spec
    }
}

fn measured_launches(record: &Record) -> usize {
    record.measurements.measured().count()
}

/// Returns the value of the swept variable `n` in the requested launch.
pub fn swept_n<'a>(request: &LaunchRequest<'a>) -> &'a str {
    request.cell_vars.get("n").unwrap().shown()
}

#[test]
fn error_rates_meet_their_targets_under_each_kind_of_noise() {
    for (name, noise) in simulation::NOISE_MODELS {
        let rates = calibration::statistics_under_noise(noise, 200);
        let is_met = rates
            .iter()
            .all(|rate| rate.meets_its_target(3.0) == Some(true));
        assert!(is_met, "{name}: {rates:?}");
    }
}

#[test]
fn error_rates_meet_their_targets_under_disturbances_and_for_kernels() {
    for (name, calibrate) in [
        calibration::DISTURBANCE_SCENARIOS,
        crate::simulation::forecasts::FORECAST_SCENARIOS,
        crate::simulation::kernels::KERNEL_SCENARIOS,
        crate::simulation::tuning::TUNING_SCENARIOS,
        crate::simulation::required_gain::REQUIRED_GAIN_SCENARIOS,
    ]
    .concat()
    {
        let rate = calibrate(100);
        assert_eq!(rate.meets_its_target(3.0), Some(true), "{name}: {rate:?}");
    }
}

#[test]
fn error_rates_meet_their_targets_for_suites() {
    for (name, calibrate) in crate::simulation::suites::SUITE_SCENARIOS {
        let rate = calibrate(120);
        assert_eq!(rate.meets_its_target(3.0), Some(true), "{name}: {rate:?}");
    }
}

#[test]
fn ten_metrics_raise_no_more_false_alarms_than_one() {
    let alarms = |seed: &u64| {
        let mut next = NoiseModel::Normal(0.002).stream(*seed);
        let record = run(2, RunSpec::default(), |_| {
            Ok((0..10).map(|_| next()).collect())
        });
        record
            .assessment
            .compared()
            .any(|(_, result)| result.verdict.is_a_change())
    };
    assert!((0..400).filter(alarms).count() <= 20);
}

#[test]
fn priming_launches_are_not_measured() {
    let record = run(2, RunSpec::default(), |it| {
        Ok(vec![if it.purpose == LaunchPurpose::Prime {
            1.0
        } else {
            50.0
        }])
    });
    let mut measured = record.measurements.measured();
    assert!(
        measured_launches(&record) == 16
            && measured
                .clone()
                .all(|launch| launch.samples[0].value == 50.0)
    );
    assert_eq!(
        (
            measured.next().unwrap().start_s,
            first_comparison(&record).verdict
        ),
        (2.0 * LAUNCH_DURATION.as_secs_f64(), Verdict::Same)
    );
}

#[test]
fn every_launch_keeps_its_round_and_purpose_when_saved_and_loaded() {
    let record = run(2, sweep_spec(2), |_| Ok(vec![50.0]));
    let turns = |record: &Record| -> Vec<_> {
        record
            .measurements
            .launches
            .iter()
            .map(|it| (it.cell.0, it.side.0, it.round.0, it.purpose))
            .collect()
    };
    let (prime, measure) = (LaunchPurpose::Prime, LaunchPurpose::Measure);
    assert_eq!(turns(&record)[2..4], [(1, 0, 0, prime), (1, 1, 0, prime)]);
    let mut second_round = turns(&record)[8..12].to_vec();
    second_round.sort_by_key(|turn| (turn.0, turn.1));
    assert_eq!(
        second_round,
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(cell, side)| (cell, side, 2, measure))
    );
    assert_eq!(
        turns(&store::from_json(&store::to_json(&record)).unwrap()),
        turns(&record)
    );
}

#[test]
fn every_row_has_an_outcome() {
    let record = run(3, sweep_spec(3), |request| {
        match (swept_n(&request), request.side.0) {
            ("1", 1) => Ok(vec![1.0]),
            ("1", 2) => Ok(vec![1.0, 1.0, 1.0]),
            ("2", 1) => Err(LaunchError::unsupported("too wide")),
            ("2", 2) => Err(LaunchError::failed("crash")),
            _ => Ok(vec![1.0, 1.0]),
        }
    });
    let outcomes = |record: &Record| -> Vec<_> {
        let rows = record.assessment.rows.iter().filter(|row| row.cell.0 < 2);
        rows.map(|row| match row.outcome {
            RowOutcome::Compared(_) => '=',
            RowOutcome::OnlyInBaseline => '-',
            RowOutcome::OnlyInCandidate => '+',
            RowOutcome::Skipped(SkipReason::Unsupported) => 'u',
            RowOutcome::Skipped(SkipReason::Failed) => 'f',
            RowOutcome::Skipped(SkipReason::NotLaunched | SkipReason::BestSettingsDiffer) => 'n',
        })
        .collect()
    };
    assert_eq!(String::from_iter(outcomes(&record)), "==-=+ufuf");
    assert_eq!(
        outcomes(&store::from_json(&store::to_json(&record)).unwrap()),
        outcomes(&record)
    );
}

#[test]
fn a_run_stops_at_its_precision_or_says_that_time_ran_out() {
    let precise = simulate_noisy_run(RunSpec::default(), 0.01, 0.04);
    assert!(
        first_comparison(&precise).interval.unwrap().precision_pct() <= 0.5
            && measured_launches(&precise) > 30
    );
    let hurried = simulate_noisy_run(
        with_max_time(20 * LAUNCH_DURATION, RunSpec::default()),
        0.05,
        0.0,
    );
    assert!(hurried.measurements.seconds <= 20.0 * LAUNCH_DURATION.as_secs_f64());
    assert!(
        ReportFormat::TEXT
            .render(&[hurried])
            .contains("time ran out")
    );
    assert_eq!(
        measured_launches(&simulate_noisy_run(
            with_max_time(LAUNCH_DURATION, RunSpec::default()),
            0.05,
            0.0
        )),
        4
    );
}

#[test]
fn a_gate_measures_until_it_can_decide() {
    let gated = |change: f64| {
        let record = simulate_noisy_run(
            RunSpec {
                fail_if_slower_pct: Some(2.0),
                ..RunSpec::default()
            },
            0.005,
            change,
        );
        (
            measured_launches(&record),
            gate::exit_code(&record, Gate::new(Some(2.0), None)),
        )
    };
    assert_eq!([gated(0.05), gated(-0.1)], [(60, 0), (16, 3)]);
    assert!(matches!(gated(-0.024), (18.., 3)) && matches!(gated(-0.02), (200.., 4)));
}

#[test]
fn a_sweeps_winner_is_measured_again_so_luck_does_not_inflate_it() {
    let mut launches = 0;
    let record = run(2, sweep_spec(2), |request| {
        launches += 1;
        Ok(vec![if swept_n(&request) == "1" && launches <= 26 {
            150.0
        } else {
            100.0
        }])
    });
    assert_eq!(
        record.measurements.cells[CellId(2)].best_cells.raw,
        [Some(CellId(0)); 2]
    );
    assert_eq!(
        record.assessment.compared().next_back().unwrap().1.b.median,
        100.0
    );
}

#[test]
fn max_time_bounds_a_whole_sweep_and_marks_the_rest() {
    let record = simulate_noisy_run(
        with_max_time(40 * LAUNCH_DURATION, sweep_spec(20)),
        0.001,
        0.1,
    );
    assert!(record.measurements.seconds <= 40.0 * LAUNCH_DURATION.as_secs_f64());
    assert_eq!(
        record.measurements.cells[CellId(19)].ending,
        CellEnding::NotReached
    );
    assert_eq!(
        record.assessment.compared().next_back().unwrap().0.cell,
        CellId(20)
    );
    assert!(ReportFormat::TEXT.render(&[record]).contains("not reached"));
}

#[test]
fn a_crash_discards_one_cell_and_a_wrong_answer_discards_all() {
    let cells_with_results = |fault: LaunchError| -> Vec<usize> {
        let record = run(2, sweep_spec(3), |it| {
            if it.side.is_candidate() && swept_n(&it) == "2" {
                Err(fault.clone())
            } else {
                Ok(vec![1.0])
            }
        });
        record
            .assessment
            .compared()
            .map(|(row, _)| row.cell.0)
            .collect()
    };
    assert_eq!(cells_with_results(LaunchError::failed("crash")), [0, 2, 3]);
    assert!(cells_with_results(LaunchError::wrong_output("wrong")).is_empty());
}
