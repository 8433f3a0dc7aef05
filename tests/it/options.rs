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

/// Returns what the command that repeats a comparison holds after `--repeats 1`.
fn repeating_switches(project: &TestProject, flags: &str, variables: &[(&str, &str)]) -> String {
    let arguments = format!("compare main new --repeats 1 --json ../r.json {flags}");
    project.run_with_env(&arguments, variables).exits(0);
    let record = bench_core::store::records::open(&project.path("r.json")).unwrap();
    let (_, switches) = record.plan().command.split_once("--repeats 1").unwrap();
    switches.trim().to_owned()
}

const SWITCH_VARIABLES: [&str; 5] = [
    "BENCH_STAGED",
    "BENCH_PIN",
    "BENCH_NO_PIN",
    "BENCH_KERNELS",
    "BENCH_SKIP_GPU_CHECK",
];

#[test]
fn every_switch_variable_reads_the_same_words_in_any_letter_case() {
    let project = project();
    for off in ["0", "False", "NO", "oFF", "n"] {
        let variables = SWITCH_VARIABLES.map(|name| (name, off));
        assert_eq!(
            repeating_switches(&project, "", &variables),
            "--no-pin --no-staged"
        );
        project
            .run_with_env("compare main new --repeats 1", &[("BENCH_IN_IMAGE", off)])
            .exits(0)
            .never_says("BENCH_RECORD");
    }
    for on in ["1", "True", "YES", "oN"] {
        let variables = [("BENCH_PIN", on), ("BENCH_SKIP_GPU_CHECK", on)];
        assert_eq!(
            repeating_switches(&project, "", &variables),
            "--pin --skip-gpu-check"
        );
        let variables = [("BENCH_PIN", on), ("BENCH_NO_PIN", on)];
        assert_eq!(repeating_switches(&project, "", &variables), "--no-pin");
        for (variable, needs) in [
            ("BENCH_STAGED", "a staged start"),
            ("BENCH_KERNELS", "--kernels"),
        ] {
            project.write("vulkan.toml", format!("gpu = 'vulkan'\n{RECIPE}"));
            project
                .run_with_env(
                    "compare main new --recipe ../vulkan.toml",
                    &[(variable, on)],
                )
                .refuses(&format!("{needs} needs the probe"));
        }
    }
}

#[test]
fn a_switch_overrides_its_variable_and_a_misspelt_value_is_refused() {
    let project = project();
    let variables = [("BENCH_STAGED", "1"), ("BENCH_NO_PIN", "1")];
    assert_eq!(
        repeating_switches(&project, "--no-staged --pin", &variables),
        "--pin --no-staged"
    );
    for variable in SWITCH_VARIABLES {
        project
            .run_with_env("compare main new", &[(variable, "flase")])
            .refuses("or 0, false, no or off")
            .says(variable);
    }
    project
        .run_with_env("build main new", &[("DOCKER_BUILDKIT", "flase")])
        .refuses("DOCKER_BUILDKIT");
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
