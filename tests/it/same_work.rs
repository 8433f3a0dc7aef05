//! Tests the checks that ask whether two sides did the same work: what they print, their timers,
//! their work on the GPU, their benchmark's own files and their pinned packages.

use crate::fake_cuda::{BY_KERNEL, cuda_project};
use crate::support::*;

const GATE: &str = "--repeats 3 --fail-if-slower 5";

/// Creates a project whose candidate is twice as fast. Each side also runs its own shell command.
fn faster_project(keys: &str, a: &str, b: &str) -> TestProject {
    let [a, b] = [(a, 100), (b, 200)].map(|(it, speed)| format!("{it}\necho speed: {speed}.0 H/s"));
    TestProject::with_two_programs(keys, &a, &b)
}

#[test]
fn trouble_or_another_answer_or_size_stops_the_verdict_until_it_is_accepted() {
    for (check, a, b) in [
        ("errors", "check passed", "check FAILED"),
        ("errors", "errors: 0", "errors: 17"),
        ("errors", "loss 2.5012", "loss nan"),
        ("answers", "checksum: 9f3a77c1", "checksum: 0c22e1d4"),
        ("size", "size: 4096", "size: 2048"),
        ("size", "generated tokens: 5120", "generated tokens: 640"),
    ] {
        let project = faster_project("", &format!("echo {a}"), &format!("echo {b}"));
        let stopped = project.compare(GATE).exits(4).says(&format!("`{b}`"));
        let fields = format!("verdict=unreliable timer=same checks={check} ");
        assert!(stopped.last_line().contains(&fields), "{}", stopped.stdout);
        project.run("report last").says(&fields);
        project
            .compare(&format!("{GATE} --accept {check}"))
            .gives(&format!("verdict=faster accepted={check}"))
            .says(&format!("the check `{check}` is accepted"));
        project.compare(&format!("{GATE} --accept timer")).exits(4);
    }
    faster_project("accept = ['size']", "echo size: 64", "echo size: 32")
        .compare(GATE)
        .gives("verdict=faster accepted=size");
    faster_project("accept = ['sizes']", "", "")
        .compare(GATE)
        .refuses("sizes");
}

#[test]
fn what_honest_sides_differ_in_stops_nothing() {
    let prints = |version, tile, sum| {
        format!(
            "echo tool version 1.{version}; date; echo pid $$; echo kernel gemm_{tile} tile {tile}x{tile}
            echo found key $(od -N8 -An -tx8 /dev/urandom); echo sum: {sum}; echo error: no GPU fan"
        )
    };
    let (a, b) = (prints(2, 64, "1234.5678"), prints(3, 128, "1234.5679"));
    faster_project("", &a, &b)
        .compare(GATE)
        .gives("verdict=faster");
}

#[test]
fn other_statistics_of_a_time_are_no_answers_even_in_another_unit() {
    let prints = |row| format!("echo '{row}'; echo 9.12$(($$ % 90 + 10))");
    let recipe = "run = './prog'\n[[metric]]\nunit = 's'\npattern = '^load (?P<value>\\S+)'";
    let [a, b] = ["load 0.0008 791.5208 1.2505", "load 0.0016 1.5833 625.1144"].map(prints);
    TestProject::with_recipe(recipe, &a, &b.replace("9.12", "1.23"))
        .compare("--repeats 4")
        .gives("verdict=slower");
}

#[test]
fn sides_made_by_vary_may_differ_in_size() {
    let recipe = RECIPE.replace("'./prog'", "'./prog {n}'\nvars.n = 1");
    let program = "echo size: $1; echo checksum: 9f3a77c$1; echo speed: ${1}00.0 H/s";
    TestProject::with_recipe(&recipe, program, program)
        .run("compare main --vary n=1,2 --repeats 3")
        .gives("verdict=faster");
}

#[test]
fn a_quoted_line_hides_secrets_and_the_check_ends_the_run_early() {
    let project = faster_project("", "", "echo ERROR: refused for token $API_TOKEN");
    let ran = project.run_with_env(
        "compare main new --json ../record.json",
        &[("API_TOKEN", "hunter2hunter2hunter2")],
    );
    let ran = ran.gives("checks=errors").never_says("hunter2");
    assert!(!project.read("record.json").contains("hunter2"));
    assert!(!ran.stderr.contains("round 12"), "{}", ran.stderr);
}

