//! Pins the stored form of every typed value, since saved files and users' scripts rely on it. Each
//! example is read into the model and written again, and must come out the same.

use super::*;
use crate::model::{
    CommitFailure, Conclusion, FailedLaunch, Finding, NotRunKind, RowNotRun, SearchWarning, SideId,
};
use crate::words;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// One example of each kind of finding, as JSON lines. `1.5` stands in every floating-point field.
const FINDINGS: &str = r#"
{"kind":"recipe_ignored","path":"p"}
{"kind":"uncommitted_changes"}
{"kind":"nothing_changed"}
{"kind":"overlay_edit_ignored","path":"p"}
{"kind":"no_such_side","key":"k"}
{"kind":"no_timer_file","pattern":"p"}
{"kind":"same_commit","side":1}
{"kind":"behind_baseline","side":1,"commits":2,"merge_base":"c"}
{"kind":"lfs_pointers","side":1,"count":2,"example":"e"}
{"kind":"another_bench_on_the_gpu"}
{"kind":"machine_result_missing","name":"n"}
{"kind":"gpu_sliced","how":"h"}
{"kind":"uneven_caches"}
{"kind":"redirected","variable":"v","path":"p"}
{"kind":"not_watched","cause":"c"}
{"kind":"changes_unused","side":1,"files":["f"],"more":2,"changed":4}
{"kind":"recipe_edited","path":"p"}
{"kind":"benchmark_edit_ignored","side":1,"files":["f"]}
{"kind":"doubt","check":"errors","cell":0,"sides":[0,1],"evidence":{"found":"trouble","is_in_candidate":true,"line":"l"},"is_accepted":false}
{"kind":"doubt","check":"answers","cell":0,"sides":[0,1],"evidence":{"found":"other_answer","lines":["a","b"]},"is_accepted":true}
{"kind":"doubt","check":"size","cell":0,"sides":[0,1],"evidence":{"found":"other_size","lines":["a","b"]},"is_accepted":false}
{"kind":"doubt","check":"size","cell":0,"sides":[0,1],"evidence":{"found":"other_uploads","bytes":[1,2]},"is_accepted":false}
{"kind":"doubt","check":"size","cell":0,"sides":[0,1],"evidence":{"found":"other_grids","kernel":"k","threads":[1,2]},"is_accepted":false}
{"kind":"doubt","check":"timer","cell":0,"sides":[0,1],"evidence":{"found":"launch_unchanged","metric":"m","timed_s":[1.5,1.5],"launch_s":[1.5,1.5]},"is_accepted":false}
{"kind":"doubt","check":"timer","cell":0,"sides":[0,1],"evidence":{"found":"shorter_than_gpu_work","metric":"m","timed_s":[1.5,1.5],"gpu_s":[1.5,1.5],"kernel":"k","calls":[1,2]},"is_accepted":false}
{"kind":"doubt","check":"timer","cell":0,"sides":[0,1],"evidence":{"found":"gpu_work_unchanged","metric":"m","factor":1.5,"kernel":"k","calls":[1,2]},"is_accepted":false}
{"kind":"doubt","check":"work","cell":0,"sides":[0,1],"evidence":{"found":"fewer_calls","kernel":"k","calls":[2,1]},"is_accepted":false}
{"kind":"doubt","check":"kernel-time","cell":0,"sides":[0,1],"evidence":{"found":"other_call_count","kernel":"k","calls":[1,2],"total_s":[1.5,1.5]},"is_accepted":false}
{"kind":"doubt","check":"kernel-time","cell":0,"sides":[0,1],"evidence":{"found":"other_call_size","kernel":"k","threads":[1,2]},"is_accepted":false}
{"kind":"doubt","check":"kernel-time","cell":0,"sides":[0,1],"evidence":{"found":"unmeasured_kernels","kernel":"k","total_s":[1.5,1.5]},"is_accepted":false}
{"kind":"doubt","check":"tuning","cell":0,"sides":[0,1],"evidence":{"found":"unconfirmed_tuning","file":"f"},"is_accepted":false}
{"kind":"doubt","check":"dependencies","cell":0,"sides":[0,1],"evidence":{"found":"other_pins","package":"p","file":"f","versions":["==1","==2"]},"is_accepted":false}
{"kind":"doubt","check":"benchmark","cell":0,"sides":[0,1],"evidence":{"found":"only_benchmark_changed","files":["f"]},"is_accepted":false}
{"kind":"doubt","check":"uneven-line","cell":0,"sides":[0,1],"evidence":{"found":"uneven_line","is_in_candidate":false,"line":"l"},"is_accepted":false}
{"kind":"doubt","check":"shared-gpu","cell":0,"sides":[0,1],"evidence":{"found":"uneven_sharing","launches":[0,2],"of":2},"is_accepted":false}
{"kind":"retuned","cell":0,"sides":[0,1],"file":"f","times":3,"ranges":[{"metric":0,"interval":{"low_pct":1.5,"high_pct":1.5}}]}
{"kind":"not_retuned","file":"f"}
{"kind":"gpu_work_unknown","cause":"c"}
{"kind":"forked","modules":9}
{"kind":"not_forked","cause":"c"}
{"kind":"staged_by_default"}
{"kind":"line_from_some_sides","sides":[0,2],"line":"l"}
{"kind":"gpu_shared","launches":2}
{"kind":"gpu_throttled","reason":"thermal","is_uneven":true,"sides":[{"side":1,"throttled":2,"launches":3}]}
{"kind":"skipped_readings","side":1,"count":2}
{"kind":"drift_between_cells","side":1,"pct":1.5}
{"kind":"rows_not_run","side":1,"how":"skipped","rows":[{"name":"n","how":"skipped","reason":"r"}],"more":0}
{"kind":"rows_not_run","side":1,"how":"failed","rows":[{"name":"n","how":"failed","reason":""}],"more":2}
{"kind":"not_traced","side":1,"cause":"c"}
{"kind":"kernel_trace_truncated","side":1}
{"kind":"truncated_journal"}
{"kind":"damaged_record","cause":"c"}
{"kind":"unknown_match_count"}
{"kind":"results_lost"}
{"kind":"outlier_launches","side":1,"launches":[{"number":2,"from_median_pct":1.5}],"more":3,"are_kept":true}
{"kind":"drift","pct":1.5}
{"kind":"carry_over","side":1,"pct":1.5}
{"kind":"uneven_stalls","delta_pct":1.5}
{"kind":"resource_use_changed","side":1,"resource":"cpu_seconds","a":1.5,"b":1.5}
{"kind":"resource_use_changed","side":1,"resource":"peak_memory_mb","a":1.5,"b":1.5}
{"kind":"resource_use_changed","side":1,"resource":"peak_gpu_memory_mb","a":1.5,"b":1.5}
{"kind":"never_varies"}
{"kind":"zero_baseline"}
{"kind":"within_spread","spread_pct":1.5,"may_be_noise":true}
{"kind":"out_of_time","reached_pct":1.5,"wanted_pct":1.5}
{"kind":"out_of_digits","reached_pct":1.5,"wanted_pct":1.5}
{"kind":"work_per_joule","side":1,"work":"H","a":1.5,"b":1.5}
{"kind":"unsettled","side":1,"trend":1.5}
{"kind":"by_bench_clock","delta_pct":1.5,"interval":null}
{"kind":"by_bench_clock","delta_pct":1.5,"interval":{"low_pct":1.5,"high_pct":1.5}}
{"kind":"timer_differs","side":1,"files":["f"],"is_confirmed":true,"advice":"a"}
{"kind":"timer_advice","advice":"a"}
{"kind":"matches_checked","printed":3,"checked_against_key":2,"only_counted":1}
{"kind":"few_matches","matches":2}
"#;

