//! Tests that a stored build is used exactly while all that it took from the machine is unchanged.
//! A stale baseline beside a fresh candidate would credit the machine's change to the candidate,
//! and a needless build wastes minutes.
#![cfg(target_os = "linux")]

use crate::machine_fixture::*;
use crate::support::*;
use nix::sys::signal::Signal;

/// Creates a project whose build runs the shell code `build`, which prints the speed. Each build
/// adds a line to `@/builds`. The branches `main`, `new` and `newer` differ only in a README.
pub fn project_built_by(keys: &str, build: &str) -> UserMachine {
    let build = format!("echo >>@/builds; {{ {build}\n}} >speed");
    let machine = UserMachine::new(keys, &build, "echo \"speed: $(cat speed) H/s\"");
    let source = "#include <stdio.h>\nint main(void) { printf(\"%d\", N); }\n";
    machine.write("repo/n.c", source);
    for branch in ["main", "new", "newer"] {
        machine.commit(branch, &[("README", branch)]);
    }
    machine
}

/// Compares `revisions`, asserts that both have this speed, and returns the number of builds.
#[track_caller]
fn builds_for(machine: &UserMachine, revisions: &str, variables: &str, speed: u32) -> usize {
    machine
        .run(&format!("compare {revisions} --repeats 1"), variables)
        .gives(&format!("a_value={speed} b_value={speed}"));
    machine.take_line_count("builds")
}

#[test]
fn a_side_is_built_again_when_anything_that_it_used_has_changed() {
    let compiler = |file: &str| {
        format!(
            "mkdir -p $(dirname {file})
            printf '#!/bin/sh\\nexec %s -DN=<N> \"$@\"' $(command -v cc) >{file}; chmod +x {file}"
        )
    };
    let compile = "cc -c n.c; cc n.o -o n; ./n";
    // Each row has a build, the shell code that makes its speed <N>, and the variables.
    let rows = [
        (
            "cc -include @/n.h -c n.c; cc n.o -o n; ./n",
            "echo '#define N <N>' >@/n.h; touch -t 202001010000 @/n.h",
            "",
        ),
        (compile, &compiler("@/bin/cc"), "PATH=@/bin:$PATH"),
        (compile, &compiler("@/<N>/cc"), "PATH=@/<N>:$PATH"),
        (
            compile,
            &compiler("@/<N>/cc"),
            "PATH=@/300:@/200:@/100:$PATH",
        ),
        (
            "cat @/current/n",
            "mkdir @/<N>; echo <N> >@/<N>/n; ln -sfn <N> @/current",
            "",
        ),
        (
            "for n in 300 200 100; do [ ! -e @/$n ] || break; done; echo $n",
            "touch @/<N>",
            "",
        ),
        (
            "basename $(readlink -f @/current)",
            "mkdir @/<N>; ln -sfn <N> @/current",
            "",
        ),
        ("cat <>@/n", "echo <N> >@/n", ""),
        ("ls @/plugins | tail -1", "mkdir -p @/plugins/<N>", ""),
        ("env | sed -n s/^ANY_NAME=//p", "", "ANY_NAME=<N>"),
    ];
    check_rows(rows, |(build, change, variables)| {
        let machine = project_built_by("", build);
        for (revisions, speed) in [("main new", 100), ("main new", 200), ("main newer", 300)] {
            let [change, variables] =
                [change, variables].map(|it| it.replace("<N>", &speed.to_string()));
            machine.shell(&change);
            assert_eq!(builds_for(&machine, revisions, &variables, speed), 2);
        }
    });
}

#[test]
fn a_side_is_kept_while_what_it_read_is_the_same() {
    let build = "flock @/sdk/lock cat @/sdk/n; date >>@/sdk/log; cat /proc/uptime @/uptime >&2
        ln @/sdk/n $(mktemp -u @/sdk/link.XXXXXX)";
    let changes = [
        "touch @/sdk/n",
        "cp @/sdk/n @/sdk/copy; mv @/sdk/copy @/sdk/n",
        "echo 4711 >@/sdk/lock",
        "rm @/sdk/lock @/sdk/log",
        "echo 200 >@/sdk/unread",
    ];
    let machine = project_built_by("", build);
    machine.write("sdk/n", "100");
    machine.shell("ln -s /proc/uptime @/uptime");
    assert_eq!(builds_for(&machine, "main new", "", 100), 2);
    check_rows(changes, |change| {
        machine.shell(change);
        assert_eq!(builds_for(&machine, "main new", "", 100), 0);
    });
    assert_eq!(builds_for(&machine, "main newer", "", 100), 1);
}

#[test]
fn a_file_that_is_declared_shared_may_change() {
    let machine = project_built_by("shared = ['@/licence']", "cat @/licence >&2; echo 100");
    for (content, builds) in [("one", 2), ("two", 0)] {
        machine.write("licence", content);
        assert_eq!(builds_for(&machine, "main new", "", 100), builds);
    }
}

