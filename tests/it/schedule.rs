//! Tests of the adaptive schedule, which decides how many launches to make and when to stop. The
//! launches are simulated on a fake clock. Shortened calibration simulations check that the error
//! rates stay within their targets.

use crate::simulation::{self, LAUNCH, Noise, calibration, first_result, run, sweeping};
use bench_core::analysis::gate;
use bench_core::model::{
    CellId, Ending, Outcome, Purpose, Record, RunSpec, Schedule, Skip, Verdict,
};
use bench_core::store;
use bench_read::readers::Fault;
use bench_report::Format;
use bench_runner::measure::Request;
use std::time::Duration;

/// Simulates a run of two sides with normal noise. `deviation` is the relative standard deviation,
/// and `change` is B's true change as a fraction of A.
fn noisy(spec: RunSpec, deviation: f64, change: f64) -> Record {
    let mut next = Noise::Normal(deviation).stream(1);
    run(2, spec, |request| {
        Ok(vec![next() * (1.0 + change * request.side.0 as f64)])
    })
}

fn within(max_time: Duration, spec: RunSpec) -> RunSpec {
    RunSpec {
        schedule: Schedule::Adaptive {
            precision_pct: None,
            max_time: Some(max_time),
        },
        ..spec
    }
}

fn launches(record: &Record) -> usize {
    record.measurements.measured().count()
}

/// Returns the value of the swept variable `n` in the requested launch.
pub fn n<'a>(request: &Request<'a>) -> &'a str {
    request.vars.get("n").unwrap().shown()
}

#[test]
fn error_rates_meet_their_targets_under_each_kind_of_noise() {
    for (name, noise) in simulation::NOISES {
        let rates = calibration::under(noise, 200);
        let is_met = rates.iter().all(|rate| rate.meets_its_target(3.0));
        assert!(is_met, "{name}: {rates:?}");
    }
}

#[test]
fn error_rates_meet_their_targets_under_disturbances_and_for_kernels() {
    for (name, calibrate) in [
        calibration::DISTURBANCES,
        crate::simulation::kernels::TABLES,
    ]
    .concat()
    {
        let rate = calibrate(100);
        assert!(rate.meets_its_target(3.0), "{name}: {rate:?}");
    }
}

#[test]
fn error_rates_meet_their_targets_for_suites() {
    for (name, calibrate) in crate::simulation::suites::SUITES {
        let rate = calibrate(120);
        assert!(rate.meets_its_target(3.0), "{name}: {rate:?}");
    }
}

#[test]
fn ten_metrics_raise_no_more_false_alarms_than_one() {
    let alarms = |seed: &u64| {
        let mut next = Noise::Normal(0.002).stream(*seed);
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
        Ok(vec![if it.purpose == Purpose::Prime {
            1.0
        } else {
            50.0
        }])
    });
    let mut measured = record.measurements.measured();
    assert!(
        launches(&record) == 16
            && measured
                .clone()
                .all(|launch| launch.samples[0].value == 50.0)
    );
    assert_eq!(
        (
            measured.next().unwrap().start_s,
            first_result(&record).verdict
        ),
        (2.0 * LAUNCH.as_secs_f64(), Verdict::Same)
    );
}

#[test]
fn every_launch_keeps_its_round_and_purpose_when_saved_and_loaded() {
    let record = run(2, sweeping(2), |_| Ok(vec![50.0]));
    let turns = |record: &Record| -> Vec<_> {
        record
            .measurements
            .launches
            .iter()
            .map(|it| (it.cell.0, it.side.0, it.round.0, it.purpose))
            .collect()
    };
    let (prime, measure) = (Purpose::Prime, Purpose::Measure);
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
    let record = run(3, sweeping(3), |request| {
        match (n(&request), request.side.0) {
            ("1", 1) => Ok(vec![1.0]),
            ("1", 2) => Ok(vec![1.0, 1.0, 1.0]),
            ("2", 1) => Err(Fault::unsupported("too wide")),
            ("2", 2) => Err(Fault::failed("crash")),
            _ => Ok(vec![1.0, 1.0]),
        }
    });
    let outcomes = |record: &Record| -> Vec<_> {
        let rows = record.assessment.rows.iter().filter(|row| row.cell.0 < 2);
        rows.map(|row| match row.outcome {
            Outcome::Compared(_) => '=',
            Outcome::Missing => '-',
            Outcome::Added => '+',
            Outcome::Skipped(Skip::Unsupported) => 'u',
            Outcome::Skipped(Skip::Failed) => 'f',
            Outcome::Skipped(Skip::NotLaunched | Skip::OtherSettings) => 'n',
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
    let precise = noisy(RunSpec::default(), 0.01, 0.04);
    assert!(
        first_result(&precise).interval.unwrap().precision_pct() <= 0.5 && launches(&precise) > 30
    );
    let hurried = noisy(within(20 * LAUNCH, RunSpec::default()), 0.05, 0.0);
    assert!(hurried.measurements.seconds <= 20.0 * LAUNCH.as_secs_f64());
    assert!(Format::TEXT.render(&[hurried]).contains("time ran out"));
    assert_eq!(
        launches(&noisy(within(LAUNCH, RunSpec::default()), 0.05, 0.0)),
        4
    );
}

#[test]
fn a_gate_measures_until_it_can_decide() {
    let gated = |change: f64| {
        let record = noisy(
            RunSpec {
                fail_if_slower_pct: Some(2.0),
                ..RunSpec::default()
            },
            0.005,
            change,
        );
        (launches(&record), gate::exit_code(&record, Some(2.0)))
    };
    assert_eq!([gated(0.05), gated(-0.1)], [(60, 0), (16, 3)]);
    assert!(matches!(gated(-0.024), (18.., 3)) && matches!(gated(-0.02), (200.., 4)));
}

#[test]
fn a_sweeps_winner_is_measured_again_so_luck_does_not_inflate_it() {
    let mut launches = 0;
    let record = run(2, sweeping(2), |request| {
        launches += 1;
        Ok(vec![if n(&request) == "1" && launches <= 26 {
            150.0
        } else {
            100.0
        }])
    });
    assert_eq!(
        record.measurements.cells[CellId(2)].winners.raw,
        [Some(CellId(0)); 2]
    );
    assert_eq!(
        record.assessment.compared().next_back().unwrap().1.b.median,
        100.0
    );
}

#[test]
fn max_time_bounds_a_whole_sweep_and_marks_the_rest() {
    let record = noisy(within(40 * LAUNCH, sweeping(20)), 0.001, 0.1);
    assert!(record.measurements.seconds <= 40.0 * LAUNCH.as_secs_f64());
    assert_eq!(
        record.measurements.cells[CellId(19)].ending,
        Ending::NotReached
    );
    assert_eq!(
        record.assessment.compared().next_back().unwrap().0.cell,
        CellId(20)
    );
    assert!(Format::TEXT.render(&[record]).contains("not reached"));
}

#[test]
fn a_crash_discards_one_cell_and_a_wrong_answer_discards_all() {
    let cells_with_results = |fault: Fault| -> Vec<usize> {
        let record = run(2, sweeping(3), |it| {
            if it.side.is_candidate() && n(&it) == "2" {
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
    assert_eq!(cells_with_results(Fault::failed("crash")), [0, 2, 3]);
    assert!(cells_with_results(Fault::wrong("wrong")).is_empty());
}