const CONCLUSIONS: &str = r#"
{"kind":"differs","interval":{"low_pct":1.5,"high_pct":1.5},"coverage":{"seconds":1.5,"were_stopped":true,"excludes_outliers":false}}
{"kind":"within_margin","interval":{"low_pct":1.5,"high_pct":1.5},"coverage":{"seconds":1.5,"were_stopped":false,"excludes_outliers":true}}
{"kind":"cannot_tell","remedy":"more_launches","per_side":2,"seconds":1.5}
{"kind":"cannot_tell","remedy":"more_digits"}
{"kind":"too_few_launches","needed":2,"more_seconds":1.5}
{"kind":"cut_short"}
{"kind":"unsettled","side":1,"trend":1.5}
{"kind":"clock_disagrees","clock_pct":1.5,"is_timer_changed":true}
{"kind":"timer_unconfirmed"}
{"kind":"hidden_stalls","delta_pct":1.5}
{"kind":"doubted","checks":["answers"]}
{"kind":"depends_on_tuning"}
{"kind":"from_result_line"}
"#;

const FAILED_LAUNCHES: &str = r#"
{"cell":0,"kind":"not_started","cause":"c","quoted":[],"quotes_last_lines":false,"advice":["supply_missing_dependencies"]}
{"cell":1,"kind":"failed","cause":"c","signal":4,"quoted":["q"],"quotes_last_lines":true,"advice":["capture_row_names"]}
{"cell":0,"kind":"wrong_output","cause":"c","quoted":["q"],"quotes_last_lines":false,"advice":[]}
{"cell":0,"kind":"unsupported","cause":"c","quoted":[],"quotes_last_lines":true,"advice":["try_recipe","run_all_rows"]}
"#;

