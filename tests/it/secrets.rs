//! Tests that variables which look secret are kept from builds and launches unless they are asked
//! for, and that `bench init` keeps secrets out of the recipe.

use crate::support::*;

const VARIABLES: [(&str, &str); 7] = [
    ("CI_JOB_TOKEN", "marker1"),
    ("AWS_SECRET_ACCESS_KEY", "marker2"),
    ("DATABASE_URL", "postgres://me:marker3@db/x"),
    ("PIP_INDEX_URL", "https://me:marker4@index/simple"),
    ("MAX_TOKENS", "marker5"),
    ("PUBLIC_KEY", "marker6"),
    ("GITHUB_TOKEN", "marker7"),
];

/// Returns the numbers of the markers that the builds saw, and those that the launches saw.
fn markers_seen(keys: &str, options: &str) -> [String; 2] {
    let project = TestProject::new();
    let note = |file| {
        format!(
            "env | grep -o 'm.rker[0-9]' >>{}",
            project.quoted_path(file)
        )
    };
    let recipe = format!("build = \"{}; true\"\n{keys}\n{RECIPE}", note("built"));
    let program = script(&format!("{}; echo speed: 1.0 H/s", note("launched")));
    project.commit("main", &[("bench.toml", &recipe), ("prog", &program)]);
    project
        .run_with_env(
            &format!("compare main main --repeats 1 {options}"),
            &VARIABLES,
        )
        .exits(0)
        .never_says("marker");
    ["built", "launched"].map(|file| {
        let seen = project.read(file);
        ('1'..='9').filter(|it| seen.contains(*it)).collect()
    })
}

#[test]
fn a_secret_reaches_a_side_only_if_it_is_asked_for() {
    assert_eq!(markers_seen("", ""), ["456", "56"]);
    assert_eq!(
        markers_seen("pass_env = ['CI_JOB_TOKEN', 'GITHUB_TOKEN']", ""),
        ["14567", "1567"]
    );
    assert_eq!(
        markers_seen("", "--env DATABASE_URL --env HF_TOKEN=marker8"),
        ["34568", "3568"]
    );
}

#[test]
fn a_failure_lists_what_was_withheld() {
    let names = "withheld: AWS_SECRET_ACCESS_KEY, CI_JOB_TOKEN, DATABASE_URL, GITHUB_TOKEN";
    let needs_it = "test -n \"$CI_JOB_TOKEN\" && echo speed: 1.0 H/s";
    let project = TestProject::with_two_programs("", needs_it, needs_it);
    for command in [
        "compare main new --repeats 1",
        "compare main new --repeats 1 --build ./prog",
        "try",
    ] {
        project
            .run_with_env(command, &VARIABLES)
            .fails(names)
            .says("pass_env")
            .never_says("marker");
        project
            .run_with_env(&format!("{command} --env CI_JOB_TOKEN"), &VARIABLES)
            .exits(0);
    }
    project
        .run("compare main new")
        .exits(1)
        .never_says("withheld");
    project
        .run("compare main new --env UNSET")
        .refuses("is not set here");
}

#[test]
fn a_withheld_secret_that_changes_does_not_outdate_a_build() {
    let speed = "echo speed: 1.0 H/s";
    let project = TestProject::with_two_programs("build = 'true'", speed, speed);
    let prepare = |token, options| {
        project.run_with_env(
            &format!("prepare main new {options}"),
            &[("HF_TOKEN", token)],
        )
    };
    prepare("first", "").says("building");
    prepare("second", "").never_says("building");
    prepare("second", "--env HF_TOKEN").says("building");
    prepare("third", "--env HF_TOKEN").says("building");
}

#[test]
fn init_puts_a_variable_in_place_of_each_secret() {
    let project = TestProject::new();
    let program = "echo \"$*\"; [ $2 = marker11 ] && echo speed: 100.0 H/s for $2";
    project.commit("main", &[("prog", &script(program))]);
    let command =
        "init -- ./prog --token marker11 --db=https://me:marker2@db marker3 --max-token 16";
    project
        .run_with_env(command, &[("MY_PASSWORD", "marker3")])
        .exits(0)
        .says("./prog --token {secret} --db=https://me:{secret-3}@db {secret-2} --max-token 16")
        .never_says("marker");
    assert!(!project.read("repo/bench.toml").contains("marker"));
    project
        .run("compare main main --repeats 1 --set secret=marker11")
        .gives("a_value=100")
        .never_says("marker");
}

#[test]
fn init_finds_a_secret_inside_a_json_argument() {
    let project = TestProject::new();
    project.commit("main", &[("prog", &script("echo speed: 100.0 H/s"))]);
    project
        .run(r#"init -- ./prog '{"api_key": "marker1", "n": 2}'"#)
        .exits(0)
        .says("{secret}")
        .never_says("marker");
}

#[test]
fn other_users_cannot_read_the_working_tree_in_the_temporary_folder() {
    let project = TestProject::new();
    let (temporary, modes) = (project.quoted_path("tmp"), project.quoted_path("modes"));
    let recipe = format!("build = \"stat -c %a {temporary}/bench-* >{modes}\"\n{RECIPE}");
    let program = script("echo speed: 1.0 H/s");
    project.commit("main", &[("bench.toml", &recipe), ("prog", &program)]);
    project.write("repo/unpublished.c", "int idea;");
    project.run("compare . . --repeats 1").exits(0);
    assert_eq!(project.read("modes"), "700\n");
}
