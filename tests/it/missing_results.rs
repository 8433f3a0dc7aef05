//! Tests that the `--fail-if-slower` gate never passes because data is missing. A program may stop
//! printing a metric, a candidate may decline a cell of a sweep, or a log may lose lines. Any of
//! these could hide a regression.

use crate::simulation::{NoiseModel, run, sweep_spec};
use crate::support::*;
use bench_core::analysis::gate;
use bench_core::model::{Gate, LaunchError, Record, ResultLineStyle, RunSpec, Schedule};
use bench_core::store::{import, packed};
use bench_report::ReportFormat;
use proptest::prelude::*;

/// A recipe that reads each `name: value` line as a metric of its own.
const ROWS: &str = "run = './prog'\n[[metric]]\npattern = '^(?P<name>\\w+): (?P<value>.+)'";
const GATE: &str = "--fail-if-slower 3 --repeats 4";

#[test]
fn a_missing_row_leaves_the_gate_undecided_unless_allow_missing_names_it() {
    let project = TestProject::with_recipe(
        ROWS,
        "echo parse: 10.000 ms; echo render: 20.000 ms",
        "echo parse: 10.000 ms; echo draw: 60.000 ms",
    );
    let ran = project
        .compare(&format!("{GATE} --json ../r.json"))
        .exits(4)
        .says("warning: B is missing `render`")
        .says("note: B has added `draw`")
        .says("gate: undecided");
    project.write("line", ran.last_line());
    project.run("report ../line --fail-if-slower 3").exits(4);
    for format in ["markdown", "html"] {
        project
            .run(&format!("report ../r.json --format {format}"))
            .says("missing")
            .says("render")
            .says("draw");
    }
    project
        .run("report ../r.json --fail-if-slower 3 --allow-missing draw")
        .exits(4);
    project
        .run("report ../r.json --fail-if-slower 3 --allow-missing render")
        .exits(0);
    project
        .compare(&format!("{GATE} --allow-missing render"))
        .exits(0)
        .says("as --allow-missing allows");
    project
        .compare("--repeats 2")
        .gives("metric=parse")
        .says("is missing `render`");
}

#[test]
fn allow_missing_also_applies_to_a_whole_metric() {
    let recipe = format!("{RECIPE}[[metric]]\nname = 'latency'\npattern = 'took (?P<value>.+)'");
    let project = TestProject::with_recipe(
        &recipe,
        "echo speed: 1.000 H/s; echo took 1.000s",
        "echo speed: 1.000 H/s",
    );
    project.compare(GATE).fails("no reading for `latency`");
    project
        .compare(&format!("{GATE} --allow-missing latency"))
        .gives("metric=speed");
}

#[test]
fn a_row_that_stops_being_printed_leaves_the_gate_undecided_and_the_run_ends() {
    let mut launches = 0;
    let record = run(
        2,
        RunSpec {
            fail_if_slower_pct: Some(3.0),
            ..RunSpec::default()
        },
        |request| {
            launches += 1;
            Ok(vec![
                1.0;
                if request.side.is_candidate() && launches > 10 {
                    1
                } else {
                    2
                }
            ])
        },
    );
    assert!(launches <= 62, "{launches}");
    assert_eq!(gate::exit_code(&record, Gate::new(Some(3.0), None)), 4);
    assert!(
        ReportFormat::TEXT
            .render(&[record])
            .contains("B left `speed1` out of 26 of its launches")
    );
}

#[test]
fn a_cell_that_only_the_candidate_declines_leaves_the_gate_undecided() {
    let declined_by = |side: usize, allow_missing: &[&str]| {
        let allow_missing = allow_missing.iter().map(|name| name.to_string()).collect();
        let record = run(
            2,
            RunSpec {
                allow_missing,
                ..sweep_spec(2)
            },
            |it| {
                if it.side.0 == side && crate::schedule::swept_n(&it) == "2" {
                    Err(LaunchError::unsupported("no"))
                } else {
                    Ok(vec![1.0])
                }
            },
        );
        gate::exit_code(&record, Gate::new(Some(3.0), None))
    };
    assert_eq!(
        [
            declined_by(1, &[]),
            declined_by(1, &["n=2"]),
            declined_by(0, &[])
        ],
        [4, 0, 0]
    );
}

#[test]
fn a_row_that_stalls_or_drops_to_zero_fails_by_name() {
    let devices = |later: &str| {
        format!(
            "i=0; while :; do i=$((i+1)); echo GPU0: 100 MH/s; \
             if test $i -lt 40; then echo GPU1: 100 MH/s; else {later}; fi; sleep 0.03; done"
        )
    };
    for later in [":", "test $((i % 9)) = 0 && echo GPU1: 0 MH/s"] {
        TestProject::with_recipe(
            &format!("ends = 'window'\n{ROWS}"),
            &devices("echo GPU1: 100 MH/s"),
            &devices(later),
        )
        .compare("--seconds 5 --warmup 0 --repeats 1")
        .fails("stalled: no usable reading of `GPU1`");
    }
}

