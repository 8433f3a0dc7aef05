//! Tests of the safeguards that the measuring method adds to plain rounds, such as shuffled order,
//! stall detection and correction for heat. Each shows one behaviour, mostly in a simulated run.
//! The calibration simulations measure the error rates.

use crate::simulation::{
    LAUNCH_DURATION, NoiseModel, calibration, empty_measurements, empty_measurements_with_seed,
    first_comparison, run, run_with_printed_rates, run_with_readings, sweep_spec,
};
use crate::support::*;
use bench_core::analysis::gate;
use bench_core::model::{
    CellEnding, Gate, Record, RunEvent, RunSpec, Schedule, SideOrder, Verdict,
};
use bench_core::store::journal::Journal;
use bench_core::store::{self, import};
use bench_report::ReportFormat;
use bench_runner::measure::LaunchRequest;

fn text_report(record: &Record) -> String {
    (ReportFormat::TEXT.render(std::slice::from_ref(record))).replace("\n    ", " ")
}

/// Returns the sides of the measured launches in order, such as `ABBA`.
fn launch_order(record: &Record) -> String {
    record
        .measurements
        .measured()
        .map(|launch| launch.side.to_string())
        .collect()
}

fn with_gate(spec: RunSpec) -> RunSpec {
    RunSpec {
        fail_if_slower_pct: Some(2.0),
        ..spec
    }
}

fn with_precision(spec: RunSpec) -> RunSpec {
    let schedule = Schedule::Adaptive {
        precision_pct: Some(0.5),
        max_time: None,
    };
    RunSpec { schedule, ..spec }
}

fn with_fixed_schedule(spec: RunSpec) -> RunSpec {
    RunSpec {
        schedule: Schedule::Fixed { repeats: 4 },
        ..spec
    }
}

#[test]
fn the_recorded_seed_reproduces_the_launch_order_and_the_first_rounds_are_balanced() {
    let seeded = |seed| {
        run_with_readings(
            empty_measurements_with_seed(2, RunSpec::default(), seed),
            |_| Ok(vec![1.0]),
            |_, _| {},
        )
    };
    let orders: std::collections::BTreeSet<String> =
        (0..20).map(|seed| launch_order(&seeded(seed))).collect();
    assert!(orders.len() > 10, "{orders:?}");
    for order in orders {
        let a_first = order
            .as_bytes()
            .chunks(2)
            .filter(|round| round == b"AB")
            .count();
        assert!(
            a_first == 4 && ["ABBA", "BAAB"].contains(&&order[..4]),
            "{order}"
        );
    }
    let stored = store::from_json(&store::to_json(&seeded(77))).unwrap();
    let seed = stored.plan().ordering.unwrap().seed;
    assert_eq!(launch_order(&seeded(seed.into())), launch_order(&stored));
}

#[test]
fn the_order_comes_from_the_flag_then_the_recipe_and_alternates_when_fixed() {
    let order = |keys: &str, options: &str| {
        let project =
            TestProject::with_two_programs(keys, "echo speed: 100.0 H/s", "echo speed: 110.0 H/s");
        project
            .compare(&format!("{options} --json ../record.json"))
            .exits(0);
        let record = store::from_json(&project.read("record.json")).unwrap();
        (
            record.plan().order(),
            launch_order(&record).contains("BB") || launch_order(&record).contains("AA"),
        )
    };
    let (shuffled, alternate) = ((SideOrder::Shuffled, true), (SideOrder::Alternate, false));
    assert_eq!(order("", ""), shuffled);
    assert_eq!(order("order = 'alternate'", ""), alternate);
    assert_eq!(order("order = 'alternate'", "--order shuffled"), shuffled);
    assert_eq!(order("", "--order alternate"), alternate);
    assert_eq!(order("order = 'shuffled'", "--repeats 3"), alternate);
    TestProject::new()
        .compare("--repeats 3 --order shuffled")
        .refuses("belongs to the fixed schedule");
}

#[test]
fn a_precision_that_was_asked_for_is_reached_however_large_the_difference() {
    let precision = |spec| {
        let mut next = NoiseModel::Normal(0.01).stream(1);
        let record = run(2, spec, |it| {
            Ok(vec![next() * (1.0 + 0.3 * it.side.0 as f64)])
        });
        first_comparison(&record).interval.unwrap().precision_pct()
    };
    assert!((0.6..3.0).contains(&precision(RunSpec::default())));
    assert!(precision(with_precision(RunSpec::default())) <= 0.5);
}

