//! Tests that a run's result is saved and can be opened again, from its record, its journal or its
//! log. They include files of format 1, which every later version must still open.

use crate::support::*;

/// Creates a project in which B is about 10% slower than A, and the speeds vary between launches.
fn noisy_slower_project() -> TestProject {
    let near = |speed: u32| format!("echo \"speed: {speed}.$(($$ % 1000)) MH/s\"");
    TestProject::with_two_programs("", &near(100), &near(90))
}

#[test]
fn a_run_its_record_and_its_truncated_log_give_the_same_result_lines() {
    let project = noisy_slower_project();
    let live = project
        .run_with_env(
            "compare main new new --repeats 600",
            &[("BENCH_IN_IMAGE", "1")],
        )
        .gives("verdict=slower");
    let saved = live
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("bench: record saved: "))
        .unwrap();
    assert!(
        saved.starts_with(
            project
                .path("home/.local/share/bench/records")
                .to_str()
                .unwrap()
        )
    );
    let log = "noise\n".repeat(2000) + &live.both_streams();
    let lines: Vec<String> = log
        .lines()
        .map(|line| line.chars().take(500).collect())
        .collect();
    project.write("cut.log", lines[lines.len() - 1000..].join("\n"));
    for file in [saved, "../cut.log"] {
        assert_eq!(
            project
                .run(&format!("report '{file}'"))
                .exits(0)
                .result_lines(),
            live.result_lines()
        );
        assert_eq!(
            project
                .run(&format!("report '{file}' --format csv"))
                .stdout
                .lines()
                .count(),
            1 + 1800
        );
    }
}

#[test]
fn a_run_too_large_for_a_log_is_announced() {
    let project = TestProject::with_two_programs("", "exit 1", "");
    project
        .run_with_env(
            "compare main new --repeats 9000",
            &[("BENCH_IN_IMAGE", "1")],
        )
        .fails("too large for a log")
        .says("BENCH_FAILED");
}

#[test]
fn a_killed_run_keeps_every_finished_launch() {
    let project = TestProject::new();
    // The program hangs after two priming launches and five measured ones.
    let program = format!(
        "echo x >> {0}; test $(wc -l < {0}) -gt 7 && exec sleep 600; echo 'speed: 1 H/s'",
        project.quoted_path("count")
    );
    project.commit(
        "main",
        &[("bench.toml", RECIPE), ("prog", &script(&program))],
    );
    let child = spawn(&mut project.bench("compare main main --repeats 9 --json ../r.json"));
    wait_until(|| project.read("count").lines().count() == 8);
    signal_and_wait(child, nix::sys::signal::SIGKILL);
    project
        .run("report ../r.json")
        .exits(0)
        .says("Partial: the run was cut short after 5 launches")
        .never_says("BENCH_RESULT");
    project.write(
        "torn.json",
        project.read("r.json").trim_end().trim_end_matches('}'),
    );
    project
        .run("report ../torn.json --fail-if-slower 1")
        .exits(4)
        .says("after 4 launches");
}

#[test]
fn files_of_format_1_open_without_loss() {
    let (project, folder) = (TestProject::new(), data_file("format-1"));
    let stored = std::fs::read_to_string(folder.join("record.json")).unwrap();
    let as_json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    for file in ["record.json", "run.log"] {
        let report = |options: &str| {
            project.run(&format!(
                "report '{}' {options}",
                folder.join(file).display()
            ))
        };
        assert_eq!(as_json(&report("--format json").stdout), as_json(&stored));
        assert_eq!(
            report("").last_line(),
            std::fs::read_to_string(folder.join("run.log"))
                .unwrap()
                .lines()
                .last()
                .unwrap()
        );
    }
    project
        .run(&format!(
            "report '{}'",
            folder.join("journal.json").display()
        ))
        .exits(0)
        .says("after 3 launches");
}

#[test]
fn a_newer_or_damaged_record_is_named_as_such() {
    let (project, stored) = (
        TestProject::new(),
        std::fs::read_to_string(data_file("format-1/record.json")).unwrap(),
    );
    let cases = [
        (stored.replace("\"format\":1", "\"format\":2"), "upgrade"),
        (stored.replace("\"side\":1", "\"side\":7"), "damaged"),
        (stored[..900].into(), "not a whole"),
    ];
    for (text, cause) in cases {
        project.write("r.json", text);
        project.run("report ../r.json").fails(cause);
    }
    project.write(
        "comment.md",
        format!("Mine:\r\n```json\r\n{stored}\r\n```\r\n"),
    );
    project.run("report ../comment.md").gives("verdict=faster");
}

#[test]
fn the_published_schema_is_up_to_date() {
    assert!(
        TestProject::new().run("schema").stdout == include_str!("../../docs/record.schema.json"),
        "run `bench schema > docs/record.schema.json`"
    );
}

#[test]
fn the_gate_sets_the_exit_code_and_the_job_summary_gets_markdown() {
    let project = noisy_slower_project();
    let summary = project.path("summary.md").display().to_string();
    project
        .run_with_env(
            "compare main new --fail-if-slower 5 --json ../r.json",
            &[("GITHUB_STEP_SUMMARY", &summary)],
        )
        .exits(3)
        .says("gate: FAILED");
    assert!(project.read("summary.md").starts_with("### repo: slower"));
    project.run("report ../r.json --fail-if-slower 20").exits(0);
    project.compare("--fail-if-slower 5 --repeats 1").exits(4);
}
