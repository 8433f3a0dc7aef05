//! Tests of the built-in support for profanity2, a GPU search for vanity addresses. Its flags,
//! report and result line must stay as they were in the shell script that bench replaces. The sides
//! here are small scripts that imitate profanity2's output.

use crate::support::*;

/// The generator point of secp256k1, which is the default public key.
const GENERATOR: &str = "79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798\
                         483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8";
/// The words that point out a change to the file in which profanity2 times itself.
const TIMER_WARNING: &str = "SpeedSample.cpp differs";

/// Returns shell code that prints this status line forever, as profanity2 does, and runs
/// `each_round` before each one.
fn fake_profanity2(status: &str, each_round: &str) -> String {
    format!(
        "echo 'Mode: x'; while :; do {each_round}\n printf '\\033[2K\\rTotal: {status}\\r' >&2; sleep 0.02; done"
    )
}

fn fake_profanity2_at(speed: &str) -> String {
    fake_profanity2(&format!("{speed} - GPU0: {speed}"), "")
}

/// Creates a repository with profanity2's file names, whose sides run the scripts `a` and `b`. B
/// keeps its files in subfolders, as newer revisions do. `timer_of_b` is the content of its
/// `SpeedSample.cpp`; A's is `timer`.
fn project(a: &str, b: &str, timer_of_b: &str) -> TestProject {
    let project = TestProject::new();
    project.commit(
        "main",
        &[
            ("profanity.cl", ""),
            ("profanity2.x64", &script(a)),
            ("SpeedSample.cpp", "timer"),
        ],
    );
    project.git("rm -q profanity.cl profanity2.x64 SpeedSample.cpp");
    project.commit(
        "new",
        &[
            ("bin/profanity.cl", ""),
            ("bin/profanity2.x64", &script(b)),
            ("src/SpeedSample.cpp", timer_of_b),
        ],
    );
    project
}

fn compare(project: &TestProject, options: &str) -> FinishedCommand {
    project.run_with_env(
        &format!("compare main new {SHORT} {options}"),
        &[("BENCH_SKIP_GPU_CHECK", "1")],
    )
}

#[test]
fn the_header_report_and_result_line_keep_the_shell_tools_format() {
    let project = project(
        &fake_profanity2_at("1.236 GH/s"),
        &fake_profanity2_at("1.236 GH/s"),
        "timer",
    );
    let (a, b) = (
        project.git("rev-parse --short=7 main"),
        project.git("rev-parse --short=7 new"),
    );
    let ran = compare(&project, "")
        .exits(0)
        .never_says(TIMER_WARNING)
        .never_says(GENERATOR);
    let block = format!(
        "=================== BENCHMARK RESULT ===================\n\
         A  main ({a})           median 1236.0 MH/s  spread 0.0%\n   runs: 1236.0 MH/s 1236.0 MH/s\n\
         B  new ({b})            median 1236.0 MH/s  spread 0.0%\n   runs: 1236.0 MH/s 1236.0 MH/s\n\nB vs A: +0.0"
    );
    assert!(
        ran.last_line().starts_with(
            "BENCH_RESULT mode=leading a_hs=1236000000 b_hs=1236000000 delta_pct=+0.0"
        ),
        "{}",
        ran.stdout
    );
    ran.says(&block)
        .says("workload: --leading 0 -i 255 -I 16384 -w 64")
        .says("window:   2 x 0.4s")
        .says("anyone can derive")
        .says("no larger than the spread");
}

#[test]
fn warm_up_calibration_is_repeated_for_a_changing_speed_but_not_for_a_wrong_timer() {
    let warms_once = format!(
        "speed=200.0; [ -e warm ] && speed=300.0; touch warm\n{}",
        fake_profanity2_at("'$speed' MH/s")
    );
    let ran = project(&fake_profanity2_at("9.999 GH/s"), &warms_once, "timer")
        .run_with_env(
            "compare main new -v --mode rounds --precision 50 --max-time 60",
            &[("BENCH_SKIP_GPU_CHECK", "1")],
        )
        .exits(0);
    ran.says("revision B: an unmeasured launch")
        .never_says("revision A: an unmeasured launch");
}

#[test]
fn a_changed_timer_that_our_clock_contradicts_is_unreliable() {
    let project = project(
        &fake_profanity2_at("200.0 MH/s"),
        &fake_profanity2_at("2.147 GH/s"),
        "other timer",
    );
    compare(&project, "")
        .gives("b_hs=2147000000 verdict=unreliable timer=differs")
        .says(TIMER_WARNING)
        .says("--mode exact")
        .says("believe our clock");
    compare(&project, "--fail-if-slower 1").exits(4);
    let by_rounds = compare(&project, "--mode rounds")
        .gives("mode=rounds")
        .never_says(TIMER_WARNING);
    assert!(by_rounds.numeric_field("delta_pct").abs() < 200.0);
}

