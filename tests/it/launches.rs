//! Tests of how bench starts, watches and stops the program under test. A launch that crashes,
//! stalls or prints nonsense must not produce a result, and no process may outlive its launch.

use crate::support::*;
use nix::sys::signal::Signal;

const WINDOW: &str = "ends = 'window'";

/// Creates a project in which A prints a steady speed until it is stopped, and B runs `program`.
fn project_with_candidate(program: &str) -> TestProject {
    TestProject::with_two_programs(WINDOW, &printing_forever("100 MH/s"), program)
}

#[test]
fn the_demo_reaches_a_verdict() {
    TestProject::new()
        .run("demo")
        .gives("verdict=faster")
        .says("primes benchmark");
}

#[test]
fn launches_alternate_with_environments_and_paths_of_equal_size() {
    let project = TestProject::new();
    let note = |side: &str| {
        format!(
            "echo {side} $(env | wc -c) $(pwd | wc -c) >> {}; echo 'speed: 5 H/s'",
            project.quoted_path("order")
        )
    };
    project.commit(
        "main",
        &[("bench.toml", RECIPE), ("prog", &script(&note("A")))],
    );
    project.commit("a-much-longer-name", &[("prog", &script(&note("B")))]);
    project
        .run("compare main a-much-longer-name --repeats 3")
        .exits(0)
        .says("order:    A B A B A B");
    // The three rounds follow a priming launch of each side.
    let order = project.read("order");
    assert_eq!(
        order.lines().map(|line| &line[..1]).collect::<String>(),
        "ABABABAB"
    );
    // Priming launches are traced, which takes more variables.
    let sizes = Vec::from_iter(order.lines().map(|line| &line[1..]));
    assert!(
        sizes[0] == sizes[1] && sizes[2..].iter().all(|it| *it == sizes[2]),
        "{order}"
    );
}

#[test]
fn the_warm_up_counts_from_the_first_reading() {
    let slow_start = format!(
        "sleep 0.5; for i in 1 2 3; do echo 'speed: 1 MH/s'; done; {}",
        printing_forever("110 MH/s")
    );
    let project = TestProject::with_recipe(
        &format!("{WINDOW}\n{RECIPE}reduce = 'min'"),
        &printing_forever("100 MH/s"),
        &slow_start,
    );
    project
        .compare("--seconds 0.4 --warmup 0.3")
        .gives("delta_pct=+10.0");
}

#[test]
fn a_crash_or_an_early_exit_fails_with_its_cause() {
    let crashes_when_measured = format!(
        "if test -e primed; then echo 'speed: 100 MH/s'; echo last words; kill -SEGV $$; fi\n\
         touch primed; {}",
        printing_forever("100 MH/s")
    );
    project_with_candidate(&crashes_when_measured)
        .compare(SHORT)
        .fails("B, new")
        .says("SIGSEGV")
        .says("| last words")
        .says("runs: 100.0 MH/s");
    project_with_candidate("echo 'speed: 100 MH/s'")
        .compare(SHORT)
        .fails("exited with code 0 before its window closed");
    TestProject::with_two_programs("", "echo 'speed: 1 H/s'; exit 7", "")
        .compare("")
        .fails("A, main")
        .says("code 7");
}

#[test]
fn silence_fails_at_the_startup_timeout() {
    project_with_candidate("echo hello; sleep 600")
        .compare(&format!("{SHORT} --startup-timeout 6"))
        .fails("buffers")
        .says("| hello")
        .says("waiting for");
}

#[test]
fn a_stall_fails_also_when_the_window_closes_first() {
    let stalls =
        "for i in 1 2 3 4 5 6 7 8 9 10; do echo 'speed: 100 MH/s'; sleep 0.02; done; sleep 600";
    project_with_candidate(stalls)
        .compare("--seconds 1.5 --warmup 0 --repeats 1")
        .fails("stalled");
}

#[test]
fn zero_negative_and_non_finite_readings_are_rejected() {
    for reading in ["0.000", "-5", "inf", "nan"] {
        project_with_candidate(&printing_forever(&format!("{reading} MH/s")))
            .compare(SHORT)
            .says("are 0, negative, inf or not a number")
            .fails(&format!("| speed: {reading} MH/s"));
    }
}

