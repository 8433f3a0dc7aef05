//! Tests of staging, in which launches start together and the probe pauses each at its first GPU
//! call until its turn. They also cover the sides' first launches, which may compile their kernels
//! concurrently. One launch's GPU work must never overlap another's, and nothing may overlap a
//! measured launch.
#![cfg(target_os = "linux")]

use crate::fake_cuda::*;
use crate::support::*;
use nix::sys::signal::Signal;

/// Returns a fake CUDA program that logs `(` and `)` around its start-up, and `[` and `]` around
/// its GPU work. If `pause_at` is `init`, it initialises CUDA after the start-up. Otherwise it does
/// so before, and the first GPU call after the start-up is a kernel.
fn program_logging_phases(pause_at: &str, speed: u32) -> String {
    let [starts, has_started, works, has_worked] = ['(', ')', '[', ']'].map(log_step);
    let (before, after) = if pause_at == "init" {
        ("", "init")
    } else {
        ("init", "k:1")
    };
    format!(
        "exec cuda 'say:device: one' {before} {starts} sleep:400 {has_started} {after} {works} k:{speed}000 sleep:20 {has_worked} 'say:speed: {speed}.00 H/s'"
    )
}

/// Asserts that while one launch works on the GPU (`[` to `]` in the log), no other is working or
/// starting up (`(` to `)`).
fn assert_no_work_overlaps_anything(log: &str) {
    let (mut starting, mut working) = (0, 0);
    for mark in log.chars() {
        starting += i32::from(mark == '(') - i32::from(mark == ')');
        working += i32::from(mark == '[') - i32::from(mark == ']');
        assert!(working == 0 || (working, starting) == (1, 0), "{log}");
    }
}

#[test]
fn launches_start_together_and_work_alone() {
    let recipe = format!("staged = true\nrequire = ['device: one']\n{RECIPE}");
    let project = cuda_project(
        &recipe,
        &program_logging_phases("init", 100),
        &program_logging_phases("init", 110),
    );
    let ran = project
        .compare("--kernels --json ../r.json")
        .gives("delta_pct=+10.0 verdict=faster");
    assert_kernel_verdicts(&ran, &[("k", "slower")]);
    let log = project.read("log");
    assert_no_work_overlaps_anything(&log);
    assert!(
        !log.contains("]()[") && project.read("r.json").contains("\"staged\":true"),
        "{log}"
    );

    project.write("log", "");
    project.compare("--no-staged --repeats 2").exits(0);
    // Two priming launches come before the four measured ones.
    assert_eq!(project.read("log"), "()[]".repeat(2 + 4));
}

#[test]
fn a_staged_launch_is_pinned_only_in_its_turn() {
    let log = |mark| format!("'sh:echo {mark}$(nproc) >>\"$LOG\"'");
    let program = format!("cuda {} init {} {SPEED}", log("before"), log("after"));
    let project = cuda_project(
        &format!("pin = true\npin_cpus = 1\n{RECIPE}"),
        &program,
        &program,
    );
    project.compare("--staged --repeats 2").exits(0);
    let log = project.read("log");
    assert!(
        log.lines()
            .all(|line| line.starts_with("after") == (line == "after1") && line != "before1"),
        "{log}"
    );
}

#[test]
fn no_other_run_can_take_a_build_site_while_launches_start_together() {
    let recipe = format!("build = 'echo \"$PWD\" >built-in'\n{RECIPE}");
    let tries_the_lock = "{ flock -n \"$(dirname \"$(dirname \"$(cat built-in)\")\")\" echo free; echo $?; } >>\"$LOG\"";
    let program = |speed| format!("{tries_the_lock}; exec cuda init 'say:speed: {speed} H/s'");
    let project = cuda_project(&recipe, &program(100), &program(110));
    // Two sides of the same revision share one build site.
    for revisions in ["main new", "main main"] {
        project.write("log", "");
        project
            .run(&format!("compare {revisions} --staged --repeats 2"))
            .exits(0)
            .says("launches side by side");
        // Two priming launches come before the four staged ones.
        assert_eq!(project.read("log"), "1\n".repeat(2 + 4));
    }
}

#[test]
fn paused_launches_die_with_bench() {
    let program = format!(
        "echo $$ >>\"$LOG\"; exec cuda init 'sh:touch \"$LOG.works\"' sleep:600000 {SPEED}"
    );
    for how in [Signal::SIGKILL, Signal::SIGINT] {
        let project = cuda_project(RECIPE, &program, &program);
        let bench = spawn(&mut project.bench("compare main new --staged"));
        wait_until(|| project.path("log.works").exists());
        let ids = project.read("log");
        assert!(ids.lines().count() == 2 && ids.lines().all(is_alive));
        signal_and_wait(bench, how);
        wait_until(|| !ids.lines().any(is_alive));
    }
}

#[test]
fn programs_whose_results_staging_would_distort_are_refused() {
    for program in ["echo 'speed: 1 H/s'", &format!("cuda {SPEED} init {SPEED}")] {
        cuda_project(RECIPE, program, program)
            .compare("--staged")
            .fails("cannot be staged");
    }
    let times_its_wait =
        "from=$(date +%s%N); cuda init sleep:150; echo \"speed: $(($(date +%s%N) - from)) ns\"";
    let project = cuda_project(RECIPE, times_its_wait, times_its_wait);
    for schedule in [
        "--max-time 60",
        "--order alternate --max-time 60",
        "--repeats 12",
    ] {
        project
            .compare(&format!("--staged {schedule}"))
            .fails("its timer seems to start before");
    }
}

