//! Tests of GPU kernel timing, through `--kernels` and through metrics with `kind = "kernel"`. They
//! use the real probe library with a fake CUDA program, which reports whatever kernel times a test
//! asks for.
#![cfg(target_os = "linux")]

use crate::fake_cuda::*;
use crate::support::*;

/// Runs a `--kernels` comparison of two fake CUDA programs. `a` and `b` are their arguments, in
/// which a kernel is `name:nanoseconds:calls:blocks:threads:registers`.
fn compare_kernels(a: &str, b: &str) -> (TestProject, FinishedCommand) {
    let side = |steps| format!("cuda init {steps} {SPEED}");
    let project = cuda_project(RECIPE, &side(a), &side(b));
    let ran = project.compare("--kernels --repeats 4 --json ../r.json");
    (project, ran)
}

#[test]
fn the_table_names_what_changed_in_the_record_and_every_report() {
    let (project, ran) = compare_kernels(
        "tiny:100:9 _Z5heavyIfEvPT_:2000000:50:8:32:64 score:44000:50 steady:900000:50 copy:7000:1:4096",
        "tiny:200:9 _Z5heavyIfEvPT_i:1600000:60:8:32:51 fused:50000:50 steady:900450:50 copy:7000:1:4096",
    );
    let ran = ran
        .gives("delta_pct=+0.0")
        .says("registers 64 → 51")
        .says("50 → 60")
        .says("slower, inside the margin");
    let verdicts = [
        ("heavy<float>", "faster"),
        ("score", "removed"),
        ("fused", "added"),
        ("steady", "slower"),
        ("tiny", "slower"),
        ("(copy to the device)", "same"),
    ];
    assert_kernel_verdicts(&ran, &verdicts);
    let lines = Vec::from_iter(
        ran.stdout
            .lines()
            .filter(|line| line.starts_with("BENCH_KERNEL")),
    );
    assert!(lines[0].starts_with("BENCH_KERNEL name=heavy<float> a_value=0.002 b_value=0.0016 delta_pct=-20.0 ci_low_pct=-20.0 "));
    assert!(lines[2].starts_with("BENCH_KERNEL name=score a_value=0.000044 verdict=removed"));
    assert!(
        lines[5].contains("name=tiny"),
        "the kernel with the least effect on the total time should come last"
    );

    assert!(
        ran.stdout
            .ends_with(&project.run("report ../r.json").stdout)
    );
    for (format, name) in [
        ("markdown", "heavy&lt;float&gt;"),
        ("html", "heavy&lt;float&gt;"),
        ("json", "\"kernel_table\""),
        ("csv", "kernel/heavy<float> (s)"),
        ("bencher", "kernel/heavy<float>/B"),
        ("github-action", "kernel/heavy<float>/B"),
        (
            "gobench",
            "BenchmarkKernel/name=heavy<float>/side=B 1 0.0016 sec/op",
        ),
    ] {
        project
            .run(&format!("report ../r.json --format {format}"))
            .exits(0)
            .says(name);
    }
}

#[test]
fn the_programs_own_metric_never_comes_from_a_traced_launch() {
    let program = "cuda init k:1000; [ -n \"$PROBE_TRACES\" ] && echo 'speed: 1.00 H/s' || echo 'speed: 9.00 H/s'";
    let ran = cuda_project(RECIPE, program, program).compare("--kernels");
    assert_kernel_verdicts(
        &ran.gives("a_value=9 b_value=9 a_spread_pct=0.0"),
        &[("k", "same")],
    );
}

#[test]
fn launch_shapes_get_separate_rows_and_are_paired_across_a_change_of_block_size() {
    let many = |from: u32| {
        (from..from + 20)
            .map(|blocks| format!("varied:{blocks}000:1:{blocks} "))
            .collect::<String>()
    };
    let (_, ran) = compare_kernels(
        &format!(
            "k:1000:90:4:32 k:90000:10:64:32 split:80000:10:64 {}",
            many(1)
        ),
        &format!(
            "k:1000:10:2:64 k:45000:90:32:64 split:40000:20:32 {}",
            many(2)
        ),
    );
    let ran = ran
        .says("64 blocks of 32 → 32 blocks of 64")
        .says("`split` is launched in another size");
    assert_kernel_verdicts(
        &ran,
        &[
            ("k [4 blocks of 32]", "same"),
            ("k [64 blocks of 32]", "faster"),
            ("split", "faster"),
            ("varied", "unreliable"),
        ],
    );
}

#[test]
fn no_change_of_launch_shapes_or_overloads_hides_a_slowdown() {
    let many = |each: u32| {
        (1..=20)
            .map(|blocks| format!("k:{}:1:{blocks} ", each * blocks))
            .collect::<String>()
    };
    let (few, more) = (many(1000), many(2000) + "k:2000:2000:1");
    for (a, b, code, row) in [
        (
            "k:1000:9:8:32 k:2000:9:16:32",
            "k:1500:9:8:64 k:3000:9:16:64",
            3,
            "name=k%20[16%20blocks%20of%2032] a_value=0.000002 b_value=0.000003",
        ),
        (
            "_Z1fPf:1000:9",
            "_Z1fPf:3000:9 _Z1fPd:1",
            3,
            "name=f(float*) a_value=0.000001 b_value=0.000003",
        ),
        (
            "k:1000:100",
            "k:1000:1 k:5000:99:64",
            4,
            "spends much of its time in `k [64 blocks of 32]`",
        ),
        (&few, &more, 4, "delta_pct=+100.0"),
    ] {
        let project = cuda_project(
            BY_KERNEL,
            &format!("cuda init {a}"),
            &format!("cuda init {b}"),
        );
        project
            .compare("--repeats 4 --fail-if-slower 5")
            .exits(code)
            .says(row)
            .never_says("verdict=faster");
    }
}