#[test]
fn correctness_checks_cover_very_long_output_and_every_cell() {
    let answers =
        |last: u32| format!("seq -f answer=%.0f 20000; echo answer={last}; echo speed: 1 H/s");
    let agree = "agree = ['answer=(\\d+)']";
    TestProject::with_two_programs(agree, &answers(30_000), &answers(30_001))
        .compare("--repeats 1")
        .fails("answer number 20001");
    TestProject::with_two_programs(agree, &answers(30_000), &answers(30_000))
        .compare("--repeats 1")
        .exits(0);

    let long = "head -c 2000000 /dev/zero | tr '\\0' x; echo FAIL; echo speed: 1 H/s";
    for key in ["forbid", "agree", "warn_if_uneven"] {
        TestProject::with_two_programs(&format!("{key} = ['(FAIL)']"), long, long)
            .compare("--repeats 1")
            .fails("cannot check");
    }

    let keys = "verify = './prog check'\nvars.n = '1'\nenv.N = '{n}'";
    TestProject::with_two_programs(
        keys,
        "echo speed: 1 H/s",
        "test \"$1$N\" != check2 && echo speed: 1 H/s",
    )
    .compare("--sweep n=1,2 --repeats 1")
    .fails("at n=2: its verify command");

    // This program answers wrongly only from its fifth launch. That follows a priming launch and a
    // measured one in each cell, and measures the sweep's best cell again.
    let late = "echo x >> seen; echo answer=$(($(wc -l < seen) / 5)); echo speed: 1 H/s";
    TestProject::with_two_programs(
        &format!("{agree}\nvars.n = '1'"),
        "echo answer=0; echo speed: 1 H/s",
        late,
    )
    .compare("--sweep n=1,2 --repeats 1")
    .fails("at best: does not agree");
}

/// Returns the exit code of a 3% gate on the results in this log, or `None` if it cannot be read.
fn gate_exit_code(log: &str) -> Option<u8> {
    let records = import::read(log, "log").ok()?;
    Some(bench_core::exit::worst(records.iter().map(|record| {
        gate::exit_code(record, Gate::new(Some(3.0), None))
    })))
}

/// Simulates four rounds with a 3% gate. Given a side's index and the swept value of `n`, `speeds`
/// returns the relative speed of each metric.
fn simulate_gated_run(
    sides: usize,
    spec: RunSpec,
    speeds: impl Fn(usize, &str) -> Vec<f64>,
) -> Record {
    let mut noise = NoiseModel::Normal(0.001).stream(1);
    let spec = RunSpec {
        fail_if_slower_pct: Some(3.0),
        schedule: Schedule::Fixed { repeats: 4 },
        ..spec
    };
    let mut record = run(sides, spec, |request| {
        let cell = request.cell_vars.get("n").map_or("", |n| n.shown());
        Ok(speeds(request.side.0, cell)
            .iter()
            .map(|speed| 1e8 * speed * noise())
            .collect())
    });
    record.measurements.plan.program.result_line_style = if sides == 3 {
        ResultLineStyle::HashRates
    } else {
        ResultLineStyle::Values
    };
    record
}

/// Returns logs of runs that did not pass the gate, although most of their results would pass
/// alone.
fn failing_logs() -> Vec<String> {
    let slow = |is_slow: bool| if is_slow { 0.5 } else { 1.0 };
    let plain = RunSpec::default;
    let [mut good, mut bad] = [false, true]
        .map(|is_bad| simulate_gated_run(2, plain(), |side, _| vec![slow(is_bad && side == 1)]));
    for (record, name) in [(&mut good, "good"), (&mut bad, "bad")] {
        record.measurements.machine.name = name.into();
    }
    let mut logs = vec![ReportFormat::TEXT.render(&[good, bad])];
    for record in [
        simulate_gated_run(3, plain(), |side, _| vec![slow(side == 2)]),
        simulate_gated_run(2, plain(), |side, _| vec![1.0, slow(side == 1), 1.0]),
        simulate_gated_run(2, plain(), |side, _| vec![1.0; 2 - side]),
        simulate_gated_run(2, sweep_spec(3), |side, cell| {
            vec![slow(side == 1 && cell == "2")]
        }),
    ] {
        let text = ReportFormat::TEXT.render(std::slice::from_ref(&record));
        logs.extend([
            format!("{}\n{text}", packed::lines(&record).join("\n")),
            text,
        ]);
    }
    logs
}

#[test]
fn a_whole_log_passes_the_gate_and_a_truncated_old_format_log_does_not() {
    let record = simulate_gated_run(3, sweep_spec(2), |_, _| vec![1.0, 2.0]);
    let text = ReportFormat::TEXT.render(std::slice::from_ref(&record));
    assert_eq!(gate_exit_code(&text), Some(0));
    assert_eq!(
        gate_exit_code(&text.replace("\nBENCH_RESULT", "\nbench: noise\nBENCH_RESULT")),
        Some(0)
    );
    let with_record = format!("{}\n{text}", packed::lines(&record).join("\n"));
    assert_eq!(
        gate_exit_code(&with_record[..with_record.len() - 300]),
        Some(0)
    );

    let released = regex::Regex::new(r" part=\S+")
        .unwrap()
        .replace_all(&text, "")
        .into_owned();
    let lines: Vec<&str> = released.lines().collect();
    assert_eq!(
        (
            gate_exit_code(&released),
            gate_exit_code(lines[lines.len() - 1])
        ),
        (Some(0), Some(0))
    );
    assert_eq!(
        gate_exit_code(&lines[..lines.len() - 1].join("\n")),
        Some(4)
    );
    assert_eq!(gate_exit_code(&released[..released.len() - 150]), Some(4));
    assert_eq!(gate_exit_code(&lines[3..].join("\n")), Some(4));
    let header = "x benchmark\n  order:    A B A B\n";
    assert_eq!(
        gate_exit_code(&format!("{header}{released}{header}")),
        Some(4)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::number_parsing::deterministic_config() })]

    #[test]
    fn whatever_lines_are_dropped_a_failed_gate_does_not_pass(which in 0usize..9, share in 0.0..1.0, seed: u64) {
        static LOGS: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(failing_logs);
        let mut random = fastrand::Rng::with_seed(seed);
        let kept: Vec<&str> = LOGS[which].lines().filter(|_| random.f64() > share).collect();
        prop_assert_ne!(gate_exit_code(&kept.join("\n")), Some(0), "{}", kept.join("\n"));
    }
}