#[test]
fn one_bad_reading_among_good_ones_is_skipped_and_counted() {
    let program =
        r"for i in $(seq 40); do echo 'speed: 100 MH/s'; done; printf 'speed: inf\0 MH/s\n'";
    TestProject::with_two_programs("", program, program)
        .compare("--repeats 2")
        .gives("b_value=100000000")
        .says("skipped 2 of B's readings");
}

#[test]
fn a_program_that_ignores_sigterm_is_killed_with_its_detached_children() {
    let project = TestProject::new();
    let ids = project.quoted_path("ids");
    let program = format!(
        "for id in $(cat {ids}); do kill -0 $id 2>/dev/null && echo SURVIVOR; done\n\
         trap '' TERM; setsid sleep 600 & echo $! $$ >> {ids}; {}",
        printing_forever("1 H/s")
    );
    project.commit(
        "main",
        &[
            (
                "bench.toml",
                &format!("forbid = ['SURVIVOR']\n{WINDOW}\n{RECIPE}"),
            ),
            ("prog", &script(&program)),
        ],
    );
    let mut bystander = ChildGuard(
        std::process::Command::new("sleep")
            .arg("600")
            .spawn()
            .unwrap(),
    );
    project
        .run(&format!("compare main main {SHORT}"))
        .gives("delta_pct=+0.0");
    // Two priming launches and four measured ones have each logged two processes.
    assert_eq!(
        project
            .read("ids")
            .split_whitespace()
            .filter(|id| !is_alive(id))
            .count(),
        12
    );
    assert!(bystander.0.try_wait().unwrap().is_none());
}

#[test]
#[cfg(target_os = "linux")]
fn a_flood_of_output_does_not_grow_benchs_memory() {
    let flood = r"head -c 200000000 /dev/zero | tr '\0' '\377'; echo; echo speed: $(awk '/VmHWM/ {print $2}' /proc/$PPID/status) kB/s";
    let ran = TestProject::with_two_programs("", flood, flood)
        .compare("--repeats 1")
        .exits(0);
    assert!(ran.numeric_field("b_value") < 100e6, "{}", ran.stdout);
}

#[test]
fn a_signal_ends_the_program_and_gives_a_partial_report() {
    for (sent, code) in [
        (Signal::SIGINT, 130),
        (Signal::SIGTERM, 143),
        (Signal::SIGHUP, 129),
    ] {
        let project = TestProject::new();
        let program = format!(
            "sleep 600 & echo $! >> {}; {}",
            project.quoted_path("ids"),
            printing_forever("7 H/s")
        );
        project.commit(
            "main",
            &[
                ("bench.toml", &format!("{WINDOW}\n{RECIPE}")),
                ("prog", &script(&program)),
            ],
        );
        let child =
            spawn(&mut project.bench("compare main main --seconds 0.2 --warmup 0 --repeats 1000"));
        // The fifth launch follows the priming launches and one whole round.
        wait_until(|| project.read("ids").lines().count() >= 5);
        signal_and_wait(child, sent)
            .exits(code)
            .says("Partial")
            .says("runs: 7.000 H/s")
            .never_says("BENCH_RESULT");
        assert!(!project.read("ids").lines().any(is_alive));
    }
}

#[test]
fn concurrent_runs_notice_each_other_and_each_get_the_right_result() {
    let project = TestProject::with_two_programs(
        &format!("gpu = 'cuda'\n{WINDOW}"),
        &printing_forever("100 MH/s"),
        &printing_forever("200 MH/s"),
    );
    let start = |revisions: &str| {
        spawn(&mut project.bench(&format!(
            "compare {revisions} --seconds 1 --warmup 0 --skip-gpu-check"
        )))
    };
    let runs = [start("main new"), start("new main"), start("main new")]
        .map(|child| FinishedCommand::from(child.wait_with_output().unwrap()));
    assert!(
        runs.iter()
            .any(|ran| ran.stdout.contains("another bench is measuring"))
    );
    for (ran, delta) in runs.into_iter().zip(["+100.0", "-50.0", "+100.0"]) {
        ran.gives(&format!("delta_pct={delta}"));
    }
}