#[test]
fn a_kernel_with_rare_slow_calls_is_inconclusive() {
    let (_, ran) = compare_kernels("k:1000:100", "k:1000:90 k:9000:10");
    assert_kernel_verdicts(
        &ran.says("the interval covers both"),
        &[("k", "inconclusive")],
    );
}

#[test]
fn missing_or_incomplete_tracing_gives_a_cause_and_no_table() {
    for (program, cause) in [
        ("true", "never reached the probe"),
        ("cuda init", "ran no kernel that the probe saw"),
        ("cuda init k:5 drop", "lost 1 or more records"),
        (
            "CUPTI_REFUSES=1 cuda init k:5",
            "MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED (39). Put the folder",
        ),
    ] {
        let program = format!("{program}; echo 'speed: 1 H/s'");
        let project = cuda_project(RECIPE, &program, &program);
        project
            .compare("--kernels --repeats 2")
            .gives("a_value=1")
            .says("kernels were not timed")
            .says(cause)
            .never_says("BENCH_KERNEL");
        project.write("by-kernel.toml", BY_KERNEL);
        project
            .compare("--recipe ../by-kernel.toml --repeats 2")
            .fails(cause);
    }
}

#[test]
fn child_processes_count_together_and_an_abrupt_end_is_named() {
    let (_, ran) = compare_kernels(
        "k:1000:5 'sh:cuda init k:1000:7'",
        "k:1000:5 'sh:cuda init k:1000:900 _exit'",
    );
    assert_eq!(
        field_by_kernel(&ran.says("a process of B ended abruptly"), "a_calls")["k"],
        "12"
    );
}

#[test]
fn no_call_of_a_million_is_lost() {
    let (_, ran) = compare_kernels("k:1000:1000000", "k:1000:5");
    assert_eq!(field_by_kernel(&ran, "a_calls")["k"], "1000000");
}

#[test]
fn kernel_time_is_a_metric_with_a_gate_and_a_sweep() {
    let recipe =
        "run = './prog {width}'\nvars.width = '1'\n[[metric]]\nkind = 'kernel'\nkernel = '^heavy'";
    let project = cuda_project(
        recipe,
        "cuda init fill:5:3 heavy:${1}000:20",
        "cuda init fill:90:3 heavy:${1}500:20",
    );
    let ran = project
        .compare("--fail-if-slower 2")
        .exits(3)
        .says("not the program's whole speed");
    assert_eq!(
        Vec::from_iter(ran.field_by_metric("delta_pct")),
        [("heavy".to_owned(), "+50.0".to_owned())]
    );
    assert_kernel_verdicts(&ran, &[("heavy", "slower"), ("fill", "slower")]);
    project
        .compare("--sweep width=3,2,4")
        .gives("cell=best a_value=0.000002 delta_pct=+25.0");
    project
        .run("try")
        .exits(0)
        .says("heavy: 1.500 µs (lower is better)");
    project.write("other.toml", recipe.replace("^heavy", "light"));
    project
        .compare("--recipe ../other.toml")
        .fails("Its heaviest are:\n  | heavy");
}

#[test]
fn a_silent_program_that_runs_until_stopped_is_timed_by_its_kernels() {
    let side = |time| format!("exec cuda init set_up:9000000 loop k:{time} sleep:5");
    let ran = cuda_project(
        &format!("ends = 'window'\n{BY_KERNEL}"),
        &side(1000),
        &side(900),
    )
    .compare("--max-time 12");
    assert_kernel_verdicts(
        &ran.gives("metric=k delta_pct=-10.0").never_says("abruptly"),
        &[("k", "faster")],
    );
}

#[test]
fn what_cannot_be_traced_or_staged_is_refused_before_any_build() {
    for (recipe, options, cause) in [
        (
            format!("gpu = 'vulkan'\n{RECIPE}"),
            "--kernels",
            "CUDA and OpenCL",
        ),
        (
            "run = 'x'\nstaged = true\n[[metric]]\nkind = 'wall'".to_owned(),
            "",
            "--no-staged",
        ),
    ] {
        TestProject::with_recipe(&recipe, "", "")
            .compare(options)
            .refuses(cause);
    }
    TestProject::with_recipe(&format!("{RECIPE}[[metric]]\nkind = 'kernel'"), "", "")
        .compare("")
        .never_says("building")
        .says("pass --kernels");
}

#[test]
fn the_summary_weighs_fused_kernels_together_and_allows_for_a_loop_that_runs_for_a_set_time() {
    // The turns vary from launch to launch, which shows such a loop whatever the host's clock reads.
    let [a, b] = [
        (
            100,
            "inverse:2000:$n iterate:1000:$n score:500:$n poi_3:9:$n",
        ),
        (110, "inverse:1700:$n fused:1400:$n poi_4:9:$n"),
    ]
    .map(|(turns, it)| {
        let vary = "echo \"$PROBE_TRACES\" >>~/n; more=$(($(grep -c . ~/n) % 2))";
        format!("{vary}; n=$(({turns} + more)); cuda init {it} {SPEED}")
    });
    let ran = cuda_project(RECIPE, &a, &b).compare("--explain");
    assert_eq!(field_by_kernel(&ran, "verdict")["poi_3"], "same");
    ran.says(
        "`inverse` is faster by 15% a call, which is 75% of all changes in kernels and copies.",
    )
    .says("B runs `fused` in place of `iterate` and `score`, which is 25% of all changes");
}
