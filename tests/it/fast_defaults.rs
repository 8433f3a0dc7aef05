//! Tests what bench chooses by itself in order to answer sooner: to treat a program as a GPU's, to pin
//! it, to keep a side's caches, and to stop early.
#![cfg(target_os = "linux")]

use crate::fake_cuda::*;
use crate::support::*;

/// The steps of a program whose speed is the number of CPUs that it may use.
const SLOWED_BY_PINNING: &str = "init sleep:50; echo speed: $(nproc).00 MH/s #";

#[test]
fn a_program_that_only_feeds_a_gpu_is_pinned_unless_someone_says_otherwise() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return;
    }
    for (keys, steps, options, is_pinned) in [
        ("", "init sleep:50", "", true),
        ("", "sleep:50", "", false),
        ("", SLOWED_BY_PINNING, "", false),
        ("", SLOWED_BY_PINNING, "--pin", true),
        ("pin = false", "init sleep:50", "", false),
        ("", "init sleep:50", "--no-pin", false),
        ("", "init sleep:50", "--repeats 2", false),
    ] {
        let program = format!("cuda {steps} {SPEED}");
        let project = cuda_project(&format!("{keys}\n{RECIPE}"), &program, &program);
        project
            .compare(&format!("--json ../r.json {options}"))
            .exits(0);
        let record = bench_core::store::from_json(&project.read("r.json")).unwrap();
        let cpus = record.measurements.machine.pinned_cpus;
        assert_eq!(!cpus.is_empty(), is_pinned, "{keys} {steps} {options}");
    }
}

/// Returns a program that caches its speed, and notes in `compiled` when it has to make that cache.
fn caching(project: &TestProject, speed: u32, more: &str) -> String {
    script(&format!(
        "[ -e ~/k.so ] || {{ echo {speed} >>{}; printf '\\177ELF%20000s' >~/k.so; }}\n{more}\necho speed: {speed}.0 H/s",
        project.quoted_path("compiled")
    ))
}

#[test]
fn the_baseline_keeps_its_caches_after_an_edit_unless_they_never_settle() {
    let grows = "echo x >>~/state";
    for (more, compiled) in [
        ("echo same >~/last", "100 200 300"),
        (grows, "100 200 100 300"),
    ] {
        let project = TestProject::new();
        project.commit(
            "main",
            &[
                ("bench.toml", RECIPE),
                ("prog", &caching(&project, 100, more)),
            ],
        );
        for speed in [200, 300] {
            project.write("repo/prog", caching(&project, speed, more));
            project
                .run("compare")
                .gives(&format!("a_value=100 b_value={speed}"));
        }
        assert_eq!(
            Vec::from_iter(project.read("compiled").lines()).join(" "),
            compiled
        );
    }
}

#[test]
fn the_baseline_keeps_its_caches_beside_another_candidate() {
    let project = TestProject::new();
    for (branch, speed) in [("main", 100), ("one", 200), ("two", 300)] {
        let program = caching(&project, speed, "");
        project.commit(branch, &[("bench.toml", RECIPE), ("prog", &program)]);
    }
    project.run("compare main one").gives("b_value=200");
    project.run("compare main two").gives("b_value=300");
    assert_eq!(project.read("compiled"), "100\n200\n300\n");
}

#[test]
fn a_plain_change_is_known_after_four_balanced_rounds() {
    let rounds = |a: &str, b: &str, options: &str| {
        let project = TestProject::with_two_programs("", a, b);
        project.compare(&format!("--json ../r.json {options}"));
        let record = bench_core::store::from_json(&project.read("r.json")).unwrap();
        let sides = Vec::from_iter(record.measurements.measured().map(|it| it.side.0));
        assert_eq!(sides.iter().take(8).step_by(2).sum::<usize>(), 2);
        sides.len() / 2
    };
    let [slow, fast] = [100, 200].map(|it| format!("echo speed: {it}.000 H/s"));
    assert_eq!(rounds(&slow, &fast, ""), 4);
    assert_eq!(rounds(&slow, &slow, ""), 8);
    assert_eq!(rounds(&fast, &slow, "--fail-if-slower 5"), 8);
    let [a, b] =
        [(slow, "ab12cd34"), (fast, "$$")].map(|(it, sum)| format!("{it}; echo checksum: {sum}"));
    assert_eq!(rounds(&a, &b, ""), 8);
}