#[test]
fn a_result_file_that_is_opened_before_the_pause_is_read() {
    let side = |speed| format!("exec >out; cuda init 'say:speed: {speed}.00 H/s'");
    cuda_project(&format!("{RECIPE}file = 'out'"), &side(100), &side(110))
        .compare("--staged --repeats 3")
        .gives("delta_pct=+10.0");
}

/// Compares two fake CUDA programs that have never been launched, with this TOML added to the
/// recipe.
fn compare_with_cold_start(keys: &str, a: &str, b: &str) -> (TestProject, FinishedCommand) {
    let project = cuda_project(&format!("gpu = 'cuda'\n{keys}\n{RECIPE}"), a, b);
    let ran = project.compare("--skip-gpu-check --max-time 1");
    (project, ran)
}

#[test]
fn cold_sides_compile_side_by_side_unless_the_recipe_forbids_it() {
    let program = program_logging_phases("work", 100);
    let (project, ran) = compare_with_cold_start("", &program, &program);
    ran.exits(0);
    // One side may have its turn at the GPU while the other still compiles.
    let log = project.read("log");
    assert!(log.starts_with("(()"), "{log}");
    assert!(log[..8].replace(['(', ')'], "") == "[][]", "{log}");
    assert!(log[8..].starts_with("()[]"), "{log}");
    let (project, _) = compare_with_cold_start("side_by_side = false", &program, &program);
    assert!(project.read("log").starts_with("()[]()[]"));
}

/// Returns a step of the fake CUDA program that adds `mark` to the log.
fn log_step(mark: char) -> String {
    format!("'sh:printf %s \"{mark}\" >>\"$LOG\"'")
}

#[test]
fn cold_sides_compile_between_their_kernels_at_once_and_have_the_gpu_to_themselves() {
    let [compiles, has_compiled, tunes, has_tuned] = ['(', ')', '[', ']'].map(log_step);
    let program = format!(
        "exec cuda init k:1 {compiles} sleep:1500 {has_compiled} load {tunes} sync:1000 {has_tuned} {SPEED}"
    );
    let project = cuda_project(&format!("gpu = 'cuda'\n{RECIPE}"), &program, &program);
    (project.compare("--skip-gpu-check --max-time 1")).never_says("so they start in turn");
    let log = project.read("log");
    assert!(log.starts_with("(("), "{log}");
    assert!(log[..8].replace(['(', ')'], "") == "[][]", "{log}");
}

#[test]
fn the_processes_of_one_cold_side_share_its_turn_at_the_gpu() {
    let program = format!("cuda init sync:60000 & cuda sleep:200 init k:1 {SPEED}; kill $!");
    compare_with_cold_start("", &program, &program)
        .1
        .gives("delta_pct=+0.0")
        .never_says("so they start in turn");
}

#[test]
fn sides_that_cannot_share_the_machine_start_again_in_turn() {
    let fails_beside_another =
        format!("exec 9>\"$LOG.lock\"; flock -n 9 && cuda init k:1 sleep:400 {SPEED}");
    let waits_for_another =
        format!("exec cuda init 'sh:flock \"$LOG.lock\" cuda init k:1' {SPEED}");
    let reads_anothers_file =
        format!("echo $$ >\"$LOG\"; cuda init k:1 sleep:400 {SPEED}; [ $(cat \"$LOG\") = $$ ]");
    for (keys, program) in [
        ("", fails_beside_another),
        ("ends = { after = 'speed' }", waits_for_another),
        ("", reads_anothers_file),
    ] {
        compare_with_cold_start(keys, &program, &program)
            .1
            .gives("delta_pct=+0.0")
            .says("so they start in turn");
    }
}

#[test]
fn a_cache_that_was_filled_through_a_file_of_all_sides_is_made_again() {
    let side = |speed| {
        format!(
            "cuda init k:1; [ -e cache ] || {{ echo {speed} >\"$LOG\"; sleep 0.7; cp \"$LOG\" cache; }}
            echo speed: $(cat cache).00 H/s"
        )
    };
    let (_, ran) = compare_with_cold_start("", &side(100), &side(200));
    ran.says("are made again, in turn")
        .never_says("delta_pct=+0.0");
}

#[test]
fn without_the_probe_cold_sides_never_overlap() {
    let program = "printf [ >>\"$LOG\"; sleep 0.2; printf ] >>\"$LOG\"; echo 'speed: 1 H/s'";
    let (project, ran) = compare_with_cold_start("", program, program);
    ran.exits(0).never_says("side by side");
    let log = project.read("log");
    assert_no_work_overlaps_anything(&log);
    assert_eq!(
        log.len() % 4,
        0,
        "both sides should get the same number of launches"
    );
}

#[test]
fn launches_are_staged_unasked_where_start_up_is_most_of_a_launch() {
    let side = |speed| format!("cuda sleep:2100 init \"say:speed: {speed}.000 H/s\"");
    let project = cuda_project(RECIPE, &side(100), &side(200));
    let together = "the launches started together";
    project.compare("").gives("verdict=faster").says(together);
    project.compare("--no-staged").never_says(together);
}

#[test]
fn a_program_that_times_its_wait_is_not_staged_unasked() {
    // It is ten times as slow if it has been stopped and continued.
    let side = |speed| {
        format!("n={speed}0; trap n={speed} CONT; cuda sleep:2100 init; echo speed: $n.000 H/s")
    };
    let project = cuda_project(RECIPE, &side(100), &side(200));
    project
        .compare("")
        .gives("a_value=1000 b_value=2000 verdict=faster")
        .says("could not wait for their turns")
        .never_says("the launches started together");
}
