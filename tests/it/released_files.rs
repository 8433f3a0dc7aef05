//! Opens the files that release 724e3fc wrote: records, a log, a search, a journal, a bundle and a
//! run spec. Users keep such files, so every later version must read all that is in them. Each
//! `NAME.lines` holds the `BENCH_*` lines that the release printed for `NAME.json`.

use crate::support::*;
use serde_json::Value;
use std::path::PathBuf;

fn released(name: &str) -> PathBuf {
    data_file("format-1-724e3fc").join(name)
}

fn content(name: &str) -> String {
    std::fs::read_to_string(released(name)).unwrap()
}

fn report(name: &str, options: &str) -> FinishedCommand {
    TestProject::new().run(&format!("report '{}' {options}", released(name).display()))
}

/// Checks that `now` holds every value of `stored`, in the same place. It may have more fields.
#[track_caller]
fn assert_holds_all_of(now: &Value, stored: &Value, path: &str) {
    match (now, stored) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, value) in fields {
                assert_holds_all_of(&now[name], value, &format!("{path}.{name}"));
            }
        }
        (Value::Array(items), Value::Array(stored)) if items.len() == stored.len() => {
            for (index, (item, value)) in items.iter().zip(stored).enumerate() {
                assert_holds_all_of(item, value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, stored, "at {path}"),
    }
}

#[test]
fn records_logs_and_searches_keep_every_value_and_their_result_lines() {
    for (file, name) in [
        ("suite.json", "suite"),
        ("suite.log", "suite"),
        ("failed.json", "failed"),
        ("kernels.json", "kernels"),
        ("search.json", "search"),
    ] {
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        assert_holds_all_of(
            &parse(&report(file, "--format json").stdout),
            &parse(&content(&format!("{name}.json"))),
            file,
        );
        let text = report(file, "").stdout;
        assert_eq!(
            Vec::from_iter(text.lines().filter(|line| line.starts_with("BENCH_"))),
            Vec::from_iter(content(&format!("{name}.lines")).lines()),
        );
    }
}

#[test]
fn a_failure_that_was_stored_only_as_a_sentence_is_shown() {
    report("failed.json", "")
        .says("C, broken (89cb5f3): exited with code 3")
        .says("| out of memory");
}

#[test]
fn a_journal_gives_the_launches_that_it_holds() {
    report("journal.json", "")
        .exits(0)
        .says("after 3 launches")
        .says("+20.2%")
        .says("B is missing `merge`");
}

#[test]
fn a_journals_warning_that_is_only_a_sentence_is_shown() {
    let journal = content("journal.json") + "{\"warning\":\"the fan stopped\"}\n";
    let project = TestProject::new();
    project.write("r.json", journal);
    project
        .run("report ../r.json")
        .says("warning: the fan stopped");
}

#[test]
fn a_bundle_runs_with_a_spec_of_the_same_release() {
    let project = TestProject::new();
    let copy = format!("-R '{}' ../bundle", released("bundle").display());
    assert!(project.command("cp", &copy).status().unwrap().success());
    let spec = content("spec.txt");
    let ran = project.run(&format!("run --spec {} --json ../r.json", spec.trim()));
    // The spec's gate allows a 25% loss and the missing row, and `sort` loses 20%.
    assert_eq!(ran.exits(0).field_by_metric("verdict")["sort"], "slower");

    let record = bench_core::store::from_json(&project.read("r.json")).unwrap();
    let plan = record.plan();
    let cells = Vec::from_iter(plan.cells.iter().map(|cell| cell.name()));
    assert_eq!(cells, ["size=1", "size=2", "best"]);
    assert_eq!(plan.order(), bench_core::model::SideOrder::Alternate);
    assert_eq!((plan.precision_pct, plan.margin_pct), (5.0, 3.0));
    assert_eq!(plan.spec.fail_if_slower_pct, Some(25.0));
    assert_eq!(plan.spec.allow_missing, ["merge"]);
}