#[test]
fn the_terminals_variables_neither_reach_a_build_nor_outdate_it() {
    let machine = project_built_by("", "echo $((100 + $(env | grep -c '^TMUX\\|^GITHUB')))");
    for (variables, builds) in [
        ("TMUX_PANE=1 GITHUB_RUN_ID=10 SSH_AUTH_SOCK=@/one", 2),
        ("TMUX_PANE=2 GITHUB_RUN_ID=20 SSH_AUTH_SOCK=@/two", 0),
        ("", 0),
    ] {
        assert_eq!(builds_for(&machine, "main new", variables, 100), builds);
    }

    let naming = "main new --build 'echo >>@/builds; echo ${GITHUB_RUN_ID} >speed'";
    for (speed, builds) in [(10, 2), (10, 0), (20, 2)] {
        let variable = format!("GITHUB_RUN_ID={speed}");
        assert_eq!(builds_for(&machine, naming, &variable, speed), builds);
    }
}

#[test]
fn a_terminals_variable_that_a_build_file_names_reaches_the_build_and_counts() {
    let machine = project_built_by("", "echo ${WINDOW}");
    for (speed, builds) in [(10, 2), (10, 0), (20, 2)] {
        let variable = format!("WINDOW={speed}");
        assert_eq!(builds_for(&machine, "main new", &variable, speed), builds);
    }
}

#[test]
fn a_build_that_talked_to_a_server_is_used_only_beside_its_partner() {
    let machine = project_built_by("", "curl -sf $(cat @/address)");
    machine.start_server();
    machine.write("served", "100");
    assert_eq!(builds_for(&machine, "main new", "", 100), 2);
    machine.write("served", "200");
    assert_eq!(builds_for(&machine, "main new", "", 100), 0);
    assert_eq!(builds_for(&machine, "new main", "", 100), 0);
    assert_eq!(builds_for(&machine, "main newer", "", 200), 2);
    // Both of these are stored, but from different comparisons.
    machine.write("served", "300");
    assert_eq!(builds_for(&machine, "new newer", "", 300), 2);
}

#[test]
fn a_stored_side_is_checked_again_after_the_other_is_built() {
    let upgrading_by = |upgrade: &str| {
        let build = format!("if grep -q newer README; then {upgrade}; fi; cat @/sdk/n");
        let machine = project_built_by("", &build);
        machine.write("sdk/n", "100");
        machine.write("served", "200");
        machine.start_server();
        assert_eq!(builds_for(&machine, "main new", "", 100), 2);
        machine
    };
    let machine = upgrading_by("curl -sf $(cat @/address) -o @/sdk/n");
    assert_eq!(builds_for(&machine, "main newer", "", 200), 2);

    let machine = upgrading_by("echo 200 >@/sdk/n");
    machine
        .run("compare main newer --repeats 1", "")
        .fails(&machine.expand("uses @/sdk/n"))
        .says("B's build wrote it");
}

#[test]
fn force_leaves_another_projects_builds_alone() {
    let [one, other] = ["echo 100", "echo 200"].map(|build| project_built_by("", build));
    let cache = one.expand("XDG_CACHE_HOME=@/cache");
    assert_eq!(builds_for(&one, "main new", &cache, 100), 2);
    assert_eq!(builds_for(&other, "main new", &cache, 200), 2);
    assert_eq!(builds_for(&one, "main newer --force", &cache, 100), 2);
    assert_eq!(builds_for(&other, "main new", &cache, 200), 0);
    assert_eq!(builds_for(&one, "main new", &cache, 100), 1);
}

#[test]
fn a_bisection_is_resumed_only_on_a_machine_that_builds_the_same() {
    let rows = [
        ("", "GAIN=10", true, "+20.0"),
        ("", "GAIN=40", false, "+50.0"),
        ("echo 40 >@/gain", "GAIN=10", false, "+50.0"),
    ];
    check_rows(rows, |(change, variables, is_resumed, delta)| {
        let build = "echo $((100 + $(cat tuned) * (GAIN + $(cat @/gain)))) >speed";
        // Once the ends have been compared, a launch waits to be interrupted.
        let launch = "if [ -e @/hold ] && grep -q between place; then
            touch @/held; sleep 600; fi; echo \"speed: $(cat speed).000 H/s\"";
        let machine = UserMachine::new("", build, launch);
        let ids = [
            ("0", "end"),
            ("0", "between"),
            ("1", "between"),
            ("1", "end"),
        ]
        .map(|(tuned, place)| machine.commit("main", &[("tuned", tuned), ("place", place)]));
        machine.write("gain", "10");
        machine.write("hold", "");
        let bisect = format!("bisect {} main", ids[0]);
        let child = spawn(&mut machine.bench(&bisect, "GAIN=10"));
        wait_until(|| machine.project.path("held").exists());
        signal_and_wait(child, Signal::SIGINT).exits(130);

        machine.shell(&format!("rm @/hold; {change}"));
        let ran = machine.run(&bisect, variables).exits(0);
        assert_eq!(ran.stderr.contains("going on from"), *is_resumed);
        ran.says(&format!("outcome=found commit={:.7}", ids[2]))
            .says(&format!("delta_pct={delta}"));
    });
}
