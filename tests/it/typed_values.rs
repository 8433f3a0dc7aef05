//! Tests that findings, conclusions and failures are saved as typed values beside their sentences,
//! in every kind of file, and that reports are worded from those values. Scripts rely on the typed
//! values, because a sentence may be reworded.

use crate::support::*;
use bench_core::model::{
    FailureReason, Finding, LaunchErrorKind, MeasurementUpdate, Measurements, RunCompletion, SideId,
};
use bench_core::store::journal::Journal;
use bench_core::store::journal_log::JournalLogEncoder;
use bench_core::store::{self, import};
use serde_json::{Value, json};

const STEADY: &str = "echo 'speed: 100 H/s'";

fn read_json(project: &TestProject, file: &str) -> Value {
    serde_json::from_str(&project.read(file)).unwrap()
}

fn released_record() -> Value {
    let text = std::fs::read_to_string(data_file("format-1/record.json")).unwrap();
    serde_json::from_str(&text).unwrap()
}

fn failed_launch(cell: usize, text: &str) -> Value {
    json!({"cell": cell, "kind": "failed", "cause": text, "quoted": [text], "quotes_last_lines": true, "advice": []})
}

#[test]
fn a_saved_record_is_worded_from_its_typed_values_as_the_run_was() {
    let project = TestProject::with_two_programs("", STEADY, "echo \"$TOKEN\"; kill -ILL $$");
    let live = project
        .run_with_env(
            "compare main main new --repeats 3 --json ../r.json --env TOKEN",
            &[("TOKEN", "hunter22")],
        )
        .says("Their built trees and their commands are the same")
        .says("(SIGILL)\nits last output:\n  | [hidden]\n");
    assert!(!project.read("r.json").contains("hunter22"));
    let mut record = read_json(&project, "r.json");
    assert_eq!(
        record["failures"][0]["typed_message"],
        json!({"cell": 0, "kind": "failed", "cause": "was killed by signal 4 (SIGILL)", "signal": 4,
            "quoted": ["[hidden]"], "quotes_last_lines": true, "advice": []})
    );
    assert_eq!(
        record["results"][0]["typed_warnings"][0],
        json!({"kind": "never_varies"})
    );

    let whole = record.clone();
    record["failures"][0]["message"] = json!("stale");
    record["results"][0]["conclusion"] = json!("stale");
    record["results"][0]["warnings"] = json!(["stale"]);
    project.write("stale.json", record.to_string());
    let report = project.run("report ../stale.json").says("BENCH_RESULT");
    assert!(live.stdout.ends_with(&report.stdout), "{}", report.stdout);
    project.run("report ../stale.json --json ../again.json");
    assert_eq!(read_json(&project, "again.json"), whole);
}

#[test]
fn kinds_from_a_later_version_fall_back_to_their_sentences() {
    let (project, mut record) = (TestProject::new(), released_record());
    let later = json!({"kind": "added_later", "cell": 0});
    record["warnings"] = json!(["a later warning", "stale"]);
    record["typed_warnings"] = json!([later, {"kind": "gpu_shared", "launches": 7}]);
    record["failures"] =
        json!([{"side": 1, "cell": 0, "message": "a later failure", "typed_message": later}]);
    record["results"][0]["conclusion"] = json!("A later conclusion.");
    record["results"][0]["typed_conclusion"] = later;
    project.write("r.json", record.to_string());
    project
        .run("report ../r.json")
        .says("warning: a later warning\nwarning: the GPU was shared with another process during 7 launches")
        .says("failed: a later failure")
        .says("A later conclusion.");
}

#[test]
fn typed_values_cannot_forge_output_or_name_what_the_record_lacks() {
    let (project, mut record) = (TestProject::new(), released_record());
    let forged = "x\nFORGED\rFORGED\u{1b}[2J\u{202e}";
    record["sides"][1]["revision"] = json!(forged);
    record["alignment_flag"] = json!(forged);
    record["typed_warnings"] = json!([{"kind": "gpu_sliced", "how": forged}]);
    record["failures"] =
        json!([{"side": 1, "cell": 0, "message": "", "typed_message": failed_launch(0, forged)}]);
    let result = &mut record["results"][0];
    result["typed_notes"] = json!([{"kind": "timer_advice", "advice": forged}]);
    result["decimals"] = json!(4_000_000_000u64);
    result["typed_conclusion"] = json!({"kind": "differs", "interval": {"low_pct": "nan", "high_pct": "inf"},
        "coverage": {"seconds": "-inf", "were_stopped": true, "excludes_outliers": false}});
    project.write("r.json", record.to_string());
    for format in ["text", "markdown", "html"] {
        project
            .run(&format!("report ../r.json --format {format}"))
            .says("its last output")
            .says("among pods")
            .says("Code layout alone")
            .never_says("\nFORGED")
            .never_says("\r")
            .never_says("\u{1b}")
            .never_says("\u{202e}");
    }
    record["failures"][0]["typed_message"] = failed_launch(9, "");
    project.write("r.json", record.to_string());
    project.run("report ../r.json").fails("damaged");
}