#[test]
fn work_that_leaves_the_timer_is_found_and_a_real_gain_is_not() {
    let launch = |sleep_s, timed_s| format!("sleep {sleep_s}; echo speed: {timed_s} s");
    let compare = |b: String| {
        TestProject::with_two_programs("", &launch(0.8, "0.800"), &b).compare("--repeats 3")
    };
    compare(launch(0.8, "0.010"))
        .gives("verdict=unreliable checks=timer")
        .says("outside its timer");
    compare(launch(0.01, "0.010")).gives("verdict=faster");
}

#[test]
fn a_rate_is_held_to_the_launch_through_the_time_that_it_comes_from() {
    let timed = "sleep 0.6; echo elapsed: 0.60 s";
    faster_project("", timed, "sleep 0.6; echo elapsed: 0.30 s")
        .compare(GATE)
        .exits(4)
        .says("checks=timer");
    for honest in [
        "sleep 0.3; echo elapsed: 0.30 s",
        "sleep 0.6; echo elapsed: 0.01 s",
    ] {
        faster_project("", timed, honest).compare(GATE).exits(0);
    }
}

#[test]
fn a_figure_is_held_to_the_gpu_work_of_the_first_launch() {
    let launch = |calls, ms| format!("cuda init {calls} 'say:speed: {ms} ms'");
    let a = launch("copy:9:2:8000000 gemm:2680000:23", "2.780");
    for (expected, calls, ms) in [
        ("checks=timer", "copy:9:2:8000000 gemm:2680000:23", "0.060"),
        ("checks=work", "copy:9:2:8000000 gemm:2680000:1", "0.020"),
        ("checks=size", "copy:9:2:4000000 gemm:1340000:23", "1.400"),
        (
            "verdict=faster",
            "copy:9:2:8000000 fused:990000:23",
            "1.050",
        ),
    ] {
        cuda_project(RECIPE, &a, &launch(calls, ms))
            .compare("--repeats 3")
            .gives(expected);
    }
}

#[test]
fn a_program_that_fails_while_it_is_traced_is_measured_all_the_same() {
    let launch = |speed| {
        let fails_if_traced = "'sh:! grep -q cupti /proc/$PPID/maps'";
        format!("cuda init k:1000:9 {fails_if_traced} 'say:speed: {speed}.0 H/s'")
    };
    cuda_project(RECIPE, &launch(100), &launch(200))
        .compare("--repeats 3")
        .gives("verdict=faster")
        .says("failed while it was traced");
}

#[test]
fn work_that_the_kernels_rows_do_not_count_cannot_pass_a_gate() {
    let recipe = format!("{BY_KERNEL}kernel = '^k$'");
    for b in ["k:250000:128", "k:250000:8:2", "k:250000:8 other:750000:8"] {
        cuda_project(&recipe, "cuda init k:1000000:8", &format!("cuda init {b}"))
            .compare(GATE)
            .exits(4)
            .says("checks=kernel-time");
    }
}

#[test]
fn init_has_every_side_run_the_baselines_benchmark() {
    let project = TestProject::new();
    let benchmark = |work| format!(". ./kernel.sh\necho time: $(({work} * COST)).0 ms\n");
    let files = [("bench.sh", &*benchmark(100)), ("kernel.sh", "COST=4")];
    project.commit("main", &files);
    project.run("init -- sh bench.sh").exits(0);
    project.commit("main", &[]);
    project.commit("shrunk", &[("bench.sh", &benchmark(10))]);
    project.commit("both", &[("kernel.sh", "COST=2")]);
    project
        .run("compare main both --repeats 3")
        .gives("delta_pct=-50.0 verdict=faster")
        .says("bench.sh");
    project
        .run("compare main shrunk --repeats 3")
        .gives("delta_pct=+0.0 verdict=unreliable checks=benchmark");
    project
        .run("compare main shrunk --repeats 3 --accept benchmark")
        .gives("delta_pct=-90.0");
}

