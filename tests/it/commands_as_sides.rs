//! Tests of sides that differ in their command or their compiler, in a checkout and outside any.

use crate::support::*;

fn plain_folder() -> TestProject {
    let project = TestProject::new();
    std::fs::remove_dir_all(project.path("repo/.git")).unwrap();
    project
}

#[test]
fn bare_commands_run_in_the_users_folder_and_their_launch_is_timed() {
    for project in [plain_folder(), TestProject::new()] {
        project.write(
            "repo/prog",
            script("echo \"$1\" >>log; echo checksum: $2$2$2$2; sleep $2"),
        );
        project.write("home/data", "");
        let ran = project
            .run("compare --command './prog {a} 0.001' --command './prog ~/data 0.3' --repeats 3")
            .gives("metric=wall verdict=slower a=./prog%20{a}%200.001");
        assert!(ran.numeric_field("b_value") > 0.3);
        let home = project.path("home/data").display().to_string();
        assert!(
            project
                .read("repo/log")
                .starts_with(&format!("{{a}}\n{home}\n"))
        );
    }
}

#[test]
fn a_shell_runs_all_commands_if_one_needs_it() {
    let project = plain_folder();
    project
        .run("compare --command true --command 'N=1 env | grep ^N= >seen' --repeats 2")
        .exits(0)
        .says("workload: sh -c true");
    assert_eq!(project.read("repo/seen"), "N=1\n");
    project
        .run("compare --command 'echo {text} >>said' --vary 'text=a b,$(false)' --repeats 1")
        .exits(0);
    assert!(project.read("repo/said").starts_with("a b\n$(false)\n"));
}

#[test]
fn commands_replace_the_recipes_and_keep_its_metric() {
    let project =
        TestProject::with_two_programs("", "echo speed: ${1}0.0 H/s", "echo speed: ${1}00.0 H/s");
    project.write("repo/prog", script("echo speed: ${1}000.0 H/s"));
    let commands = "--command './prog 1' --command './prog 2' --repeats 2";
    project
        .run(&format!("compare {commands}"))
        .gives("a_value=1000 b_value=2000")
        .never_says("same commit");
    project
        .run(&format!("compare main {commands}"))
        .gives("a_value=10 b_value=20");
    project.compare(commands).gives("a_value=10 b_value=200");
    project
        .compare("--command './prog 3' --repeats 2")
        .gives("a_value=30 b_value=300");
}

#[test]
fn a_secret_in_a_command_is_not_shown_or_saved() {
    let project = plain_folder();
    project
        .run("compare --command true --command 'true --token=hunter22' --repeats 2 --json ../record.json")
        .exits(0)
        .never_says("hunter22");
    assert!(
        project.read("record.json").contains("--token=")
            && !project.read("record.json").contains("hunter22")
    );
}

#[test]
fn commands_that_cannot_be_compared_say_why() {
    let project = plain_folder();
    project
        .run("compare --command true")
        .refuses("give --command or --with once for each of two sides");
    project
        .run("compare --command true --command ''")
        .refuses("is empty");
    project
        .run("compare --command true --command \"echo '\"")
        .refuses("never closed");
    project
        .run("compare --with a --with b")
        .refuses("--call or --command");
    project
        .run("compare --command true --command false")
        .fails("B, false: exited with code 1");
    project
        .run("compare --command true --command ./missing")
        .fails("B, ./missing");
}

/// The line is the cookbook's. `clang` is a stand-in that passes its work on to `cc`.
#[test]
#[cfg(target_os = "linux")]
fn two_compilers_are_compared_in_one_line() {
    const LINE: &str = "compare --vary cc=gcc,clang --build 'make CC={cc}'";
    const STAND_IN: &str = r#"#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words) {
    if (!strcmp(words[1], "--version")) return puts("clang version 99.1.0") < 0;
    return execlp("cc", "cc", "-DSPEED=200", "-o", "prog", "prog.c", NULL);
}"#;
    const PROGRAM: &str = "#include <stdio.h>\n#ifndef SPEED\n#define SPEED 100\n#endif\n\
        int main(void) { printf(\"speed: %d.0 H/s\\n\", SPEED); }";
    assert!(include_str!("../../docs/cookbook.md").contains(LINE));
    for is_in_git in [true, false] {
        let project = TestProject::without_spaces();
        project.commit(
            "main",
            &[
                ("bench.toml", RECIPE),
                ("prog.c", PROGRAM),
                ("Makefile", "prog: prog.c\n\t$(CC) -o prog prog.c\n"),
            ],
        );
        project.write("tools/clang.c", STAND_IN);
        // What the user has built already must not pass for either compiler's work.
        let prepare = format!(
            "-c 'cc -o ../tools/clang ../tools/clang.c && make && {}'",
            if is_in_git { "true" } else { "rm -rf .git" }
        );
        FinishedCommand::from(project.command("sh", &prepare).output().unwrap()).exits(0);
        let path = format!(
            "{}:{}",
            project.path("tools").display(),
            std::env::var("PATH").unwrap()
        );
        project
            .run_with_env(&format!("{LINE} --repeats 2"), &[("PATH", &path)])
            .gives("a_value=100 b_value=200 a=gcc b=clang")
            .says("differ in the compiler (gcc ")
            .says(" in A, clang 99.1.0");
    }
}
