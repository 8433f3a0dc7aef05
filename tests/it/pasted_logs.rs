//! Tests that `bench report` recovers results from logs as people paste them: with prefixes,
//! colours, or missing and damaged lines. They cover bench's own logs, and those of the profanity2
//! shell script that bench replaces.

use crate::support::*;
use bench_core::model::Verdict;
use bench_core::store::import;
use bench_report::{FORMATS, ReportFormat};
use proptest::prelude::*;

/// Returns a log in the format of profanity2's shell benchmark script. `a` and `b` are each side's
/// speeds in MH/s, separated by spaces.
fn shell_tool_log(a: &str, b: &str, warning: &str) -> String {
    let runs = |runs: &str| {
        runs.split(' ')
            .map(|run| format!("{run} MH/s "))
            .collect::<String>()
    };
    format!(
        "profanity2 benchmark\n  workload: --leading 0\n  window:   2 x 120s per revision\n\
         =================== BENCHMARK RESULT ===================\n\
         A  9011bcd (9011bcd)        median 1.0 MH/s  spread 0.5%\n   runs: {}\n\
         B  pr/57 (aad8e13)          median 1.0 MH/s  spread 1.8%\n   runs: {}\n\nB vs A: +0.0%\n{warning}\
         ========================================================\nBENCH_RESULT mode=leading a_hs=1 b_hs=1 delta_pct=+0.0\n",
        runs(a),
        runs(b)
    )
}

fn stored_bench_log() -> String {
    std::fs::read_to_string(data_file("format-1/run.log")).unwrap()
}

fn result_line(log: &str) -> String {
    ReportFormat::TEXT
        .render(&import::read(log, "pasted").unwrap())
        .lines()
        .last()
        .unwrap()
        .to_owned()
}

#[test]
fn the_shell_tools_published_runs_keep_their_results_and_gain_intervals() {
    let published = [
        ("303.6 302.2", "329.6 329.8", 8.9, Verdict::Faster),
        ("507.2 507.5", "567.5 566.4", 11.7, Verdict::Faster),
        ("1695.0 1694.0", "1801.0 1801.0", 6.3, Verdict::Faster),
        ("12904 12852", "13811 13767", 7.1, Verdict::Faster),
        (
            "339.9 252.2 264.2 253.0 241.3 236.5",
            "221.3 272.5 349.3 250.4 240.6 253.5",
            -0.3,
            Verdict::Inconclusive,
        ),
    ];
    let all: String = published
        .iter()
        .map(|(a, b, ..)| shell_tool_log(a, b, "").trim_end().to_owned())
        .collect();
    let records = import::read(&all, "all").unwrap();
    assert_eq!(records.len(), 5);
    for (record, (.., reported, verdict)) in records.iter().zip(published) {
        let result = crate::simulation::first_comparison(record);
        assert!(
            (result.delta_pct - reported).abs() <= 0.1
                && result.interval.is_some()
                && result.verdict == verdict,
            "{result:?}"
        );
        assert_eq!(record.plan().mode(), "leading");
    }
    assert!(
        result_line(&shell_tool_log(
            "1393 1393",
            "1293 1293",
            "warning: SpeedSample.cpp differs\n"
        ))
        .contains("verdict=unreliable timer=differs")
    );
}

#[test]
fn prefixes_colours_and_odd_spaces_in_a_pasted_log_change_nothing() {
    let pastings: [fn(&str) -> String; 6] = [
        |line| format!("{line}\r\n"),
        |line| format!("2026-08-01T10:00:00.123Z {line}\n"),
        |line| format!("box-1  | {line}  \n"),
        |line| format!("\x1b[32m{line}\x1b[0m\n"),
        |line| format!("> {line}\n\n"),
        |line| format!("[12:00:01] {}\n", line.replace(' ', "\u{a0}")),
    ];
    for log in [
        stored_bench_log(),
        shell_tool_log("303.6 302.2", "329.6 329.8", ""),
    ] {
        for pasting in pastings {
            let pasted = format!(
                "Here you go:\n```text\n{}```\n",
                log.lines().map(pasting).collect::<String>()
            );
            assert_eq!(result_line(&pasted), result_line(&log), "{pasted}");
        }
        assert_eq!(
            import::read(&log.repeat(2), "")
                .unwrap()
                .iter()
                .map(|it| &it.plan().id)
                .collect::<std::collections::HashSet<_>>()
                .len(),
            1
        );
    }
}

#[test]
fn a_damaged_record_is_reported_and_the_result_still_shown() {
    let (project, log) = (TestProject::new(), stored_bench_log());
    let second = log
        .lines()
        .filter(|line| line.starts_with("BENCH_RECORD"))
        .nth(1)
        .unwrap();
    for (damaged, cause) in [
        (String::new(), "lines are missing"),
        (second.replacen('a', "b", 9), "damaged"),
    ] {
        project.write("log", log.replace(second, &damaged));
        let ran = FinishedCommand::from(
            project
                .bench("report -")
                .stdin(std::fs::File::open(project.path("log")).unwrap())
                .output()
                .unwrap(),
        );
        assert_eq!(
            ran.exits(0).says(cause).last_line(),
            log.lines().last().unwrap()
        );
    }
    project.write("log", "hello");
    project.run("report ../log").refuses("no result");
}

#[test]
fn machines_get_a_row_each_and_disagreement_is_pointed_out() {
    let project = TestProject::new();
    project.write(
        "metal.log",
        shell_tool_log("100.0 100.1", "120.0 120.1", ""),
    );
    project.write(
        "rtx 4090.log",
        shell_tool_log("100.0 100.1", "63.0 63.1", ""),
    );
    let ran = project
        .run("report ../metal.log '../rtx 4090.log'")
        .gives("machine=rtx%204090 verdict=slower")
        .says("helps metal and hurts rtx 4090");
    assert_eq!(ran.result_lines().len(), 2);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, ..crate::number_parsing::deterministic_config() })]

    #[test]
    fn no_damage_makes_a_report_panic(kind in 0..4, at in 0.0..1.0, length in 0usize..30, junk in "(-|0|1e999|e308|9{25}|[ \\n\",=]|\\PC){0,4}") {
        let whole = match kind {
            0 => stored_bench_log(),
            1 => stored_bench_log().lines().last().unwrap().to_owned(),
            2 => shell_tool_log("303.6 302.2", "329.6 329.8", ""),
            _ => std::fs::read_to_string(data_file("format-1/record.json")).unwrap(),
        };
        let mut text: Vec<char> = whole.chars().collect();
        let start = (at * text.len() as f64) as usize;
        text.splice(start..text.len().min(start + length), junk.chars());
        if let Ok(records) = import::read(&String::from_iter(text), "fuzzed") {
            prop_assert!(FORMATS.iter().all(|format| !format.render(&records).is_empty()));
        }
    }
}