/// Adds a CUDA driver with this many `devices`, and returns its folder. It writes the id of the process
/// that starts it to the file `started`, and prints the start of a line that is not UTF-8.
fn install_driver(project: &TestProject, devices: u32) -> String {
    let driver = format!(
        "#include <stdio.h>\n#include <unistd.h>\n\
         int cuInit() {{ write(1, \"\\xff ready\", 7); FILE *file = fopen({:?}, \"w\"); fprintf(file, \"%d\", getpid()); return fclose(file); }}\n\
         int cuDeviceGetCount(int *n) {{ *n = {devices}; return 0; }}",
        project.path("started")
    );
    project.write("lib/driver.c", driver);
    let mut cc = project.command("cc", "-shared -fPIC -o ../lib/libcuda.so.1 ../lib/driver.c");
    FinishedCommand::from(cc.output().unwrap()).exits(0);
    project.path("lib").display().to_string()
}

#[test]
fn the_driver_stays_started_between_launches_unless_start_up_is_measured() {
    let by_wall_time = "run = './prog'\n[[metric]]\nkind = 'wall'\n";
    for (recipe, steps, options, is_held) in [
        (RECIPE, "init", "", true),
        (RECIPE, "", "", false),
        (RECIPE, "init", "--repeats 2", false),
        (by_wall_time, "init", "--max-time 1", false),
    ] {
        let program = format!(
            "cuda {steps} {SPEED}; read id <\"${{LOG%log}}started\"\n\
             if kill -0 \"$id\"; then echo held; else echo free; fi >>\"$LOG\""
        );
        let project = cuda_project(recipe, &program, &program);
        let lib = install_driver(&project, 1);
        let arguments = format!("compare main new {options}");
        (project.run_with_env(&arguments, &[("LD_LIBRARY_PATH", &lib)])).exits(0);
        let log = project.read("log");
        let mut measured = log.lines().skip(2).peekable();
        assert!(measured.peek().is_some());
        assert!(measured.all(|it| (it == "held") == is_held), "{log}");
        if is_held {
            let process = format!("/proc/{}", project.read("started"));
            assert!(!std::path::Path::new(&process).exists());
        }
    }
}

#[test]
fn init_writes_the_gpu_that_the_program_uses_if_there_is_one() {
    for (steps, devices, is_written) in [("init", 1, true), ("init", 0, false), ("", 1, false)] {
        let program = format!("cuda {steps} {SPEED}");
        let project = cuda_project(RECIPE, &program, &program);
        let lib = install_driver(&project, devices);
        project
            .run_with_env("init --force -- ./prog", &[("LD_LIBRARY_PATH", &lib)])
            .exits(0);
        let recipe = project.read("repo/bench.toml");
        assert_eq!(
            recipe.contains("\ngpu = \"cuda\"\n"),
            is_written,
            "{recipe}"
        );
    }
}

#[test]
fn one_process_checks_the_gpu_and_holds_its_driver_for_a_whole_bisection() {
    let program = |steps: &str| {
        format!(
            "cuda init {steps}; read id <\"${{LOG%log}}started\"; kill -0 \"$id\" && echo \"$id\" >>\"$LOG\""
        )
    };
    let recipe = format!("gpu = 'cuda'\n{BY_KERNEL}");
    let project = cuda_project(&recipe, &program("k:2000:50"), &program("k:1000:50"));
    for number in 0..3 {
        project.commit("new", &[("notes", &number.to_string())]);
    }
    let lib = install_driver(&project, 1);
    (project.run_with_env("bisect main new", &[("LD_LIBRARY_PATH", &lib)])).says("outcome=found");
    let (log, holder) = (project.read("log"), project.read("started"));
    assert!(log.lines().all(|it| it == holder), "{log}");
    assert!(!is_alive(&holder));
}