#[test]
fn a_gate_on_slow_launches_passes_after_three_minutes_and_says_what_it_missed() {
    // With seven sides, a simulated round takes 16 s, so the three minutes after which a gate may
    // pass come before its 30 rounds do.
    let record = run(7, with_gate(RunSpec::default()), |_| Ok(vec![1.0]));
    assert!(
        (180.0..180.0 + 7.0 * LAUNCH_DURATION.as_secs_f64()).contains(&record.measurements.seconds)
    );
    assert_eq!(gate::exit_code(&record, Gate::new(Some(2.0), None)), 0);
    assert!(
        text_report(&record)
            .contains("the gate cannot exclude that up to 3 in 11 launches are slow")
    );
    assert!(
        !text_report(&run(2, with_gate(RunSpec::default()), |_| Ok(vec![1.0])))
            .contains("the gate cannot")
    );
}

#[test]
fn a_gate_on_a_saved_result_counts_the_outliers_that_the_verdict_left_out() {
    let mut next = NoiseModel::SlowOutliers.stream(2);
    let record = run(2, RunSpec::default(), |_| Ok(vec![next()]));
    let log = text_report(&record);
    assert!(
        log.contains("as fast as A in a typical launch") && log.contains("left out"),
        "{log}"
    );
    let reloaded = store::from_json(&store::to_json(&record)).unwrap();
    for record in [&reloaded, &import::from_log(&log).records[0]] {
        assert_eq!(gate::exit_code(record, Gate::new(Some(1.5), None)), 4);
    }
}

#[test]
fn stalls_make_an_equal_result_unreliable_and_widen_a_slower_ones_interval() {
    let with = |speed: f64, spec| {
        let rates = |request: LaunchRequest| {
            let is_b = request.side.is_candidate();
            move |number: u32| match (is_b, number % 5) {
                (false, _) => 1000.0,
                (true, 0) => 100.0,
                (true, _) => speed,
            }
        };
        run_with_printed_rates(empty_measurements(2, spec), rates, |_, _| {})
    };
    let hidden = with(1000.0, with_gate(RunSpec::default()));
    assert_eq!(gate::exit_code(&hidden, Gate::new(Some(2.0), None)), 4);
    assert!(
        text_report(&hidden).contains("unreliable. The figures say +0.0%, but they hide stalls")
    );
    let slower = with(990.0, with_fixed_schedule(RunSpec::default()));
    assert_eq!(first_comparison(&slower).verdict, Verdict::Slower);
    assert!(first_comparison(&slower).interval.unwrap().contains(-18.0));
}

#[test]
fn zeros_that_end_a_launch_are_a_stall() {
    let prints = |speeds| format!("for speed in {speeds}; do echo \"speed: $speed.000 H/s\"; done");
    TestProject::with_two_programs("", &prints("9 9 9 9 9 9 9 9"), &prints("9 9 9 9 9 9 0 0"))
        .compare("--repeats 4 --fail-if-slower 2")
        .exits(4)
        .says("they hide stalls");
}

#[test]
fn outliers_that_are_far_worse_on_one_side_are_kept() {
    let mut launches = [0; 2];
    let readings = |request: LaunchRequest| {
        let side = request.side.0;
        launches[side] += 1;
        let is_odd = launches[side] % 7 == 3 * side;
        let level = if is_odd { [0.9, 0.3] } else { [1.0, 1.02] };
        Ok(vec![level[side] + 1e-4 * (launches[side] % 5) as f64])
    };
    let record = run_with_readings(
        empty_measurements(2, RunSpec::default()),
        readings,
        |_, _| {},
    );
    assert_eq!(first_comparison(&record).verdict, Verdict::Slower);
}

