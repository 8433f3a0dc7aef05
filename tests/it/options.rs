//! Tests of command-line options and the environment variables that stand for them. A bad value
//! must be refused, with a message that names it, before anything is built or launched.

use crate::support::*;

fn project() -> TestProject {
    TestProject::with_two_programs(
        "build = 'true'\nvars.n = '1'",
        "echo 'speed: 990.0 MH/s'",
        "echo 'speed: 1.010 GH/s'",
    )
}

#[test]
fn bad_values_name_their_flag_or_variable() {
    let project = project();
    let cases = [
        ("--seconds 0", "--seconds"),
        ("--seconds nan", "--seconds"),
        ("--warmup -1", "--warmup"),
        ("--repeats 0", "--repeats"),
        ("--precision 0", "--precision"),
        ("--max-time soon", "--max-time"),
        ("--repeats 3 --precision 1", "drop one"),
        ("--seconds 3 --max-time 1m", "--schedule adaptive"),
        ("--schedule adaptive --repeats 3", "drop one"),
        ("--schedule fixed --max-time 3", "drop one"),
        ("--mode exact", "no variable `mode`"),
        ("--set m=1", "it has: n"),
        ("--sweep n=", "no empty value"),
        ("--sweep n=1,2 --set n=3", "given twice"),
        ("--vary n=1,2", "one revision"),
        ("--json /dev/null", "ordinary file"),
    ];
    for (options, cause) in cases {
        project.compare(options).refuses(cause);
    }
    project
        .run_with_env("compare main new", &[("BENCH_SECONDS", "abc")])
        .refuses("BENCH_SECONDS");
    project
        .run("publish main new --image x:1 --registry 127.0.0.1:9")
        .refuses("--image");
}

#[test]
fn a_flag_overrides_its_variable_and_an_empty_variable_counts_as_unset() {
    let project = project();
    project
        .run_with_env(
            "compare main new",
            &[("BENCH_REPEATS", "3"), ("BENCH_SECONDS", "")],
        )
        .exits(0)
        .says("run 3/3");
    project
        .run_with_env("compare main new --repeats 2", &[("BENCH_REPEATS", "3")])
        .exits(0)
        .says("run 2/2");
}

#[test]
fn one_launch_a_side_gives_no_interval() {
    project()
        .compare("--repeats 1")
        .gives("delta_pct=+2.0 verdict=inconclusive")
        .never_says("ci_low_pct");
}

#[test]
fn the_locale_changes_nothing() {
    let project = project();
    let german = project.run_with_env("compare main new --repeats 2", &[("LC_ALL", "de_DE.UTF-8")]);
    assert_eq!(
        german.stdout,
        project
            .compare("--repeats 2")
            .gives("delta_pct=+2.0")
            .stdout
    );
}

#[test]
fn too_many_sides_or_cells_and_too_large_a_recipe_are_refused() {
    let (project, many) = (
        project(),
        (0..1001)
            .map(|value| value.to_string())
            .collect::<Vec<_>>()
            .join(","),
    );
    project
        .run(&format!("compare {}", "main ".repeat(27)))
        .refuses("limit is 26");
    project
        .compare(&format!("--sweep n={many}"))
        .refuses("limit is 1000");
    project.write("huge.toml", "#\n".repeat(200_000));
    project
        .compare("--recipe ../huge.toml")
        .refuses("limit of 256 KiB");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        TestProject::new()
            .run(&format!("completions {shell}"))
            .exits(0)
            .says("fail-if-slower");
    }
}
