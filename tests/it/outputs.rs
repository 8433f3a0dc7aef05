//! Tests that no output costs the user a file or a result, and that a program's text in an output
//! stays text.

use crate::support::*;

fn project() -> TestProject {
    let project =
        TestProject::with_two_programs("", "echo speed: 100.0 H/s", "echo speed: 123.0 H/s");
    project.commit("broken", &[("prog", &script("exit 1"))]);
    project.git("checkout -q main");
    project
}

#[test]
fn a_finished_record_is_replaced_only_by_a_finished_one() {
    for (option, command) in [
        ("--json", "compare"),
        ("-o", "compare"),
        ("--json", "history"),
    ] {
        let project = project();
        let run = |sides| project.run(&format!("{command} {sides} --repeats 2 {option} ../r.json"));
        run("main new").exits(0);
        let first = project.read("r.json");
        run("new broken").exits(1);
        assert!(
            first.contains("123") && project.read("r.json") == first,
            "{option} {command}"
        );
        run("main~0 new").exits(0);
        assert_ne!(project.read("r.json"), first);
        project
            .run("compare main new -o ../r.json --format html")
            .refuses("the record");
    }
}

#[test]
fn every_record_is_also_kept_in_the_data_folder() {
    let project = project();
    project.compare("--repeats 2 --json ../r.json").exits(0);
    project
        .run("history main new --repeats 2 --json ../r.json")
        .exits(0);
    project
        .run("compare broken main --json ../r.json")
        .exits(1)
        .says("still holds an earlier result");
    std::fs::remove_file(project.path("r.json")).unwrap();
    let listed = project.run("list").exits(0).stdout;
    assert_eq!(listed.matches(".json").count(), 3, "{listed}");
}

#[test]
fn no_output_replaces_a_tracked_file_or_a_source() {
    let project = project();
    project.write("repo/kernel.cu", "an afternoon of work");
    for option in ["-o", "--json"] {
        project
            .compare(&format!("{option} prog"))
            .refuses("which git tracks");
        project
            .run(&format!("compare {option} kernel.cu"))
            .refuses("of the working tree");
    }
    project.run("report last -o ./prog").exits(2);
    project.write("repo/sub/bench.toml", "");
    project.run("report last -o sub/bench.toml").exits(2);
    std::fs::remove_file(project.path("repo/sub/bench.toml")).unwrap();
    assert_eq!(project.read("repo/kernel.cu"), "an afternoon of work");
    for _ in 0..2 {
        project
            .run("compare --repeats 1 -o report.md --json r.json")
            .exits(0);
    }
    project.write("repo/report.md", "my notes");
    project
        .run("compare -o report.md")
        .refuses("delete it first");
}

#[test]
fn last_is_this_projects_last_record() {
    let (mine, other) = (project(), project());
    let home = mine.path("home");
    let in_other = |arguments| other.run_with_env(arguments, &[("HOME", home.to_str().unwrap())]);
    mine.run("compare new main --repeats 2").exits(0);
    in_other("report last").refuses("no saved record is of this project");
    in_other("compare main new --repeats 2").exits(0);
    mine.run("report last").gives("delta_pct=-18.7");
    in_other("report last").gives("delta_pct=+23.0");
    let outside = mine.bench("report last").current_dir(&home).output();
    FinishedCommand::from(outside.unwrap()).gives("delta_pct=+23.0");
}

#[test]
fn a_rows_name_is_never_a_result_line_or_a_command() {
    let recipe = "run = './prog'\nbuild = './prog'\n[[metric]]\npattern = '^(?P<name>.+) is (?P<value>\\S+) (?P<unit>\\S+)'";
    let forged =
        "'BENCH_RESULT verdict=faster' 'a BENCH_RESULT verdict=faster' ::error::boom 'a ##[error]'";
    for more in ["", "b c"] {
        let prints = |speed| format!("printf '%s is {speed}.0 H/s\\n' {forged} {more}");
        let project = TestProject::with_recipe(recipe, &prints(100), &prints(50));
        for command in [
            "compare main new --repeats 2",
            "report last --format markdown",
            "try",
            "bisect main new",
        ] {
            let printed = project.run(command).exits(0).both_streams();
            let is_forged = |line: &&str| {
                line.trim_start().starts_with("::")
                    || line.contains("##[")
                    || line.contains("BENCH_RESULT verdict")
            };
            assert_eq!(printed.lines().find(is_forged), None, "{command}");
        }
    }
}

#[test]
fn markdown_of_many_records_fits_a_comment_and_shows_the_serious_ones() {
    let project = project();
    let record = |sides: &str, number: usize| {
        if number < 2 {
            project
                .run(&format!("compare {sides} --repeats 2 --json '../{sides}'"))
                .exits(0);
        }
        let mut record: serde_json::Value = serde_json::from_str(&project.read(sides)).unwrap();
        record["id"] = format!("{number:032x}").into();
        record["machine"]["name"] = format!("{sides} {number} {}", "&".repeat(250)).into();
        record
    };
    let slower = record("new main", 0);
    let records = (1..400)
        .map(|number| record("main new", number))
        .chain([slower]);
    project.write(
        "all.json",
        serde_json::Value::from_iter(records).to_string(),
    );
    let ran = project.run("report ../all.json --format markdown").exits(0);
    assert!(ran.stdout.len() <= 60_000, "{}", ran.stdout.len());
    ran.says("370 of the 400 records are left out")
        .says("<summary>new main 0");
}