#[test]
fn a_dead_device_fails_by_name() {
    let two = |second: &str| {
        fake_profanity2(
            &format!("1.0 GH/s - GPU0: 500.0 MH/s GPU1: {second} MH/s"),
            "",
        )
    };
    compare(&project(&two("500.0"), &two("0.000"), "timer"), "").fails("GPU1 dropped to 0");
}

#[test]
fn a_warning_from_one_side_only_stops_the_verdict() {
    let warns = format!(
        "echo 'warning: local work size abandoned on GPU0'; {}",
        fake_profanity2_at("1 GH/s")
    );
    compare(&project(&fake_profanity2_at("1 GH/s"), &warns, "timer"), "")
        .exits(0)
        .says("only B prints `warning: local work size abandoned")
        .gives("verdict=unreliable checks=uneven-line");
}

#[test]
fn exact_mode_counts_matches_and_shows_no_key() {
    let output: String = recording("exact-deadb")
        .into_iter()
        .filter(|read| !read.1)
        .map(|read| read.2)
        .collect();
    let matches: String = output
        .lines()
        .filter(|line| line.contains("Private"))
        .map(|line| format!("{line}\n"))
        .collect();
    let finds = |each: u32| {
        format!(
            "exec 3< \"$MATCHES\"; {}",
            fake_profanity2(
                "1 MH/s - GPU0: 1 MH/s",
                &format!("for i in $(seq {each}); do read -r m <&3; echo \"$m\"; done")
            )
        )
    };
    let project = project(&finds(4), &finds(32), "other timer");
    project.write("matches", &matches);
    let options = format!(
        "compare main new {SHORT} --skip-gpu-check --mode exact --mask 0xDEADB --json ../r.json"
    );
    let ran = project
        .run_with_env(
            &options,
            &[("MATCHES", project.path("matches").to_str().unwrap())],
        )
        .gives("mode=exact");
    assert!(ran.numeric_field("delta_pct") > 100.0);
    let key = &matches[matches.find("0x").unwrap() + 2..][..64];
    ran.says("--exact deadb")
        .says("checked against the key")
        .never_says(TIMER_WARNING)
        .never_says(key);
    assert!(!project.read("r.json").contains(key));
}

#[test]
fn exact_mode_explains_too_long_a_mask_and_a_revision_without_exact() {
    let finds_nothing = fake_profanity2_at("1.2 GH/s");
    compare(
        &project(&finds_nothing, &finds_nothing, "timer"),
        "--mode exact --mask deadbeef00",
    )
    .fails("too few matches")
    .says("use --mask dead");
    compare(
        &project("echo 'error: bad arguments'; exit 1", "", "timer"),
        "--mode exact",
    )
    .fails("has no --exact");
}

#[test]
fn arguments_reach_the_program_unexpanded() {
    let project = project(
        "printf '<%s>' \"$@\" | sed 's/[0-9a-f]\\{128\\}/KEY/'; exit 1",
        "",
        "timer",
    );
    compare(&project, r#"--extra-args "-w 8 'a b' * \$HOME""#)
        .fails("<--leading><0><-z><KEY><-w><8><a b><*><$HOME>");
    compare(&project, "--extra-args '' --mode exact --mask deXXadXXbee")
        .fails("<--exact><deXXadXXbee><-z><KEY>\n");
}

#[test]
fn bad_masks_keys_and_switches_are_refused() {
    let project = project("exit 1", "", "timer");
    let off_the_curve = format!("--public-key {}", "1".repeat(128));
    let cases = [
        ("--mask abc", "4 to 10"),
        ("--mode fast", "--mode"),
        ("--extra-args '-w 8 --benchmark'", "drop the hashing"),
        ("--extra-args -b", "mode switch"),
    ];
    for (options, cause) in cases.into_iter().chain([
        ("--public-key xyz", "128 hex digits"),
        (&off_the_curve, "not a point"),
    ]) {
        compare(&project, options).refuses(cause);
    }
    for key in [
        format!("0x{GENERATOR}"),
        format!("04{GENERATOR}"),
        format!("{GENERATOR}\n"),
    ] {
        compare(&project, &format!("--public-key '{key}'")).fails("exited with code 1");
    }
    project
        .run_with_env(
            "compare main new --skip-gpu-check",
            &[("PUBLIC_KEY", "ssh-ed25519 AAAA")],
        )
        .says("PUBLIC_KEY ignored");
}

#[test]
#[cfg(target_os = "linux")]
fn without_opencl_nothing_is_launched() {
    let project = project(&fake_profanity2_at("1 GH/s"), "", "timer");
    let no_drivers = project.path("tmp").display().to_string();
    project
        .run_with_env("compare main new", &[("OCL_ICD_VENDORS", &no_drivers)])
        .fails("no OpenCL platform")
        .says("BENCH_SKIP_GPU_CHECK")
        .never_says("revision A");
}