const COMMIT_FAILURES: &str = r#"
{"kind":"not_built","cause":"c","quoted":["q"]}
{"kind":"launch_failed","error":{"kind":"failed","cause":"c","quoted":[],"quotes_last_lines":true,"advice":[]}}
{"kind":"lacks_metric","name":"n"}
"#;

const SEARCH_WARNINGS: &str = r#"
{"kind":"from_comparison","finding":{"kind":"drift","pct":1.5},"commits":["a","b"]}
{"kind":"branch_not_searched","merge":"m","cause":"c"}
"#;

/// Asserts that each example reads and writes back unchanged, whatever its floating-point numbers
/// are. Returns all the values that were read.
fn round_trip<T: Serialize + DeserializeOwned + Clone>(examples: &str) -> Vec<T> {
    let mut values = Vec::new();
    for number in ["0.30000000000000004", "\"inf\"", "\"-inf\"", "\"nan\""] {
        for json in examples.trim().replace("1.5", number).lines() {
            let read: StoredTypedValue<T> = serde_json::from_str(json).unwrap();
            let value = read.0.expect(json);
            assert_eq!(
                serde_json::to_string(&StoredTypedValue::of(&value)).unwrap(),
                json
            );
            values.push(value);
        }
    }
    values
}

/// Returns the names that an enum's variants are stored under, according to its schema.
fn kinds_in_schema<T: JsonSchema>() -> BTreeSet<String> {
    let schema = schemars::schema_for!(T).to_value();
    let variants = schema["oneOf"].as_array().unwrap().iter();
    variants
        .map(|it| it["properties"]["kind"]["const"].to_string())
        .collect()
}

fn kinds_in(examples: &str) -> BTreeSet<String> {
    let kind = |json| serde_json::from_str::<Value>(json).unwrap()["kind"].to_string();
    examples.trim().lines().map(kind).collect()
}

#[test]
fn every_kind_of_finding_keeps_its_name_its_numbers_and_a_sentence() {
    assert_eq!(kinds_in(FINDINGS), kinds_in_schema::<Finding>());
    for finding in round_trip::<Finding>(FINDINGS) {
        assert_eq!(words::finding(&finding).lines().count(), 1, "{finding:?}");
    }
}

#[test]
fn every_kind_of_conclusion_keeps_its_name_and_its_numbers() {
    assert_eq!(kinds_in(CONCLUSIONS), kinds_in_schema::<Conclusion>());
    round_trip::<Conclusion>(CONCLUSIONS);
}

#[test]
fn failures_and_the_warnings_of_searches_keep_their_names() {
    round_trip::<FailedLaunch>(FAILED_LAUNCHES);
    round_trip::<CommitFailure>(COMMIT_FAILURES);
    round_trip::<SearchWarning>(SEARCH_WARNINGS);
}

#[test]
fn a_value_that_is_not_understood_gives_way_to_its_sentence() {
    let typed = json!([
        {"kind": "drift", "pct": 2, "added_later": true},
        {"kind": "added_later"},
        {"kind": "drift", "pct": "two"},
        null,
    ]);
    let sentences = ["a", "b", "c", "d", "e"].map(String::from).to_vec();
    let read = prefer_typed(
        serde_json::from_value(typed).unwrap(),
        sentences,
        Finding::Sentence,
    );
    assert_eq!(read[0], Finding::Drift { pct: 2.0 });
    assert_eq!(
        read[1..],
        ["b", "c", "d", "e"].map(|it| Finding::Sentence(it.into()))
    );
    assert_eq!(
        json!(StoredTypedValue::list(&read[..2])),
        json!([{"kind": "drift", "pct": 2.0}, null])
    );
    assert!(StoredTypedValue::list(&read[1..]).is_empty());
}

#[test]
fn a_value_with_a_part_that_is_only_a_sentence_is_not_stored_as_typed() {
    let warning = SearchWarning::FromComparison {
        finding: Finding::Sentence("old".into()),
        commits: Vec::new(),
    };
    assert!(StoredTypedValue::of(&warning).is_absent());
}

#[test]
fn a_finding_stores_no_more_rows_than_its_sentence_shows() {
    let how = NotRunKind::Skipped;
    let row = |number| RowNotRun {
        name: format!("row{number}"),
        how,
        reason: String::new(),
    };
    let finding = Finding::rows_not_run(SideId::B, how, (1..=5000).map(row).collect());
    assert!(words::finding(&finding).ends_with("`row10` and 4990 more"));
    assert!(
        !json!(StoredTypedValue::of(&finding))
            .to_string()
            .contains("row11")
    );
}