#[test]
fn a_journal_and_the_steps_in_a_log_keep_typed_values() {
    let mut record = released_record();
    record["failures"] =
        json!([{"side": 1, "cell": 0, "message": "", "typed_message": failed_launch(0, "x")}]);
    let whole = store::from_json(&record.to_string()).unwrap().measurements;
    let mut so_far = Measurements {
        launches: Vec::new(),
        failures: Vec::new(),
        findings: vec![Finding::UnevenCaches],
        completion: RunCompletion::CutShort,
        ..whole.clone()
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut journal = Journal::start(&so_far, file.path()).unwrap();
    let (mut steps, mut log) = JournalLogEncoder::start(&so_far);
    for update in [
        MeasurementUpdate::Launch(whole.measured().next().unwrap().clone()),
        MeasurementUpdate::Finding(Finding::KernelTraceTruncated { side: SideId::B }),
        MeasurementUpdate::Failure(whole.failures[0].clone()),
    ] {
        so_far.apply(update.clone());
        journal.append(&so_far.plan, &update);
        log += &steps.encode_update(&so_far.plan, &update);
    }
    let journal = std::fs::read_to_string(file.path()).unwrap();
    assert!(
        journal.contains("\n{\"finding\":{\"sentence\":\"a process of B ended abruptly"),
        "{journal}"
    );
    for text in [&journal, &log] {
        let read = import::read(text, "").unwrap().remove(0).measurements;
        assert_eq!(read.findings, so_far.findings);
        assert_eq!(read.machine.cpu, so_far.machine.cpu);
        let FailureReason::Launch(launch) = &read.failures[0].reason else {
            panic!("{:?}", read.failures)
        };
        assert_eq!(launch.error.kind, LaunchErrorKind::Failed);
    }
    for line in [
        r#"{"cell":[9,{}]}"#,
        r#"{"failure":{"side":9,"message":""}}"#,
        r#"{"unmeasured":{"cell":9,"side":0,"purpose":"prime","start_s":0,"seconds":1}}"#,
    ] {
        let error = import::read(&format!("{journal}{line}\n"), "").unwrap_err();
        assert_eq!(error.to_string(), "line 5 of the journal is damaged");
    }
}

#[test]
fn a_bundle_passes_its_typed_findings_on_to_the_run() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
    let project = TestProject::with_two_programs("", STEADY, STEADY);
    project.commit("new", &[("weights", pointer)]);
    project.run("prepare new new --workdir ../bundle").exits(0);
    let mut manifest = read_json(&project, "bundle/bundle.json");
    assert_eq!(
        manifest["typed_notes"],
        json!([{"kind": "same_commit", "side": 1}])
    );
    manifest["notes"] = json!(["stale"]);
    project.write("bundle/bundle.json", manifest.to_string());
    project
        .run("run --repeats 1 --json ../r.json")
        .says("A and B are the same commit");
    assert_eq!(
        read_json(&project, "r.json")["typed_warnings"][0]["kind"],
        "lfs_pointers"
    );
}

#[test]
fn a_search_keeps_why_each_commit_was_stepped_round() {
    let project = TestProject::with_two_programs("build = 'sh make'", STEADY, STEADY);
    project.commit("main", &[("make", "")]);
    project.commit("main", &[("prog", &script("echo crash; exit 3"))]);
    project.commit("main", &[("make", "echo typo; exit 2")]);
    project.commit(
        "main",
        &[("make", ""), ("prog", &script("echo 'speed: 200 H/s'"))],
    );
    let notes = [
        ": exited with code 3\n",
        ": the build `sh make` exited with code 2\n",
    ];
    let live = project.run("bisect main~3 main --json ../s.json");
    let mut search = read_json(&project, "s.json");
    let mut quoted = Vec::new();
    for broken in search["search"]["broken"].as_array_mut().unwrap() {
        broken["cause"] = json!("stale");
        let typed = &broken["typed_cause"];
        quoted.push(typed.get("error").unwrap_or(typed)["quoted"].to_string());
    }
    quoted.sort();
    assert_eq!(quoted, [r#"["crash"]"#, r#"["typo"]"#]);
    search["search"]["typed_warnings"] = json!([{"kind": "from_comparison", "finding": {"kind": "gpu_shared", "launches": 7}, "commits": ["a1", "b2"]}]);
    project.write("s.json", search.to_string());
    let report = project
        .run("report ../s.json")
        .says("during 7 launches (A is a1, B is b2)");
    for ran in [live, report] {
        ran.says(notes[0]).says(notes[1]);
    }
}

#[test]
fn only_a_command_other_than_try_suggests_bench_try() {
    let project = TestProject::with_two_programs("", "echo nothing", "echo nothing");
    let cause = "printed no reading for `speed`";
    project.compare("--repeats 1").fails(&format!(
        "{cause}; `bench try` shows what the recipe reads\nits last output:"
    ));
    project
        .run("try")
        .fails(&format!("{cause}\nits last output:"));
}

#[test]
fn a_suites_packed_record_is_no_longer_than_the_estimate_that_warns_of_it() {
    let recipe =
        "run = './prog'\n[[metric]]\npattern = '(?P<name>\\w+): (?P<value>\\S+) (?P<unit>ms)'";
    let program = r#"awk -v seed=$$ 'BEGIN { srand(seed); for (row = 10; row < 310; row++)
        printf "row%d: %.3f ms\n", row, row * (1 + 0.03 * rand() + (rand() < 0.04) * 0.3) }'"#;
    let project = TestProject::with_recipe(recipe, program, program);
    project.compare("--repeats 10 --json ../r.json").exits(0);
    let record = store::from_json(&project.read("r.json")).unwrap();
    assert!(project.read("r.json").contains("outlier_launches"));
    let lines = store::packed::lines(&record).len();
    assert!(
        lines <= store::packed::expected_lines(record.plan(), 10, 300),
        "{lines}"
    );
}
