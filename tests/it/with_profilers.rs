//! Tests `--profile` with the real `perf` and py-spy, on programs in which one function gets slower.
#![cfg(target_os = "linux")]

use crate::support::*;

const NATIVE: &str = r#"
#include <stdio.h>
volatile long sum;
__attribute__((noinline)) void steady(void) { for (long i = 0; i < 30000000; i++) sum += 1; }
__attribute__((noinline)) void changed(void) { for (long i = 0; i < 30000000L * FACTOR; i++) sum += 2; }
int main(void) { do { steady(), changed(), puts("speed: 100.00 H/s"), fflush(stdout); } while (FOREVER); }
"#;

const PYTHON: &str = "import time\ndef steady(): time.sleep(0.1)\ndef changed(): time.sleep(0.1 * FACTOR)\n\
    steady(); changed(); print('speed: 100.00 H/s')\n";

/// Creates a project whose `file` has `FACTOR` replaced by 1 on `main` and by 6 on `new`.
fn project(recipe: &str, file: &str, source: &str) -> TestProject {
    let project = TestProject::new();
    for (branch, factor) in [("main", "1"), ("new", "6")] {
        project.commit(
            branch,
            &[
                ("bench.toml", recipe),
                (file, &source.replace("FACTOR", factor)),
            ],
        );
    }
    project
}

#[track_caller]
fn assert_leads(ran: &FinishedCommand, name: &str) {
    let first = ran
        .stdout
        .lines()
        .find(|it| it.starts_with("BENCH_FUNCTION "));
    let is_it = |it: &str| it.contains(&format!("name={name}")) && it.contains("verdict=slower");
    assert!(first.is_some_and(is_it), "{}", ran.both_streams());
}

#[test]
#[ignore = "needs perf"]
fn a_slower_native_function_leads_and_is_kept_in_the_record() {
    let recipe = format!("build = 'cc -O1 -DFOREVER=0 -o prog p.c'\n{RECIPE}");
    let project = project(&recipe, "p.c", NATIVE);
    let ran = project
        .compare("--profile --repeats 6 --json ../r.json")
        .gives("verdict=same");
    assert_leads(&ran.says("On the host, `changed` takes"), "changed ");
    assert_leads(&project.run("report ../r.json"), "changed ");
    project
        .run("report ../r.json --format html")
        .says("<title>changed (")
        .never_says("<script");
}

#[test]
#[ignore = "needs perf"]
fn a_program_that_is_stopped_is_sampled_too() {
    let recipe = format!("ends = 'window'\nbuild = 'cc -O1 -DFOREVER=1 -o prog p.c'\n{RECIPE}");
    let ran = project(&recipe, "p.c", &NATIVE.replace("30000000", "1000000"))
        .compare("--profile --repeats 2 --seconds 0.6 --warmup 0.1");
    let shares = ran.fields_by("BENCH_FUNCTION ", "name", "b_share_pct");
    assert!(
        shares["changed"].parse::<f64>().unwrap() > 60.0,
        "{}",
        ran.stdout
    );
}

#[test]
#[ignore = "needs py-spy"]
fn a_slower_python_function_leads_although_a_script_starts_python() {
    let project = project(RECIPE, "main.py", PYTHON);
    project.write("repo/go", script("exec python3 main.py"));
    project.write(
        "repo/bench.toml",
        format!("overlay = ['go']\n{}", RECIPE.replace("./prog", "./go")),
    );
    let ran = project.compare("--profile --repeats 4 --recipe bench.toml");
    assert_leads(&ran.says("sampled by py-spy"), "changed%20(main.py)");
}

#[test]
#[ignore = "needs py-spy"]
fn forked_launches_are_sampled_without_their_parents_frames() {
    use crate::slow_imports::{FORKED, imports, run, slow_project};
    let [a, b] = ["1", "6"].map(|it| format!("import slow\n{}", PYTHON.replace("FACTOR", it)));
    let project = slow_project("python3 main.py", "time.sleep(1.5)", &a, &b);
    let ran = run(&project, "compare main new --profile --json ../r.json").says(FORKED);
    assert_leads(&ran, "changed%20(main.py)");
    assert_eq!(imports(&project), 2);
    let record = project.read("r.json");
    let stack = record.split('"').find(|it| it.contains("parent.py"));
    assert_eq!(stack, None);
}

#[test]
fn a_profiler_that_is_not_allowed_costs_only_the_profile() {
    let project =
        TestProject::with_two_programs("", "echo speed: 100.0 H/s", "echo speed: 200.0 H/s");
    project.write("bin/perf", script("exit 255"));
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    project
        .run_with_env("compare main new --profile", &[("PATH", &path)])
        .gives("verdict=faster")
        .says("the host's functions were not sampled: perf may not sample here; run `sysctl");
}
