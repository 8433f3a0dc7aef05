//! Tests that threads which act otherwise in a forked launch do not change its readings.
#![cfg(target_os = "linux")]

use crate::slow_imports::*;
use crate::support::*;

const USES_A_THREAD: &str = "import threading\n\
    thread = threading.Thread(target=sum, args=[range(2_000_000)]); thread.start(); thread.join()";

/// Returns a project whose sides first run these statements, and read 100 and `value_of_b`.
fn project_with([a, b]: [&str; 2], value_of_b: &str) -> TestProject {
    let [a, b] = [(a, "100"), (b, value_of_b)]
        .map(|(work, value)| format!("import atexit, os, slow\n{work}\n{}", speed(value)));
    slow_project("python3 -u main.py", "ID = os.getpid()", &a, &b)
}

#[test]
#[ignore = "needs Python"]
fn a_candidate_with_threads_that_is_slower_when_forked_is_measured_plain() {
    let ends_abruptly = format!("{USES_A_THREAD}\natexit.register(os._exit, 0)");
    for work in [
        ["", USES_A_THREAD],
        [USES_A_THREAD; 2],
        ["", &ends_abruptly],
    ] {
        let project = project_with(work, "200 if slow.ID == os.getpid() else 50");
        run(&project, "compare main new")
            .gives("a_value=100 b_value=200 verdict=faster")
            .says("B's `speed` was 4.00 times worse than in a plain launch, perhaps because a library's threads")
            .never_says(FORKED);
    }
}

#[test]
#[ignore = "needs Python"]
fn a_kept_parent_checks_each_program_with_threads_only_once() {
    let project = project_with([USES_A_THREAD; 2], "200");
    let count_imports = || {
        run(&project, "compare main new --keep-warm 1m")
            .gives("delta_pct=+100.0")
            .says(FORKED);
        imports(&project)
    };
    // These are the parent's, and those of a plain launch of each side.
    assert_eq!(count_imports(), 3);
    assert_eq!(count_imports(), 0);
    let edited = project.git("show new:main.py") + "\n# An edit.\n";
    project.commit("new", &[("main.py", &edited)]);
    assert_eq!(count_imports(), 1);
    run(&project, "clean").exits(0);
}

#[test]
#[ignore = "needs Python"]
fn a_kept_parent_checks_a_side_again_once_an_overlay_has_changed() {
    let project = project_with(["import harness"; 2], "200 * slow.FACTOR");
    let compare = |more: &str| {
        project.write(
            "repo/harness.py",
            format!("import os, slow\n{USES_A_THREAD}\n{more}"),
        );
        run(
            &project,
            "compare main new --overlay harness.py --keep-warm 1m",
        )
        .gives("a_value=100 b_value=200")
    };
    compare("").says(FORKED);
    compare("slow.FACTOR = 1 if slow.ID == os.getpid() else 0.25").never_says(FORKED);
}