#[test]
fn other_devices_or_a_software_renderer_fail() {
    let on = |device: &str| format!("echo 'on {device}'; echo 'speed: 1 H/s'");
    let compare = |b: &str| {
        TestProject::with_two_programs("device = '^on (.+)'", &on("RTX 3060"), &on(b))
            .compare("--repeats 1")
    };
    compare("RTX 4090").fails("other devices than A");
    compare("llvmpipe (LLVM 15)").fails("software renderer");
    compare("RTX 3060").exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn pinned_sides_use_the_same_cpus_and_the_runner_uses_others() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return;
    }
    let project = TestProject::new();
    let program = format!(
        "grep -h Cpus_allowed: /proc/self/status /proc/$PPID/status >> {}; echo 'speed: 1 H/s'",
        project.quoted_path("cpus")
    );
    project.commit(
        "main",
        &[
            ("bench.toml", &format!("pin = true\n{RECIPE}")),
            ("prog", &script(&program)),
        ],
    );
    let masks = |options: &str| {
        project.write("cpus", "");
        project
            .run(&format!("compare main main --repeats 1 {options}"))
            .exits(0);
        let digits = |line: &str| {
            line.split('\t')
                .nth(1)
                .unwrap()
                .chars()
                .filter_map(|c| c.to_digit(16))
                .collect::<Vec<_>>()
        };
        project.read("cpus").lines().map(digits).collect::<Vec<_>>()
    };
    let pinned = masks("");
    assert_eq!(pinned[0], pinned[2]);
    assert!(
        pinned[0]
            .iter()
            .zip(&pinned[1])
            .all(|(program, runner)| program & runner == 0)
    );
    let free = masks("--no-pin");
    assert_eq!(free[0], free[1]);
}

#[test]
fn a_command_runs_in_place_of_the_benchmark() {
    let project = TestProject::with_two_programs("", "echo 'speed: 1 H/s'", "echo 'speed: 2 H/s'");
    project.run("prepare main new --workdir ../bundle").exits(0);
    project
        .run("sh -c 'echo instead; exit 9'")
        .exits(9)
        .says("instead");
    project.run("--repeats 2").gives("delta_pct=+100.0");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs CAP_SYS_ADMIN, to see physical addresses"]
fn with_sys_admin_a_sides_code_lies_in_other_pages_of_memory_in_each_launch() {
    const PROGRAM: &str = r#"#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
int main(int count, char **arguments) {
    unsigned long entry, page = (unsigned long)main / getpagesize();
    pread(open("/proc/self/pagemap", O_RDONLY), &entry, 8, 8 * page);
    fprintf(fopen(arguments[1], "a"), "%c%lx\n", SIDE, entry << 9);
    usleep(50000);
    puts("speed: 1 H/s");
}"#;
    let project = TestProject::new();
    let run = format!("\"./prog {}\"", project.quoted_path("pages"));
    let recipe = RECIPE.replace("'./prog'", &run);
    let recipe = format!("build = 'cc -w prog.c -o prog'\n{recipe}");
    let [a, b] = ['A', 'B'].map(|side| PROGRAM.replace("SIDE", &format!("{side:?}")));
    project.commit("main", &[("bench.toml", &recipe), ("prog.c", &a)]);
    project.commit("new", &[("prog.c", &b)]);
    let (on_disk, in_memory) = (env!("CARGO_TARGET_TMPDIR"), "/dev/shm");
    for place in [on_disk, in_memory] {
        let folder = tempfile::tempdir_in(place).unwrap();
        let workdir = folder.path().display();
        project.write("pages", "");
        (project.compare(&format!("--repeats 20 --workdir '{workdir}'"))).exits(0);
        let log = project.read("pages");
        for side in ['A', 'B'] {
            let pages = log.lines().filter(|it| it.starts_with(side));
            let pages = std::collections::BTreeSet::from_iter(pages);
            assert!(pages.len() > 7, "{place}: {log}");
        }
    }
}
