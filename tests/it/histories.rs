//! Tests of `bench history`, on repositories in which each commit prints a speed that the test chose.

use crate::bisecting::LinearHistory;
use crate::support::*;

#[test]
fn a_history_marks_its_steps() {
    let history = LinearHistory::new("100 100 100 100 x 100 100 150 150");
    let ran = history
        .search("history --points 5")
        .exits(0)
        .says("stepped round");
    let field = |name| {
        Vec::from_iter(ran.fields_by("BENCH_HISTORY ", "position", name))
            .iter()
            .map(|(at, it)| format!("{at}:{it}"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(field("value"), "0:100 2:100 5:100 6:100 8:150");
    assert_eq!(field("step"), "8:faster");
    for (format, expected) in [
        ("html", "<svg"),
        ("csv", "150"),
        ("markdown", "| 8 |"),
        ("json", "\"history\""),
    ] {
        history
            .project
            .run(&format!("report last --format {format}"))
            .exits(0)
            .says(expected);
    }
}

#[test]
fn a_history_can_start_at_a_date_and_follow_the_mean_of_the_rows_that_all_commits_have() {
    let project = TestProject::new();
    let recipe =
        "run = './prog'\n[[metric]]\npattern = '(?P<name>\\w+): (?P<value>\\S+) (?P<unit>H/s)'";
    project.write("repo/bench.toml", recipe);
    for (day, rows) in [
        (1, "a:1 b:1"),
        (2, "a:100 b:400 gone:7"),
        (4, "a:400 b:400 gone:7"),
        (5, "a:400 b:1600 new:9"),
    ] {
        let lines = rows
            .split(' ')
            .map(|it| format!("echo {}.000 H/s\n", it.replace(':', ": ")));
        project.write("repo/prog", script(&String::from_iter(lines)));
        project.git("add -A");
        let mut commit = project.command("git", "commit -qm x");
        commit.env("GIT_COMMITTER_DATE", format!("2020-01-0{day}T12:00:00Z"));
        assert!(commit.status().unwrap().success());
    }
    let ran = project.run("history --since 2020-01-03 --geomean").exits(0);
    let values = ran.fields_by("BENCH_HISTORY ", "position", "value");
    assert_eq!(Vec::from_iter(values.values()), ["200", "400", "800"]);
    project
        .run("history --since 1d")
        .refuses("has not changed since then");
    project
        .run("history --since 1d HEAD~ HEAD")
        .refuses("give only the newer");
}

#[test]
fn a_survey_goes_on_only_with_the_commits_whose_changes_are_not_yet_known() {
    let project = TestProject::new();
    let noisy = "echo x >>~/n; echo speed: $((400 + $(wc -l <~/n) % 3 * 90)).000 H/s";
    let steady = |speed| format!("echo speed: {speed}.000 H/s");
    for program in [&steady(100), &steady(200), &steady(300), noisy] {
        project.commit(
            "main",
            &[("bench.toml", RECIPE), ("prog", &script(program))],
        );
    }
    let log = project.run("history main~3 main --verbose").exits(0).stderr;
    let [a, b, c, d] =
        ["A", "B", "C", "D"].map(|it| log.matches(&format!(", revision {it}: ")).count());
    assert!([a, b] == [4, 4] && c == d && d > 4, "{log}");
}
