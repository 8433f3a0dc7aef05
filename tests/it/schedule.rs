//! The adaptive schedule, on a fake clock.

use crate::simulation::{self, LAUNCH, Noise, blank, run};
use revbench::measure::{Schedule, grid};
use revbench::reading::Fault;
use revbench::record::{Ending, Record};
use revbench::report::{self, Format};
use revbench::stats::Verdict;

fn noisy(record: Record, schedule: &Schedule, deviation: f64, change: f64) -> Record {
    let mut next = Noise::Normal(deviation).stream(1);
    run(record, schedule, |request| Ok(vec![next() * (1.0 + change * request.side as f64)]))
}

#[test]
fn the_quick_calibration_meets_the_targets() {
    for (name, noise) in simulation::NOISES {
        let shares = simulation::calibrate(noise, 300);
        // Three standard errors of a share of 300.
        assert!(shares.meets_the_targets(3.5), "{name}: {shares:?}");
    }
}

#[test]
fn ten_metrics_raise_no_more_false_alarms_than_one() {
    let alarms = |seed: &u64| {
        let mut next = Noise::Normal(0.002).stream(*seed);
        let record = run(blank(2), &Schedule::default(), |_| Ok((0..10).map(|_| next()).collect()));
        record.results.iter().any(|result| matches!(result.verdict, Verdict::Faster | Verdict::Slower))
    };
    assert!((0..400).filter(alarms).count() <= 20);
}

#[test]
fn first_launches_are_not_measured() {
    let record = run(blank(2), &Schedule::default(), |request| Ok(vec![if request.priming { 1.0 } else { 50.0 }]));
    assert!(record.launches.len() == 12 && record.launches.iter().all(|launch| launch.samples[0].value == 50.0));
    assert_eq!((record.launches[0].start_s, record.results[0].verdict), (2.0 * LAUNCH.as_secs_f64(), Verdict::Same));
}

#[test]
fn it_stops_at_the_precision_or_says_which_it_reached() {
    let precise = noisy(blank(2), &Schedule::default(), 0.01, 0.04);
    assert!(precise.results[0].interval.unwrap().precision_pct() <= 0.5 && precise.launches.len() > 30);
    let hurried = noisy(blank(2), &Schedule { max_time: Some(20 * LAUNCH), ..Schedule::default() }, 0.05, 0.0);
    assert!(hurried.seconds <= 20.0 * LAUNCH.as_secs_f64() && Format::Text.render(&[hurried]).contains("time ran out"));
    assert_eq!(
        noisy(blank(2), &Schedule { max_time: Some(LAUNCH), ..Schedule::default() }, 0.05, 0.0).launches.len(),
        4
    );
}

#[test]
fn a_gate_measures_until_it_can_decide() {
    let gated = |change: f64| {
        let mut record = blank(2);
        record.settings.fail_if_slower_pct = Some(2.0);
        let record = noisy(record, &Schedule::default(), 0.005, change);
        (record.launches.len(), report::exit_code(&[record], Some(2.0)))
    };
    assert_eq!([gated(0.05), gated(-0.1)], [(12, 0), (12, 3)]);
    assert!(matches!(gated(-0.024), (14.., 3)) && matches!(gated(-0.02), (200.., 4)));
}

fn swept(count: usize) -> Record {
    Record { cells: grid(&[("n".into(), (1..=count).map(|n| n.to_string()).collect())]).unwrap(), ..blank(2) }
}

#[test]
fn luck_does_not_pick_a_winners_figure() {
    let mut launches = 0;
    let record = run(swept(2), &Schedule::default(), |request| {
        launches += 1;
        Ok(vec![if request.vars["n"] == "1" && launches <= 14 { 150.0 } else { 100.0 }])
    });
    assert_eq!(
        (&record.cells[2].winners[..], record.results.last().unwrap().b.median),
        (&[Some(0), Some(0)][..], 100.0)
    );
}

#[test]
fn max_time_bounds_a_whole_sweep_and_marks_the_rest() {
    let record = noisy(swept(20), &Schedule { max_time: Some(40 * LAUNCH), ..Schedule::default() }, 0.001, 0.1);
    assert!(record.seconds <= 40.0 * LAUNCH.as_secs_f64() && record.cells[19].ending == Ending::NotReached);
    assert_eq!(record.results.last().unwrap().cell, 20);
    assert!(Format::Text.render(&[record]).contains("not reached"));
}

#[test]
fn a_crash_costs_one_cell_and_a_wrong_answer_all() {
    let with = |fault: Fault| {
        run(swept(3), &Schedule::default(), |it| {
            if it.side == 1 && it.vars["n"] == "2" { Err(fault.clone()) } else { Ok(vec![1.0]) }
        })
    };
    assert_eq!(with(Fault::failed("crash")).results.iter().map(|result| result.cell).collect::<Vec<_>>(), [0, 2, 3]);
    assert!(with(Fault::wrong("wrong")).results.is_empty());
}
