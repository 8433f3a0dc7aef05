//! Tests of a machine on which bench cannot watch its child processes. They start it in a sandbox
//! that forbids the `seccomp` system call, as some container runtimes do.
#![cfg(target_os = "linux")]

use crate::machine_fixture::*;
use crate::stored_builds::project_built_by;
use crate::support::*;
use nix::errno::Errno;
use nix::libc;
use std::os::unix::process::CommandExt;

const NOT_WATCHED: &str = "bench could not watch which files the sides use";
const COMPARE: &str = "compare main new --repeats 1";

/// Makes the `seccomp` system call fail in this process and its descendants.
fn forbid_seccomp() -> std::io::Result<()> {
    let instruction = |code: u32, k: u32, jf: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let number = std::mem::offset_of!(libc::seccomp_data, nr) as u32;
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, number, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_seccomp as u32, 1),
        instruction(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            0,
        ),
        instruction(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    nix::sys::prctl::set_no_new_privs()?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` describes `filter`, and the kernel only reads both.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) })?;
    Ok(())
}

fn run_in_sandbox(machine: &UserMachine, arguments: &str) -> FinishedCommand {
    let mut bench = machine.bench(arguments, "");
    // SAFETY: two system calls, with no allocation and no lock.
    unsafe { bench.pre_exec(forbid_seccomp) };
    bench.output().unwrap().into()
}

#[test]
fn the_record_says_that_nothing_was_watched_and_no_launch_is_added() {
    let machine = UserMachine::with_kernel("", "", "echo >>@/launches; sh kernel.sh");
    run_in_sandbox(&machine, &format!("{COMPARE} --json @/record.json"))
        .gives(OWN_VALUES)
        .says(&format!("{NOT_WATCHED} (seccomp is refused"))
        .never_says("no build or launch read");
    assert_eq!(machine.take_line_count("launches"), 2);
    machine.run("report @/record.json", "").says(NOT_WATCHED);

    machine
        .compare("")
        .gives(OWN_VALUES)
        .never_says(NOT_WATCHED);
    assert_eq!(machine.take_line_count("launches"), 4);
}

#[test]
fn a_stored_build_is_used_only_beside_those_that_were_made_with_it() {
    let machine = project_built_by("", "cat @/n");
    for (revisions, n, speed, builds) in [
        ("main new", 100, 100, 2),
        ("main new", 200, 100, 0),
        ("new main", 200, 100, 0),
        ("main newer", 200, 200, 2),
        ("new newer", 300, 300, 2),
    ] {
        machine.write("n", &n.to_string());
        run_in_sandbox(&machine, &format!("compare {revisions} --repeats 1"))
            .gives(&format!("a_value={speed} b_value={speed}"));
        assert_eq!(machine.take_line_count("builds"), builds, "{revisions}");
    }
}

#[test]
fn a_bundle_that_was_built_unwatched_says_so_wherever_it_runs() {
    let machine = UserMachine::with_kernel_in(Step::Build, "", "sh kernel.sh");
    run_in_sandbox(&machine, "prepare main new --workdir @/bundle").exits(0);
    machine
        .run("run --repeats 1", "")
        .gives(OWN_VALUES)
        .says(NOT_WATCHED);
}

#[test]
fn the_checks_that_need_no_watching_are_still_made() {
    let machine = UserMachine::with_kernel("", "", "exit 1");
    machine.write("recipe.toml", &RECIPE.replace("./prog", "@/repo/kernel.sh"));
    run_in_sandbox(&machine, &format!("{COMPARE} --recipe @/recipe.toml")).gives(OWN_VALUES);

    let launch = "echo >>ignored/data; sh kernel.sh";
    let machine = UserMachine::with_kernel("inputs = ['ignored/data']", "", launch);
    machine.write("repo/ignored/data", "rows");
    run_in_sandbox(&machine, COMPARE).fails("ignored/data");
    assert_eq!(machine.project.read("repo/ignored/data"), "rows");
}

#[test]
fn sides_whose_caches_may_differ_are_primed_even_on_the_fixed_schedule() {
    let (run, priming) = ("run --repeats 1", "a first launch, which is not measured");
    let after_one_launch = || {
        let machine = UserMachine::with_kernel("", "", "[ ! -e @/broken ] && sh kernel.sh");
        run_in_sandbox(&machine, "prepare main new --workdir @/bundle").exits(0);
        machine.write("broken", "");
        run_in_sandbox(&machine, run).exits(1).never_says(priming);
        machine.shell("rm @/broken");
        machine
    };
    let machine = after_one_launch();
    run_in_sandbox(&machine, run)
        .gives(OWN_VALUES)
        .says(priming);
    run_in_sandbox(&machine, run).never_says(priming).exits(0);
}

#[test]
fn a_program_whose_watched_calls_are_interrupted_runs_unwatched() {
    // The folder that the interrupted launch leaves must not get in the next one's way.
    let launch = "mkdir busy && @/ticking && rmdir busy && sh kernel.sh";
    let machine = UserMachine::with_kernel("", "", launch);
    let source = r#"#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        void tick(int signal) {}
        int main(void) {
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
            ualarm(200, 200);
            for (int i = 0; i < 20000; i++) {
                FILE *file = fopen("kernel.sh", "r");
                if (!file || fclose(file)) return 1;
            }
        }"#;
    machine.write("ticking.c", source);
    machine.shell("cc @/ticking.c -o @/ticking");
    machine.compare("").gives(OWN_VALUES);
}
