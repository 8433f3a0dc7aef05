//! Tests of what happens when bench is killed or suspended, or cannot write a file. No child
//! process may survive, and nothing left on disk may give a later run a wrong result.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::process::Child;
use std::time::{Duration, Instant};

fn send_signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// Creates a project whose build and program each leave a detached `sleep` process running, and
/// append its id to the file `strays`.
fn project_leaving_strays() -> TestProject {
    let project = TestProject::new();
    let stray = format!(
        "setsid sleep 600 >/dev/null 2>&1 & echo $! >> {}",
        project.quoted_path("strays")
    );
    let build = format!(
        "{stray}; for part in 1 2 3; do cat digit >> built; head -c 40000 /dev/zero > bulk$part; done"
    );
    let program = script(&format!(
        "{stray}; test $(cat bulk? | wc -c) = 120000 && echo speed: $(cat built) H/s"
    ));
    let recipe = format!("inputs = ['input']\nbuild = '''{build}'''\n{RECIPE}");
    let files = [
        ("bench.toml", recipe.as_str()),
        ("prog", &program),
        ("digit", "1"),
        ("input", "x"),
    ];
    project.commit("main", &files);
    project.commit("new", &[("digit", "2")]);
    project
}

#[test]
#[cfg(target_os = "linux")]
fn after_a_kill_or_a_failed_write_at_any_point_the_next_run_is_right() {
    let project = project_leaving_strays();
    let options = "main new --workdir ../bundle";
    let began = Instant::now();
    project
        .run(&format!("compare {options} --repeats 2"))
        .gives("a_value=111 b_value=222");
    let run_time = began.elapsed();
    let mut random = fastrand::Rng::with_seed(10);
    for point in 0..24 {
        let command = ["prepare --force", "compare --repeats 2 --force"][point % 2];
        let mut bench = project.bench(&format!("{command} {options}"));
        if point % 3 == 0 {
            let bytes = 1 << random.u32(4..16);
            let limit = nix::libc::rlimit {
                rlim_cur: bytes,
                rlim_max: bytes,
            };
            // SAFETY: the closure only makes two system calls. They make writes past the size limit
            // fail, as on a full disk.
            unsafe {
                std::os::unix::process::CommandExt::pre_exec(&mut bench, move || {
                    nix::libc::signal(nix::libc::SIGXFSZ, nix::libc::SIG_IGN);
                    nix::libc::setrlimit(nix::libc::RLIMIT_FSIZE, &limit);
                    Ok(())
                })
            };
            FinishedCommand::from(bench.output().unwrap())
                .exits(1)
                .never_says("BENCH_RESULT");
        } else {
            let child = spawn(&mut bench);
            std::thread::sleep(run_time.mul_f64(random.f64()));
            signal_and_wait(child, Signal::SIGKILL);
        }
        let strays = project.read("strays");
        // After a failed write, the file may hold a truncated process id, so skip the check.
        wait_until(|| point % 3 == 0 || !strays.lines().any(is_alive));
        project.write("strays", "");
        let left = project.run("run --root ../bundle --repeats 1");
        if left.code == 0 {
            left.gives("a_value=111 b_value=222");
        }
        project
            .run(&format!("compare {options} --repeats 2"))
            .gives("a_value=111 b_value=222");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_kills_processes_left_by_a_dead_bench_but_not_those_of_a_live_one() {
    let project = TestProject::with_two_programs("", "echo speed: 1 H/s", "echo speed: 1 H/s");
    let namespace = std::fs::read_link("/proc/self/ns/pid")
        .unwrap()
        .display()
        .to_string();
    let us = std::process::id();
    let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
    let started = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .nth(19)
        .unwrap();
    // A mark names the bench that started a process, by PID namespace, PID and start time. These
    // name a dead process, a live one, and one in another namespace.
    let marks = [
        format!("{namespace} {us} 0"),
        format!("{namespace} {us} {started}"),
        format!("pid:[1] {us} 0"),
    ];
    let sleepers = marks.map(|mark| {
        ChildGuard(
            project
                .command("sleep", "600")
                .env("STARTED_BY_BENCH", mark)
                .spawn()
                .unwrap(),
        )
    });
    project.compare("--repeats 1").exits(0);
    assert_eq!(
        sleepers
            .each_ref()
            .map(|it| is_alive(&it.0.id().to_string())),
        [false, true, true]
    );
}

/// Creates a project whose program appends its process id to the file `launches`. From the launch
/// with the number `first_to_wait` on, it then waits until the file `go` exists.
fn project_waiting_for_go(first_to_wait: usize) -> TestProject {
    let project = TestProject::new();
    let (launches, go) = (project.quoted_path("launches"), project.quoted_path("go"));
    let program = format!(
        "echo $$ >> {launches}\n\
         test $(wc -l < {launches}) -lt {first_to_wait} || until test -e {go}; do sleep 0.02; done\n\
         echo speed: 5 H/s"
    );
    project.commit(
        "main",
        &[("bench.toml", RECIPE), ("prog", &script(&program))],
    );
    project
}

#[test]
fn suspending_bench_stops_the_launch_too_and_the_launch_is_repeated() {
    // The first launch is A's priming launch, which is watched. The third is its measured one.
    for suspended in [1, 3] {
        let project = project_waiting_for_go(suspended);
        let child = spawn(&mut project.bench("compare main main --repeats 1"));
        wait_until(|| project.read("launches").lines().count() == suspended);
        std::thread::sleep(Duration::from_millis(200));
        send_signal(&child, Signal::SIGTSTP);
        let launches = project.read("launches");
        for id in [launches.lines().last().unwrap(), &child.id().to_string()] {
            let mut ps = project.command("ps", &format!("-o stat= -p {id}"));
            // A shell that is starting a child waits for it in state D, and cannot stop.
            wait_until(|| matches!(ps.output().unwrap().stdout.first(), Some(b'T' | b'D')));
        }
        project.write("go", "");
        signal_and_wait(child, Signal::SIGCONT)
            .gives("a_value=5")
            .says("this launch is repeated");
        assert_eq!(project.read("launches").lines().count(), 4 + 1);
    }
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let project = project_waiting_for_go(1);
    let bench = env!("CARGO_BIN_EXE_bench");
    let child =
        spawn(&mut project.command("nohup", &format!("{bench} compare main main --repeats 1")));
    wait_until(|| !project.read("launches").is_empty());
    send_signal(&child, Signal::SIGHUP);
    project.write("go", "");
    FinishedCommand::from(child.wait_with_output().unwrap()).gives("a_value=5");
}

#[test]
fn the_launch_timeout_applies_to_a_program_that_keeps_printing() {
    let chatter = "while :; do echo speed: 5 H/s; sleep 0.02; done";
    TestProject::with_two_programs("", chatter, chatter)
        .compare("--repeats 1 --launch-timeout 1s")
        .fails("--launch-timeout");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let project = TestProject::new();
    let spoil = format!(
        "rm -r {0}; touch {0}; echo speed: 5 H/s",
        project.quoted_path("out")
    );
    project.commit("main", &[("bench.toml", RECIPE), ("prog", &script(&spoil))]);
    let ran = project
        .run("compare main main --repeats 1 --json ../out/record.json")
        .exits(1)
        .says("BENCH_RESULT");
    let kept = ran
        .stderr
        .split_once("the record is at ")
        .unwrap()
        .1
        .split_once(" instead")
        .unwrap()
        .0;
    let mut report = project.bench(&format!("report '{kept}'"));
    FinishedCommand::from(report.output().unwrap()).gives("a_value=5");
    report.stdout(std::fs::File::create("/dev/full").unwrap());
    FinishedCommand::from(report.output().unwrap()).fails("cannot write to standard output");
}

#[test]
fn no_output_overwrites_an_input_however_it_is_spelt() {
    let project = TestProject::with_two_programs(
        "inputs = ['data']",
        "echo speed: 1 H/s",
        "echo speed: 2 H/s",
    );
    project.write("repo/data", "mine");
    project
        .compare("--repeats 1 --json r.json --workdir ../bundle")
        .exits(0);
    std::os::unix::fs::symlink(project.path("repo"), project.path("link")).unwrap();
    for command in [
        "report r.json -o ./r.json",
        "report r.json -o ../link/r.json",
        "compare main new --json ../link/bench.toml",
        "compare main new -o data",
        "run --root ../bundle --json ../bundle/bundle.json",
    ] {
        project.run(command).refuses("would overwrite");
    }
    project
        .compare("--json x.json -o ./x.json")
        .refuses("the same file");
    project.run("report r.json").gives("b_value=2");
}

#[test]
fn a_truncated_log_of_a_remote_run_keeps_its_finished_launches() {
    let project = TestProject::with_two_programs("", "echo speed: 1 H/s", "echo speed: 2 H/s");
    project.run("prepare main new --workdir ../bundle").exits(0);
    let spec = bench_core::model::RunSpec {
        schedule: bench_core::model::Schedule::Fixed { repeats: 4 },
        ..Default::default()
    };
    let spec = bench_core::store::spec::encode(&spec);
    let log = project
        .run(&format!("run --root ../bundle --spec {}", spec.expose()))
        .stdout;
    let steps: Vec<&str> = log
        .lines()
        .filter(|line| line.starts_with("BENCH_STEP"))
        .collect();
    let launches_in = |steps: &[&str]| {
        project.write("cut.log", steps.join("\n"));
        project
            .run("report ../cut.log --format csv")
            .stdout
            .lines()
            .count()
            - 1
    };
    assert_eq!(launches_in(&steps), 8);
    assert!((4..8).contains(&launches_in(&steps[..steps.len() - 3])));
    assert_ne!(project.run("report ../cut.log --fail-if-slower 5").code, 0);
}