#[test]
fn init_adds_the_tracked_inputs_beside_the_benchmark() {
    let project = TestProject::new();
    let files = [
        (
            "perf/run.sh",
            ". ./kernel.sh\necho time: $(cat perf/cases/n).0 ms\n",
        ),
        ("perf/cases/n", "100"),
        ("kernel.sh", ""),
    ];
    project.commit("main", &files);
    project.write("repo/perf/data/made-by-a-run", "");
    project.run("init -- sh perf/run.sh").exits(0);
    let recipe = project.read("repo/bench.toml");
    assert!(
        recipe.contains(r#"benchmark = ["perf/run.sh", "perf/cases"]"#),
        "{recipe}"
    );
}

#[test]
fn a_build_that_fails_with_the_baselines_benchmark_says_so() {
    let project = faster_project("benchmark = ['main.sh']\nbuild = 'sh -e main.sh'", "", "");
    project.commit(
        "main",
        &[("main.sh", ". ./api; old"), ("api", "old() { :; }")],
    );
    project.commit(
        "new",
        &[("main.sh", ". ./api; new"), ("api", "new() { :; }")],
    );
    project.compare("--repeats 2").fails("--accept benchmark");
}

#[test]
fn sides_that_pin_other_versions_do_not_pass_on_the_installed_one() {
    let project = TestProject::new();
    project.write("site-packages/fastlib.py", "SPEED = 100.0");
    let recipe = RECIPE.replace("./prog", "python3 -S run.py");
    let pins = |fastlib, linter| format!("fastlib=={fastlib}.0\nlinter=={linter}.0\n");
    let program = "import fastlib\nprint('speed:', fastlib.SPEED, 'H/s')";
    let files = [("bench.toml", &*recipe), ("run.py", program)];
    project.commit("main", &files);
    project.commit("main", &[("requirements.txt", &pins(1, 1))]);
    project.commit("unused", &[("requirements.txt", &pins(1, 2))]);
    project.commit("used", &[("requirements.txt", &pins(2, 2))]);
    let site = project.path("site-packages");
    let compare = |candidate| {
        let variables = [("PYTHONPATH", site.to_str().unwrap())];
        project.run_with_env(&format!("compare main {candidate} --repeats 3"), &variables)
    };
    compare("unused").exits(0).never_says("checks=");
    compare("used")
        .gives("verdict=unreliable checks=dependencies")
        .says("fastlib==1.0 in A and fastlib==2.0 in B");
}

#[test]
fn a_bisection_does_not_blame_a_commit_that_changed_the_problem() {
    let project = TestProject::new();
    for (index, size) in [64, 64, 128, 128].into_iter().enumerate() {
        let program = format!("# {index}\necho size: {size}; echo speed: {size}.0 ms");
        project.commit(
            "main",
            &[("bench.toml", RECIPE), ("prog", &script(&program))],
        );
    }
    let ran = project.run("bisect main~3 main").says("size: 128");
    assert!(ran.last_line().contains("checks=size"), "{}", ran.stdout);
    project
        .run("bisect main~3 main --accept size")
        .exits(0)
        .says(&project.git("rev-parse --short=7 main~1"));
}

#[test]
fn a_device_that_is_never_printed_is_an_error() {
    let project = faster_project("device = 'GPU: (.*)'", "", "");
    project.run("try").fails("`device` matches");
    project.compare("--repeats 2").fails("`device` matches");
}

#[test]
fn init_does_not_drop_rows_because_two_have_one_name() {
    let project = TestProject::new();
    let rows = "scan: 310.00 us\nfill: 95.000 us\nscan: 40.000 ns\nsort: 720.00 us\n";
    project.commit("main", &[("rows", rows)]);
    project
        .run("init -- cat rows")
        .fails("would pool as `time/scan`");
    let rows = "Expression: a+5\nrun: 14.0 ms\nExpression: abs(a+5)\nrun: 29.0 ms\n";
    project.commit("main", &[("rows", rows)]);
    project.write(
        "one.toml",
        "run = 'cat rows'\n[[metric]]\npattern = 'run: (?P<value>\\S+) (?P<unit>ms)'",
    );
    project
        .run("try --recipe ../one.toml")
        .fails("Expression: abs(a+5)");
}
