//! Tests of what `--explain` says about the GPU's timeline, with the real probe and a fake CUDA program.
#![cfg(target_os = "linux")]

use crate::fake_cuda::*;
use crate::support::*;

fn explain(a: &str, b: &str) -> (TestProject, FinishedCommand) {
    let project = cuda_project(RECIPE, &format!("{a} {SPEED}"), &format!("{b} {SPEED}"));
    let ran = project.compare("--explain --repeats 6 --json ../r.json");
    (project, ran)
}

#[test]
fn a_wait_for_the_host_leads_the_summary_with_its_counts() {
    let (project, ran) = explain(
        &format!("export AS_ONE_GRAPH=1; cuda init {}", "k:10:2 ".repeat(10)),
        &format!("cuda init {}", "k:10:2 sync:20 ".repeat(10)),
    );
    let ran = ran
        .says("longer for the host in one run of the program")
        .says("Kernel launches went from 1 to 20. Synchronisations went from 0 to 10.");
    assert!(ran.stdout.find("the GPU waits") < ran.stdout.find("No kernel's time"));
    for format in ["text", "markdown", "html"] {
        (project.run(&format!("report ../r.json --format {format}")))
            .says("waiting for the host")
            .says("Synchronisations went from 0 to 10");
    }
}

#[test]
fn start_up_stays_out_of_the_top_rows_and_the_timeline() {
    let (_, ran) = explain(
        "cuda init trial_a:9000000:2 sleep:40 step:2000:50",
        "cuda init trial_b:9000000:3 sleep:200 step:1000:50",
    );
    let ran = ran
        .says("`step` is faster by 50% a call, which is 100% of all changes")
        .says("added, at start-up")
        .never_says("launches went from");
    let first = ran.stdout.lines().find(|it| it.starts_with("BENCH_KERNEL"));
    assert!(first.unwrap().starts_with("BENCH_KERNEL name=step "));
}

#[test]
fn more_calls_of_the_same_kernel_are_named_as_the_change() {
    let side = |turns| format!("cuda init {}", "k:9000 sync:1 ".repeat(turns));
    explain(&side(10), &side(30))
        .1
        .says("`k` is called 30 times in place of 10, which is 100% of all changes")
        .says("timeline in one run of the program");
}

#[test]
fn a_loop_that_runs_for_a_set_time_is_compared_call_by_call() {
    let side = |turns: usize| {
        let turn = format!("k:{} small:100:2 sync:{} ", 90_000 / turns, 200 / turns);
        format!("cuda init {}", turn.repeat(turns))
    };
    let ran = explain(&side(10), &side(20))
        .1
        .never_says("times in place of")
        .says("timeline for each call of `k`");
    let row = ran
        .stdout
        .lines()
        .find(|it| it.starts_with("kernel launches"));
    assert_eq!(
        Vec::from_iter(row.unwrap().split_whitespace())[2..],
        ["3", "3"]
    );
}