#[test]
fn rounds_restart_with_a_longer_warmup_and_the_journal_replays_the_restart() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut journal =
        Journal::start(&empty_measurements(2, RunSpec::default()), file.path()).unwrap();
    let record = calibration::run_with_late_warmup(1, |so_far, event| {
        if let RunEvent::Updated(change) = event {
            journal.append(&so_far.plan, change);
        }
    });
    assert!(record.measurements.cells.raw[0].warmup_s.unwrap() >= 0.8);
    assert!(
        text_report(&record).contains("Only the first 1.94s of each launch"),
        "{}",
        text_report(&record)
    );
    let replayed = &import::read(&std::fs::read_to_string(file.path()).unwrap(), "").unwrap()[0];
    assert_eq!(launch_order(replayed), launch_order(&record));
    assert_eq!(
        first_comparison(replayed).delta_pct,
        first_comparison(&record).delta_pct
    );
}

#[test]
fn a_warmup_that_the_user_set_too_short_gives_no_verdict() {
    let spec = RunSpec {
        warmup: Some(std::time::Duration::ZERO),
        window: Some(std::time::Duration::from_secs(1)),
        ..with_fixed_schedule(RunSpec::default())
    };
    let rates = |request: LaunchRequest| {
        let slow_until = 14 * request.side.0 as u32;
        move |number| if number < slow_until { 900.0 } else { 1000.0 }
    };
    assert!(
        text_report(&run_with_printed_rates(
            empty_measurements(2, spec),
            rates,
            |_, _| {}
        ))
        .contains("unreliable. B's speed had not settled")
    );
}

#[test]
fn heat_left_by_the_other_side_is_corrected_for_and_reported() {
    let report = text_report(&calibration::run_with_carry_over(
        1,
        2.0,
        NoiseModel::Normal(0.0001),
    ));
    assert!(
        report.contains("verdict: same") && report.contains("a launch after B reads -2.0%"),
        "{report}"
    );
}

#[test]
fn only_a_sweep_without_a_gate_precision_or_fixed_schedule_drops_losing_cells() {
    let dropped = |spec: RunSpec| {
        let record = run(2, spec, |request| {
            let n: f64 = crate::schedule::swept_n(&request).parse().unwrap();
            // A is fastest in the first cell, and B in the last.
            Ok(vec![if request.side.is_candidate() {
                n
            } else {
                1.0 / n
            }])
        });
        assert_eq!(text_report(&record).matches("BENCH_RESULT").count(), 5);
        let cells = record.measurements.cells.iter();
        Vec::from_iter(
            cells
                .enumerate()
                .filter(|(_, it)| it.ending == CellEnding::Dropped)
                .map(|(at, _)| at),
        )
    };
    assert_eq!(dropped(sweep_spec(4)), [1, 2]);
    for keeps_all in [with_gate, with_precision, with_fixed_schedule] {
        assert!(dropped(keeps_all(sweep_spec(4))).is_empty());
    }
}

#[test]
fn a_fixed_sweep_warns_when_drift_outweighs_the_winners_lead() {
    let warns = |noise: NoiseModel| {
        let mut next = noise.stream(1);
        text_report(&run(2, with_fixed_schedule(sweep_spec(4)), |_| {
            Ok(vec![next()])
        }))
        .contains("drift may have chosen it")
    };
    assert_eq!(
        [NoiseModel::Warming, NoiseModel::Normal(0.001)].map(warns),
        [true, false]
    );
}

#[test]
fn the_report_says_what_else_could_explain_a_difference() {
    let project = TestProject::new();
    let recipe = format!("build = 'cc -o prog prog.c'\n{RECIPE}");
    let source = "#include <stdio.h>\nint main(void) { char v[9]; fscanf(fopen(\"kernel\", \"r\"), \"%8s\", v); printf(\"speed: %s H/s\\n\", v); }";
    project.commit(
        "main",
        &[
            ("bench.toml", &recipe),
            ("prog.c", source),
            ("kernel", "100.00"),
        ],
    );
    project.commit("empty", &[]);
    project.commit("new", &[("kernel", "100.40")]);
    let identical_builds = "built trees and their commands are the same";
    project
        .run("compare main empty")
        .gives("verdict=same")
        .says(identical_builds);
    project
        .compare("")
        .gives("verdict=faster")
        .says("which is inside the margin of ±1%")
        .says("Code layout alone can move a CPU result; to test for it, build with -falign-functions=64")
        .never_says(identical_builds);

    let project =
        TestProject::with_two_programs("vars.n = '1'\nenv.N = '{n}'", "echo speed: 10$N.0 H/s", "");
    project
        .run("compare main --vary n=1,2")
        .gives("verdict=faster")
        .never_says(identical_builds)
        .never_says("layout");
}
